"""The `ovpipe` command: parse, call one function, print."""

import errno
import io
import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import typer
from typer import Argument, Option

from ovpipe import pipeline
from ovpipe.errors import InputError

SOME_FAILED, UNUSABLE_INPUT = 1, 2
STORE = "store"

app = typer.Typer(
    help="Encode videos once, then find and count actions in them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def group(name: str, purpose: str) -> typer.Typer:
    app.add_typer(commands := typer.Typer(help=purpose, no_args_is_help=True), name=name)
    return commands


concepts = group("concepts", "Make and embed banks of action concepts.")
train = group("train", "Train a head on stored features.")
evaluate = group("eval", "Score a trained head on stored features.")
benchmark = group("benchmark", "Train and score every class split of a protocol.")
candidates = group("candidates", "Find clips that may hold repetitions, to label them.")

StoreOption = Annotated[
    str, Option("--store", metavar="DIR", help="The feature store: a folder or an s3:// URL.")
]
DeviceOption = Annotated[str | None, Option(help="cpu, cuda or cuda:N. By default a GPU if there is one.")]
AnnotationsOption = Annotated[Path | None, Option(help="The dataset's annotation file or folder.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
DatasetOption = Annotated[str | None, Option(help="Which dataset, if the store holds several.")]
EncoderOption = Annotated[str | None, Option(help="Which encoder's features, if the store holds several.")]
FpsOption = Annotated[float | None, Option(help="Which rate, if the store holds several.")]
RecipeOption = Annotated[str, Option(help="A built-in recipe, such as default or paper, or a TOML file.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting. May be repeated.")
]
OutOption = Annotated[Path | None, Option(metavar="DIR", help="The run's folder. By default under runs/.")]
RestartOption = Annotated[bool, Option("--restart", help="Replace the run that is already there.")]
CheckpointOption = Annotated[Path | None, Option(help="A run's folder, or its model.safetensors.")]
SplitsOption = Annotated[
    Path | None, Option(metavar="DIR", help="The published class lists. By default, seeded splits.")
]
UntrainedOption = Annotated[bool, Option("--untrained", help="Score CLIP alone, with no checkpoint.")]
ExcludeOption = Annotated[list[str] | None, Option(metavar="ID", help="Leave out a video. May be repeated.")]
ReportOption = Annotated[
    Path | None, Option(metavar="FILE", help="Also write an HTML page, which works offline.")
]
TruthOption = Annotated[Path | None, Option(help="Labels for the report to show beside the results.")]
SplitOption = Annotated[str, Option(help="Which videos: train, val or test.")]
VideosArgument = Annotated[list[Path], Argument(metavar="VIDEO|DIR...", help="Videos, or folders of them.")]


@app.command(epilog="Example: ovpipe features thumos --videos ~/thumos --annotations ~/thumos")
def features(
    sources: Annotated[
        list[str],
        Argument(
            metavar="DATASET|PATH...",
            help="thumos, activitynet, kinetics, ego4d, ovr-kinetics, ovr-ego4d, countix or repcount; "
            "or your own folders, videos, CSVs or manifests.",
        ),
    ],
    videos: Annotated[Path | None, Option(metavar="DIR", help="Where the dataset's videos are.")] = None,
    annotations: AnnotationsOption = None,
    encoder: Annotated[
        str | None,
        Option(help="clip, clip-b32, vivit, vivit-google, resnet, an open_clip model or a folder."),
    ] = None,
    fps: Annotated[
        float | None, Option(help="Rows a second. By default 4 for CLIP and 3.75 for ViViT.")
    ] = None,
    grid: Annotated[
        int | None, Option(help="The side to which ViViT's tokens are pooled. By default 7.")
    ] = None,
    store: StoreOption = STORE,
    format: Annotated[
        Literal["zarr", "webdataset"], Option(help="webdataset also exports shards at the end.")
    ] = "zarr",
    device: Annotated[
        str | None, Option(help="cpu, cuda:N, or several with commas. By default every GPU.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    decoder: Annotated[
        Literal["auto", "pyav", "decord"], Option(help="auto is PyAV on the cores, with NVDEC on a GPU.")
    ] = "auto",
    workers: Annotated[int | None, Option(help="Decoding processes. By default one a core.")] = None,
    timeout: Annotated[float, Option(help="Seconds without progress before a video counts as hung.")] = 60,
    compile: Annotated[
        bool | None, Option(help="By default, when the job is long enough to repay it.")
    ] = None,
) -> None:
    """Encode videos into the store. A rerun does only what is missing."""
    outcome = pipeline.extract_features(
        sources,
        videos=videos,
        annotations=annotations,
        encoder=encoder,
        fps=fps,
        grid=grid,
        store=store,
        format=format,
        device=device,
        scheduler=scheduler,
        decoder=decoder,
        workers=workers,
        timeout=timeout,
        compile=compile,
    )
    print(
        f"{outcome.extracted:,} extracted, {outcome.already_stored:,} already stored, "
        f"{len(outcome.failures):,} failed, {len(outcome.missing):,} missing.",
        *(f"Shards are in {folder}" for folder in outcome.exports),
        sep="\n",
    )
    exit_if(outcome.failures)


@app.command(epilog="Example: ovpipe status --missing")
def status(
    store: StoreOption = STORE,
    missing: Annotated[bool, Option("--missing", help="List the videos that are not on disk.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what the store holds, and why any video failed."""
    statuses = pipeline.store_status(store)
    if as_json:
        print(json.dumps([asdict(each) for each in statuses]))
    else:
        print("\n".join(each.describe(list_missing=missing) for each in statuses))


@app.command(epilog="Example: ovpipe verify --store /mnt/features")
def verify(store: StoreOption = STORE) -> None:
    """Check every stored row, and mark the videos of damaged ones for redoing."""
    outcome = pipeline.verify_store(store)
    print(f"{outcome.shards:,} shards checked, {len(outcome.damaged):,} damaged.")
    for path in outcome.damaged:
        print(f"Damaged: {path}")
    for video in outcome.unfinished:
        print(f"To extract or import again: {video}")
    exit_if(outcome.damaged)


@app.command("import", epilog="Example: ovpipe import i3d/ --encoder i3d --fps 7.5 --dataset thumos")
def import_(
    folder: Annotated[Path, Argument(help="One npy, npz or pt file a video, with time first.")],
    encoder: Annotated[
        str | None, Option(help="What made them. Name a CLIP model exactly, to query them with text.")
    ] = None,
    fps: Annotated[float | None, Option(help="Rows a second.")] = None,
    offset: Annotated[float, Option(help="The time of the first row, in seconds.")] = 0.0,
    key: Annotated[str | None, Option(help="The array to take from files that hold several.")] = None,
    dataset: Annotated[str | None, Option(help="A dataset's name or a CSV, for labels and splits.")] = None,
    annotations: AnnotationsOption = None,
    store: StoreOption = STORE,
) -> None:
    """Store published features, to train on them without any video."""
    outcome = pipeline.import_features(
        folder,
        encoder=encoder,
        fps=fps,
        offset=offset,
        key=key,
        dataset=dataset,
        annotations=annotations,
        store=store,
    )
    print(
        f"{outcome.imported:,} imported, {outcome.already_stored:,} already stored, "
        f"{len(outcome.failures):,} failed."
    )
    exit_if(outcome.failures)


@app.command(epilog="Example: ovpipe export s3://bucket/shards --format webdataset --shards 64")
def export(
    format: Annotated[Literal["webdataset", "npy"], Option(help="npy is for ActionFormer and OpenTAD.")],
    out: Annotated[str | None, Argument(help="A folder or an s3:// URL. By default one in exports/.")] = None,
    shards: Annotated[int, Option(min=1, help="The fewest tar files for each split.")] = 1,
    store: StoreOption = STORE,
    dataset: DatasetOption = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    device: DeviceOption = None,
) -> None:
    """Write a dataset's features and labels for other tools."""
    done = pipeline.export_features(
        out,
        format=format,
        shards=shards,
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        device=device,
    )
    print(f"{done.videos:,} videos in {done.files:,} files in {done.folder}\n{done.advice}")


@app.command(epilog="Example: ovpipe reclaim --store /mnt/features")
def reclaim(store: StoreOption = STORE) -> None:
    """Free the space of replaced videos and of runs that died."""
    print(f"{pipeline.reclaim_space(store):,} bytes freed.")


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
    """Keep the concepts' embeddings in the store. Training does this by itself."""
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
    predictions: Annotated[Path | None, Option(metavar="FILE", help="Save the detections as JSON.")] = None,
    report: ReportOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the detector's mAP on the classes that it never saw."""
    scores = pipeline.evaluate_csp(
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        checkpoint=checkpoint,
        untrained=untrained,
        split=split,
        exclude=exclude or (),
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


@app.command(epilog="Example: ovpipe score predictions.json --truth labels.csv --tiou 0.3,0.5")
def score(
    predictions: Annotated[
        Path, Argument(help="ActivityNet JSON, or a CSV: video, label, start, end, score.")
    ],
    truth: Annotated[Path, Option(help="Annotations in any form that ovpipe reads.")],
    tiou: Annotated[str, Option(help="Thresholds, or thumos, activitynet or ego4d.")] = "0.3,0.4,0.5,0.6,0.7",
    split: Annotated[str | None, Option(help="Score only these videos: train, val or test.")] = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="Score only the classes listed there.")
    ] = None,
    exclude: ExcludeOption = None,
    by_class: Annotated[bool, Option("--by-class", help="Add a row for each class.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Score anyone's detections, as the ActivityNet toolkit would."""
    from ovpipe.pipeline.scoring.protocols import parse_tiou
    from ovpipe.pipeline.scoring.reports import describe_precision

    precision = pipeline.score_detections(
        predictions, truth=truth, tiou=parse_tiou(tiou), split=split, classes=classes, exclude=exclude or ()
    )
    print(json.dumps(precision.to_json()) if as_json else describe_precision(precision, by_class=by_class))


@app.command(epilog='Example: ovpipe detect video.mp4 -q "golf swing" -q diving')
def detect(
    sources: VideosArgument,
    queries: Annotated[list[str], Option("--query", "-q", help="An action to find. May be repeated.")],
    encoder: Annotated[str | None, Option(help="A CLIP model. By default the checkpoint's, or clip.")] = None,
    fps: Annotated[float | None, Option(help="Rows a second. By default the checkpoint's, or 4.")] = None,
    checkpoint: CheckpointOption = None,
    threshold: Annotated[
        float | None, Option(help="The least score, by default 0.2. Zero keeps every candidate.")
    ] = None,
    concepts: Annotated[
        list[str] | None, Option(metavar="LIST", help="The queries' rivals. By default, the built-in bank.")
    ] = None,
    report: ReportOption = None,
    truth: TruthOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find actions in videos from their descriptions. It needs no training."""
    found = pipeline.detect_actions(
        sources,
        queries=queries,
        encoder=encoder,
        fps=fps,
        checkpoint=checkpoint,
        threshold=threshold,
        concepts=concepts or ["default"],
        report=report,
        truth=truth,
        device=device,
    )
    show(found, as_json)
    exit_if(found.failures)


@app.command(epilog='Example: ovpipe count workout.mp4 --text "push-ups"')
def count(
    sources: VideosArgument,
    text: Annotated[str | None, Option(help="Count only this action.")] = None,
    checkpoint: Annotated[
        Path | None, Option(help="A trained OVRCounter. By default none is needed.")
    ] = None,
    report: ReportOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count repetitions, and say when each happens."""
    counts = pipeline.count_repetitions(
        sources, text=text, checkpoint=checkpoint, report=report, device=device
    )
    show(counts, as_json)
    exit_if(counts.failures)


@app.command(epilog='Example: ovpipe search "a dog catches a frisbee" --top 5')
def search(
    text: Annotated[str, Argument(help="What the moment looks like.")],
    top: Annotated[int, Option(help="How many moments to list.")] = 10,
    store: StoreOption = STORE,
    dataset: Annotated[str | None, Option(help="Search only this dataset.")] = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the moments in the store that look most like a text."""
    found = pipeline.search_store(
        text, top=top, store=store, dataset=dataset, encoder=encoder, fps=fps, device=device
    )
    show(found, as_json)


@train.command("counter", epilog="Example: ovpipe train counter --recipe small --set schedule.steps=500")
def train_counter(
    dataset: DatasetOption = None,
    recipe: RecipeOption = "default",
    changes: SetOption = None,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    out: OutOption = None,
    restart: RestartOption = False,
    store: StoreOption = STORE,
    device: DeviceOption = None,
) -> None:
    """Train OVRCounter. A rerun resumes."""
    run = pipeline.train_counter(
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        recipe=recipe,
        changes=changes or (),
        out=out,
        device=device,
        restart=restart,
    )
    print(run.checkpoint.path)


@evaluate.command("counter", epilog="Example: ovpipe eval counter --split test")
def eval_counter(
    split: SplitOption = "test",
    checkpoint: Annotated[Path | None, Option(help="By default the only counter in runs/.")] = None,
    dataset: Annotated[str | None, Option(help="By default the one that it was trained on.")] = None,
    report: ReportOption = None,
    store: StoreOption = STORE,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score OVRCounter with no text, the right text and a wrong text."""
    scores = pipeline.evaluate_counter(
        store=store, dataset=dataset, split=split, checkpoint=checkpoint, report=report, device=device
    )
    print(json.dumps(asdict(scores)) if as_json else scores.describe())


@candidates.command(epilog="Example: ovpipe candidates narrations narration.json > candidates.json")
def narrations(
    path: Annotated[Path, Argument(help="Ego4D's narration JSON, or a text file with one on each line.")],
    threshold: Annotated[float, Option(min=0, max=1, help="The least chance of a yes.")] = 0.5,
    model: Annotated[str, Option(help="A Flan-T5 repository or folder.")] = "google/flan-t5-large",
    prompt: Annotated[Literal["default", "paper"], Option(help="The question to ask.")] = "default",
    device: DeviceOption = None,
) -> None:
    """Print, as JSON, the narrations that suggest a repeating motion."""
    kept = pipeline.filter_narrations(path, threshold=threshold, model=model, prompt=prompt, device=device)
    print(json.dumps([asdict(narration) for narration in kept]))


@candidates.command(epilog="Example: ovpipe candidates clips videos/ > candidates.json")
def clips(
    sources: VideosArgument,
    threshold: Annotated[float, Option(min=0, help="The least evidence of a rhythm.")] = 0.25,
    device: DeviceOption = None,
) -> None:
    """Print, as JSON, the videos in which something may repeat, with their scores."""
    found = pipeline.filter_clips(sources, threshold=threshold, device=device)
    print(json.dumps(found.scores))
    exit_if(found.failures)


@app.command(epilog="Example: ovpipe demo")
def demo(
    folder: Annotated[Path, Argument(help="Where its videos, store and runs go.")] = Path("demo"),
    device: DeviceOption = None,
) -> None:
    """Render two small datasets, then extract, train and score on them."""
    print(pipeline.run_demo(folder, device=device).describe())


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_json()) if as_json else result.describe())


def exit_if(failures: object) -> None:
    if failures:
        raise typer.Exit(SOME_FAILED)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # Looked up each time, since a progress bar replaces it.


def main() -> None:
    logger = logging.getLogger("ovpipe")
    logger.handlers, logger.propagate = [_ToStderr()], False
    logger.setLevel(logging.INFO)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # File names need not be UTF-8.
    try:
        app()
    except (InputError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = ". Free some space and run the command again. What is stored is kept." if full else ""
        print(f"Error: {error}{advice}", file=sys.stderr)
        sys.exit(UNUSABLE_INPUT)


if __name__ == "__main__":
    main()
