"""What a report shows of how the detector saw the videos: nearest concepts, and a sample of steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ovpipe.pipeline.detection.footage import StoredFootage
from ovpipe.pipeline.detection.steps import Timeline, whole_steps
from ovpipe.pipeline.scoring.segments import Detection, Segments
from ovpipe.pipeline.text.bank import pick
from ovpipe.pipeline.vectors import unit

CONCEPTS_A_SEGMENT = 4
MOST_EXPLAINED = 200
MOST_CLASSES = 10
SEGMENTS_A_CLASS = 12
STEPS_A_SEGMENT = 5

Project = Callable[[Timeline, np.ndarray], Iterable[tuple[np.ndarray, ...]]]


@dataclass(frozen=True)
class SampledStep:
    video: str
    label: str
    views: list[np.ndarray]
    """The step's features and, with a trained detector, their projection."""


def nearest_concepts(
    timeline: Timeline, detections: Sequence[Detection], bank: Sequence[str], embedded: np.ndarray
) -> dict[Detection, list[tuple[str, float]]]:
    """For each of the best segments, the concepts nearest to its mean feature, with their cosines."""
    best = sorted(detections, key=lambda one: -one.score)[:MOST_EXPLAINED]
    bounds = np.array([(one.start, one.end) for one in best]).reshape(-1, 2)
    looks = unit(timeline.means(timeline.edges[whole_steps(timeline.positions(bounds), len(timeline))]))
    return {
        one: [(bank[place], row.item(place)) for place in np.argsort(-row)[:CONCEPTS_A_SEGMENT]]
        for one, row in zip(best, looks @ embedded.T, strict=True)
    }


def sample_steps(stored: StoredFootage, truth: Segments, project: Project | None) -> Iterator[SampledStep]:
    """Steps of true segments. `project` gives each segment's steps before and after projection."""
    segments = _sample(truth.take(np.array([video in stored for video in truth.videos])))
    for video in dict.fromkeys(segments.videos):
        own, timeline = segments.take(segments.videos == video), stored.read(video).combined
        for label, views in zip(own.labels, (project or _unprojected)(timeline, own.bounds), strict=True):
            for row in np.unique((np.arange(STEPS_A_SEGMENT) + 0.5) * len(views[0]) // STEPS_A_SEGMENT):
                yield SampledStep(video, label, [view[int(row)].copy() for view in views])


def _sample(truth: Segments) -> Segments:
    """Drawn by hash, so that no score chooses what is shown."""
    labels, chosen = sorted(set(truth.labels)), []
    for label in pick(labels, MOST_CLASSES):
        own = np.flatnonzero(truth.labels == labels[label])
        chosen += own[pick(list(map(str, own)), SEGMENTS_A_CLASS)].tolist()
    return truth.take(np.array(chosen, int))


def _unprojected(timeline: Timeline, bounds: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    for first, stop in whole_steps(timeline.positions(bounds), len(timeline)):
        yield (timeline.steps[first:stop],)
