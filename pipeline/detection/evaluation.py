"""Running a detector over stored videos and scoring it. It is given features and class names, no more."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Dataset, Video, count_shared
from ovpipe.pipeline.detection.finder import Finder
from ovpipe.pipeline.detection.footage import StoredFootage
from ovpipe.pipeline.scoring.alignment import ids_named
from ovpipe.pipeline.scoring.class_splits import holds_any
from ovpipe.pipeline.scoring.precision import mean_average_precision
from ovpipe.pipeline.scoring.segments import Detection, Segments
from ovpipe.pipeline.scoring.tables import Evaluation
from ovpipe.pipeline.scoring.truth import videos_of_split
from ovpipe.pipeline.text.bank import read_concepts

if TYPE_CHECKING:
    from ovpipe.pipeline.detection.trained import TrainedDetector


@dataclass(frozen=True)
class Trial:
    """A detector's results and their scores."""

    results: dict[str, list[Detection]]
    found: Segments
    """In the videos that hold a scored class."""
    truth: Segments
    scores: Evaluation


def choose_videos(dataset: Dataset, split: str, exclude: Collection[str]) -> list[Video]:
    left_out = ids_named(exclude, dataset.videos)
    return [video for video in videos_of_split(dataset.videos, split) if video.id not in left_out]


def try_out(
    finder: Finder,
    stored: StoredFootage,
    videos: Sequence[Video],
    classes: Sequence[str],
    *,
    description: str = "",
    closed: bool = False,
) -> Trial:
    dataset, truth = stored.store.dataset, Segments.from_videos(videos).with_labels(classes)
    if not len(truth):
        raise InputError(
            "None of these videos has a labelled segment of the classes to score. Try another --split."
        )
    search = finder.ask(classes, closed=closed)
    found = {video.id: search(each) for video, each in stored.each(videos, movement=search.needs_movement)}
    results = {video.id: found[video.id] for video in videos if video.id in found}  # Order settles ties.
    holding = {video.id for video in videos if holds_any(video, classes)}
    everywhere = Segments.from_detections(results)
    among_holding = everywhere.in_videos(holding)
    concepts = finder.detector.header.data["concepts"] if finder.detector else read_concepts()
    scores = Evaluation(
        dataset=dataset.name,
        description=description,
        classes=tuple(classes),
        holding_videos=mean_average_precision(among_holding, truth, dataset.protocol.tiou),
        all_videos=mean_average_precision(everywhere, truth, dataset.protocol.tiou),
        videos=len(videos),
        videos_holding=len(holding),
        videos_without_features=len(videos) - len(results),
        concepts_equal_to_a_class=count_shared(concepts, classes),
        shown=dataset.protocol.shown,
    )
    return Trial(results, among_holding, truth, scores)


def describe_trial(detector: "TrainedDetector", dataset: str, classes: Sequence[str], closed: bool) -> str:
    data, routes = detector.header.data, set(map(detector.route, classes))
    how = ", forced choice" * (closed and "class-blind" in routes)
    how += ", which this checkpoint leaves to no training" * ("untrained" in routes)
    if count_shared(classes, data["seen"]):
        return "no class was held out of training, so this is not open-vocabulary" + how
    if data["dataset"] == dataset:
        return f"unseen classes, {data['class_split']} split{how}"
    return f"classes unseen in {data['dataset']}{how}"
