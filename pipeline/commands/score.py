"""`ovpipe score`: anyone's detections against any annotations that ovpipe reads."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ovpipe.arguments import as_list, user_path
from ovpipe.pipeline.datasets import TimeUnit, load_truth
from ovpipe.pipeline.scoring.alignment import align
from ovpipe.pipeline.scoring.precision import Precision, mean_average_precision
from ovpipe.pipeline.scoring.predictions import read_predictions
from ovpipe.pipeline.scoring.truth import require_segments
from ovpipe.pipeline.text.bank import read_names


def score_detections(
    predictions: str | Path,
    *,
    truth: str | Path,
    tiou: Sequence[float] | None = None,
    split: str | None = None,
    classes: str | Path | None = None,
    exclude: Collection[str] = (),
    videos: str | Path | None = None,
    frame_rate: float | None = None,
    time_unit: TimeUnit | None = None,
) -> Precision:
    """All of the truth counts, unless `split`, a file of `classes` or `exclude` leaves some out."""
    found = read_predictions(user_path(predictions))
    folder = user_path(videos) if videos else None
    dataset = load_truth(user_path(truth), videos=folder, frame_rate=frame_rate, time_unit=time_unit)
    require_segments(dataset, Path(truth))
    names = None if classes is None else read_names(classes)
    found, actual = align(found, dataset.videos, split=split, classes=names, exclude=as_list(exclude))
    return mean_average_precision(found, actual, dataset.protocol.tiou if tiou is None else tiou)
