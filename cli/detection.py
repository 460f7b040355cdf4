"""Commands of the action detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ovpipe import pipeline
from ovpipe.cli.app import app, benchmark, concepts, evaluate, exit_if, show, train
from ovpipe.cli.options import (
    STORE,
    CheckpointOption,
    ClipsOption,
    DatasetOption,
    DeviceOption,
    EncoderOption,
    ExcludeOption,
    FpsOption,
    FrameRateOption,
    JsonOption,
    LikeOption,
    OutOption,
    RecipeOption,
    ReportOption,
    RestartOption,
    ResultsOption,
    SetOption,
    SplitOption,
    SplitsOption,
    StoreOption,
    TruthOption,
    UntrainedOption,
    VideosArgument,
)

CompanionOption = Annotated[
    str | None, Option(metavar="ENCODER", help="A second stored feature set, to help place the actions.")
]


@concepts.command(
    "generate",
    epilog="Example: ovpipe concepts generate bank.txt --url http://127.0.0.1:8080/v1 --model qwen3",
)
def concepts_generate(
    out: Annotated[Path, Argument(help="The text file to write.")],
    url: Annotated[str, Option(envvar="OPENAI_BASE_URL", help="An OpenAI-compatible endpoint.")],
    model: Annotated[str, Option(help="The model's name there.")],
    categories: Annotated[int, Option(help="Broad categories of activity.")] = 20,
    per_category: Annotated[int, Option(help="Concepts in each.")] = 100,
) -> None:
    """Ask a language model for a new concept bank. The key, if any, comes from OPENAI_API_KEY."""
    bank = pipeline.generate_concepts(
        out, url=url, model=model, categories=categories, per_category=per_category
    )
    print(f"{sum(map(len, bank.values())):,} concepts in {len(bank)} categories: {out}")


@concepts.command("embed", epilog="Example: ovpipe concepts embed bank.txt")
def concepts_embed(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="LIST...", help="One concept a line. By default, the built-in bank."),
    ] = None,
    store: StoreOption = STORE,
    dataset: DatasetOption = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    device: DeviceOption = None,
) -> None:
    """Embed the concepts now, and keep them in your cache. Other commands do this at first need."""
    embeddings = pipeline.embed_concepts(
        sources or ["default"], store=store, dataset=dataset, encoder=encoder, fps=fps, device=device
    )
    print(f"{len(embeddings):,} concepts embedded.")


@train.command("csp", epilog="Example: ovpipe train csp --recipe paper --set model.projection=dot")
def train_csp(
    store: StoreOption = STORE,
    dataset: DatasetOption = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    companion: CompanionOption = None,
    recipe: RecipeOption = "default",
    changes: SetOption = None,
    seen: Annotated[
        int | None, Option(help="Percent of the classes to train on: 75 of a benchmark's, 100 of your own.")
    ] = None,
    splits: SplitsOption = None,
    class_split: Annotated[int, Option(min=0, help="Which split of the classes.")] = 0,
    out: OutOption = None,
    restart: RestartOption = False,
    device: DeviceOption = None,
) -> None:
    """Train the action detector. A rerun resumes where it stopped."""
    run = pipeline.train_csp(
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        companion=companion,
        recipe=recipe,
        changes=changes or (),
        seen=seen,
        splits=splits,
        class_split=class_split,
        out=out,
        restart=restart,
        device=device,
    )
    print(run.checkpoint.path)


@evaluate.command("csp", epilog="Example: ovpipe eval csp --split test")
def evaluate_csp(
    store: StoreOption = STORE,
    dataset: DatasetOption = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    checkpoint: CheckpointOption = None,
    untrained: UntrainedOption = False,
    split: SplitOption = "test",
    exclude: ExcludeOption = None,
    present: Annotated[
        bool, Option("--present", help="Leave out the videos without features, which count as missed.")
    ] = False,
    closed: Annotated[
        bool, Option("--closed", help="Give every class-blind segment one of the classes, as papers do.")
    ] = False,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Save the detections as JSON.")] = None,
    report: ReportOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the detector's mAP on the classes that it never saw, beside that of no training."""
    scores = pipeline.evaluate_csp(
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        checkpoint=checkpoint,
        untrained=untrained,
        split=split,
        exclude=exclude or (),
        present=present,
        closed=closed,
        predictions=predictions,
        report=report,
        device=device,
    )
    show(scores, as_json)


@benchmark.command("csp", epilog="Example: ovpipe benchmark csp --seen 50 --splits splits/thumos14")
def benchmark_csp(
    store: StoreOption = STORE,
    dataset: DatasetOption = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    companion: CompanionOption = None,
    recipe: RecipeOption = "default",
    changes: SetOption = None,
    untrained: UntrainedOption = False,
    seen: Annotated[int, Option(help="Percent of the classes to train on.")] = 75,
    splits: SplitsOption = None,
    count: Annotated[int, Option(help="How many class splits.")] = 10,
    validate: Annotated[
        bool, Option("--validate", help="Score held-out seen classes of training videos, to choose settings.")
    ] = False,
    exclude: ExcludeOption = None,
    out: OutOption = None,
    restart: RestartOption = False,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train and score the detector on ten class splits, and print the mean and spread."""
    report = pipeline.benchmark_csp(
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        companion=companion,
        recipe=recipe,
        changes=changes or (),
        untrained=untrained,
        seen=seen,
        splits=splits,
        count=count,
        validate=validate,
        exclude=exclude or (),
        out=out,
        restart=restart,
        device=device,
    )
    show(report, as_json)


@app.command(epilog='Example: ovpipe detect video.mp4 -q "golf swing" -q diving')
def detect(
    sources: VideosArgument,
    queries: Annotated[
        list[str] | None,
        Option(
            "--query", "-q", help="An action to find. May be repeated. By default, the checkpoint's classes."
        ),
    ] = None,
    like: LikeOption = None,
    encoder: Annotated[str | None, Option(help="A CLIP model. By default the checkpoint's, or clip.")] = None,
    fps: Annotated[float | None, Option(help="Rows a second. By default the checkpoint's, or 1.")] = None,
    checkpoint: CheckpointOption = None,
    threshold: Annotated[
        float | None,
        Option(help="The least score: the checkpoint's own, or 0.2. Zero keeps every candidate."),
    ] = None,
    concepts: Annotated[
        list[str] | None, Option(metavar="LIST", help="The queries' rivals. By default, the built-in bank.")
    ] = None,
    store: StoreOption = STORE,
    frame_rate: FrameRateOption = None,
    out: ResultsOption = None,
    clips: ClipsOption = None,
    report: ReportOption = None,
    truth: TruthOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find actions in videos from descriptions or examples. It needs no training."""
    found = pipeline.detect_actions(
        sources,
        queries=queries or (),
        like=like or (),
        encoder=encoder,
        fps=fps,
        checkpoint=checkpoint,
        threshold=threshold,
        concepts=concepts or ["default"],
        store=store,
        frame_rate=frame_rate,
        out=out,
        clips=clips,
        report=report,
        truth=truth,
        device=device,
    )
    show(found, as_json)
    exit_if(found.failures)
