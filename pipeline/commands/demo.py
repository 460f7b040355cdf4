"""`ovpipe demo`: render two small datasets, then extract, train, score and report with real weights."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ovpipe.arguments import user_path
from ovpipe.pipeline.commands.count import count_repetitions
from ovpipe.pipeline.commands.detect import detect_actions
from ovpipe.pipeline.commands.eval_counter import evaluate_counter
from ovpipe.pipeline.commands.eval_csp import evaluate_csp
from ovpipe.pipeline.commands.features import extract_features
from ovpipe.pipeline.commands.train_counter import train_counter
from ovpipe.pipeline.commands.train_csp import train_csp
from ovpipe.pipeline.counting.evaluation import CounterScores
from ovpipe.pipeline.datasets import Video, load_dataset
from ovpipe.pipeline.demo import shapes, visits
from ovpipe.pipeline.scoring.tables import Evaluation
from ovpipe.pipeline.scoring.truth import videos_of_split

COUNTING_CLIPS = 100
QUERIES = ("blue square", "red ball", "yellow triangle", "green hexagon")  # As a report colours them.
REPORTS = ("detect", "eval-csp", "count", "eval-counter")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo:
    detection: Evaluation
    counting: CounterScores
    reports: dict[str, Path]
    untrained: str
    """What the counter that needs no training makes of one clip, beside the truth."""

    def describe(self) -> str:
        pages = "\n".join(["Open these reports in a browser:", *map(str, self.reports.values())])
        return "\n\n".join([self.detection.describe(), self.counting.describe(), self.untrained, pages])


def run_demo(folder: Path | str = "demo", *, device: str | None = None) -> Demo:
    """Everything goes into `folder`, so that your own store and runs are left alone."""
    folder = user_path(folder)
    reports = {name: folder / "reports" / f"{name}.html" for name in REPORTS}
    detection = _find_actions(folder, reports, device)
    logger.info("Counting repetitions: two shapes that repeat at different rates.")
    labels = shapes.render_counting_set(folder / "shapes", clips=COUNTING_CLIPS)
    untrained = _count_untrained(_first_test_video(labels), device)
    return Demo(detection, _count_trained(labels, folder, reports, device), reports, untrained)


def _find_actions(folder: Path, reports: dict[str, Path], device: str | None) -> Evaluation:
    logger.info("Finding actions: coloured shapes that cross a scene.")
    labels, store, run = visits.render_detection_set(folder / "visits"), folder / "store", folder / "runs/csp"
    extract_features(labels, encoder="clip-b32", fps=2, store=store, device=device)
    train_csp(store=store, dataset=labels.stem, recipe="quick", out=run, device=device)
    detect_actions(
        [str(_first_test_video(labels).path)],
        queries=QUERIES,
        checkpoint=run,
        report=reports["detect"],
        truth=labels,
        device=device,
    )
    return evaluate_csp(store=store, checkpoint=run, report=reports["eval-csp"], device=device)


def _count_untrained(video: Video, device: str | None) -> str:
    (found,) = count_repetitions(str(video.path), device=device).results.values()
    truth = " and ".join(f"{note.description} {note.count} times" for note in video.annotations)
    return (
        f"The untrained row is poor because the demo trains on only {shapes.FPS} rows a second, to be quick. "
        "Plain `ovpipe count` makes finer rows, and follows one rhythm.\n"
        f"It counts {found.count} in clip {video.id}, where {truth}."
    )


def _count_trained(labels: Path, folder: Path, reports: dict[str, Path], device: str | None) -> CounterScores:
    """With the counter's own encoder and rate, this would take six times as long."""
    store, run = folder / "store", folder / "runs/counter"
    extract_features(labels, encoder="resnet", fps=shapes.FPS, store=store, device=device)
    train_counter(store=store, dataset=labels.stem, recipe="small", out=run, device=device)
    video = _first_test_video(labels)
    text = max(video.annotations, key=lambda note: note.count or 0).description
    count_repetitions(str(video.path), text=text, checkpoint=run, report=reports["count"], device=device)
    return evaluate_counter(store=store, checkpoint=run, report=reports["eval-counter"], device=device)


def _first_test_video(labels: Path) -> Video:
    return videos_of_split(load_dataset(labels).videos, "test")[0]
