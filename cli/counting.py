"""Commands of the repetition counter."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ovpipe import pipeline
from ovpipe.cli.app import app, candidates, evaluate, exit_if, show, train
from ovpipe.cli.options import (
    STORE,
    ClipsOption,
    DatasetOption,
    DeviceOption,
    EncoderOption,
    FpsOption,
    FrameRateOption,
    JsonOption,
    OutOption,
    RecipeOption,
    ReportOption,
    RestartOption,
    ResultsOption,
    SetOption,
    SplitOption,
    StoreOption,
    VideosArgument,
)


@app.command(epilog="Example: ovpipe count workout.mp4 --text squats --text pull-ups")
def count(
    sources: VideosArgument,
    text: Annotated[list[str] | None, Option(help="Count only this action. May be repeated.")] = None,
    checkpoint: Annotated[
        Path | None, Option(help="A trained OVRCounter. By default none is needed.")
    ] = None,
    store: StoreOption = STORE,
    frame_rate: FrameRateOption = None,
    out: ResultsOption = None,
    clips: ClipsOption = None,
    report: ReportOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count repetitions, and say when each happens."""
    counts = pipeline.count_repetitions(
        sources,
        text=text,
        checkpoint=checkpoint,
        store=store,
        frame_rate=frame_rate,
        out=out,
        clips=clips,
        report=report,
        device=device,
    )
    show(counts, as_json)
    exit_if(counts.failures)


@train.command("counter", epilog="Example: ovpipe train counter --recipe small --set schedule.steps=500")
def train_counter(
    dataset: DatasetOption = None,
    recipe: RecipeOption = "default",
    changes: SetOption = None,
    pretrain: Annotated[
        list[Path] | None,
        Option(metavar="VIDEO|DIR", help="First learn from these unlabelled videos. May be repeated."),
    ] = None,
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
        pretrain=pretrain or (),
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
    untrained: Annotated[
        bool, Option("--untrained", help="Score the counter that needs no training.")
    ] = False,
    encoder: EncoderOption = None,
    fps: FpsOption = None,
    report: ReportOption = None,
    store: StoreOption = STORE,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score OVRCounter with no text, the right text and a wrong text, beside no training."""
    scores = pipeline.evaluate_counter(
        store=store,
        dataset=dataset,
        split=split,
        checkpoint=checkpoint,
        untrained=untrained,
        encoder=encoder,
        fps=fps,
        report=report,
        device=device,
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
    threshold: Annotated[float, Option(min=0, help="The least evidence of a rhythm.")] = 0.05,
    frame_rate: FrameRateOption = None,
    device: DeviceOption = None,
) -> None:
    """Print, as JSON, the videos in which something may repeat, with their scores."""
    found = pipeline.filter_clips(sources, threshold=threshold, frame_rate=frame_rate, device=device)
    print(json.dumps(found.scores))
    exit_if(found.failures)
