"""`ovpipe demo`: render two small datasets, then extract, train and score with real weights."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ovpipe.pipeline.counting.evaluation import CounterScores, evaluate_counter
from ovpipe.pipeline.demo import shapes
from ovpipe.pipeline.demo.visits import render_detection_set
from ovpipe.pipeline.extraction import extract_features
from ovpipe.pipeline.scoring.evaluation import evaluate_csp
from ovpipe.pipeline.scoring.reports import Evaluation
from ovpipe.pipeline.training.counter import train_counter
from ovpipe.pipeline.training.csp import train_csp

COUNTING_CLIPS = 100

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demo:
    detection: Evaluation
    counting: CounterScores

    def describe(self) -> str:
        return f"{self.detection.describe()}\n\n{self.counting.describe()}"


def run_demo(folder: Path | str = "demo", *, device: str | None = None) -> Demo:
    """Everything goes into `folder`, so that your own store and runs are left alone."""
    folder = Path(folder)
    store, detector, counter = folder / "store", folder / "runs/csp", folder / "runs/counter"

    logger.info("Finding actions: coloured shapes that cross a scene.")
    visits = render_detection_set(folder / "visits")
    extract_features(visits, encoder="clip-b32", fps=2, store=store, device=device)
    train_csp(store=store, dataset=visits.stem, recipe="quick", out=detector, device=device)
    detection = evaluate_csp(store=store, dataset=visits.stem, checkpoint=detector, device=device)

    logger.info("Counting repetitions: two shapes that repeat at different rates.")
    repeats = shapes.render_counting_set(folder / "shapes", clips=COUNTING_CLIPS)
    extract_features(repeats, encoder="resnet", fps=shapes.FPS, store=store, device=device)
    train_counter(store=store, dataset=repeats.stem, recipe="small", out=counter, device=device)
    return Demo(detection, evaluate_counter(store=store, checkpoint=counter, device=device))
