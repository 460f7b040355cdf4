"""All that a detector is given of one video, and reading it from a store."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ovpipe.errors import InputError
from ovpipe.models.encoders import find_encoder
from ovpipe.models.encoders.families.clip import Clip
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.detection.hierarchy import Hierarchy, merge_neighbours
from ovpipe.pipeline.detection.movement import Movement
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.extraction import Extractor, Failure
from ovpipe.pipeline.storage import FeatureSet, Store, open_store
from ovpipe.pipeline.storage.rows import Rows
from ovpipe.pipeline.storage.tasks import open_for_detection
from ovpipe.pipeline.vectors import unit

logger = logging.getLogger(__name__)

MOTION = "motion"


@dataclass(frozen=True)
class Footage:
    looks: Timeline
    """The main features, which name the actions if they have a text tower."""
    companion: Timeline | None = None
    """A second feature set, which helps a trained detector to place them."""
    movement: Movement | None = None
    damaged: tuple[tuple[float, float], ...] = ()
    views: tuple[np.ndarray, ...] = ()
    """The steps of several parts of the frame, if `looks` is their mean."""

    @classmethod
    def of_views(cls, timelines: Sequence[Timeline]) -> "Footage":
        """From one encoder's rows of each of some parts of the frame."""
        views = tuple(each.steps for each in timelines)
        if len(views) == 1:
            return cls(timelines[0])
        return cls(Timeline(unit(np.sum(views, axis=0)), timelines[0].edges), views=views)

    @property
    def combined(self) -> Timeline:
        return self.looks if self.companion is None else self.looks.beside(self.companion)

    @cached_property
    def edges(self) -> np.ndarray:
        """Those of `looks`, placed more exactly if the movement is known."""
        return self.movement.place_edges(self.looks) if self.movement else self.looks.edges

    @cached_property
    def scenes(self) -> Hierarchy:
        return merge_neighbours(self.looks.steps, self.looks.edges[-1] / len(self.looks))


def timeline_of(rows: Rows, made_by: FeatureSet) -> Timeline:
    if made_by.family == MOTION:
        return Movement(rows).as_features()
    return Timeline.of_rows(rows.features, rows.times, made_by.fps)


def has_text_tower(made_by: FeatureSet) -> bool:
    """Imported features have one if they were named after an image-text encoder."""
    if made_by.family != "imported":
        return made_by.family == "clip"
    with suppress(InputError):  # A name such as i3d is no encoder at all.
        return made_by.encoder in Clip.PRESETS or isinstance(find_encoder(made_by.encoder), Clip)
    return False


class StoredFootage:
    def __init__(self, store: Store, companion: Store | None = None) -> None:
        self.store, self.companion = store, companion
        self._stores = [each for each in (store, companion) if each is not None]

    def __contains__(self, video: str) -> bool:
        return all(video in store for store in self._stores)

    def read(self, video: str, movement: Movement | None = None) -> Footage:
        rows = [store[video].load() for store in self._stores]
        looks, *companion = map(timeline_of, rows, (store.feature_set for store in self._stores))
        return Footage(looks, companion[0] if companion else None, movement, rows[0].damaged)

    def each(self, videos: Sequence[Video], *, movement: bool) -> Iterator[tuple[Video, Footage]]:
        """Those that are stored. Movement comes from the store too, or else from the files that are there."""
        stored, filmed = self._motion() if movement else None, []
        for video in (video for video in videos if video.id in self):
            if stored is not None and video.id in stored:
                yield video, self.read(video.id, Movement(stored[video.id].load()))
            elif movement and video.path and Path(video.path).exists():
                filmed.append(video)
            else:
                yield video, self.read(video.id)
        if filmed:
            logger.info("Reading the movement, for detection with no training. Videos: %d.", len(filmed))
            for video, rows in Extractor(MOTION, device="cpu").each(filmed):
                if isinstance(rows, Failure):
                    logger.warning("%s is searched without its movement: %s", video.id, rows.cause)
                yield video, self.read(video.id, None if isinstance(rows, Failure) else Movement(rows))

    def _motion(self) -> Store | None:
        with suppress(InputError):
            return open_store(self.store.root, dataset=self.store.dataset.name, encoder=MOTION)
        return None


def open_footage(
    store: str | Path,
    dataset: str | None,
    encoder: str | None,
    fps: float | None,
    companion: str | None = None,
) -> StoredFootage:
    """Where the store holds several choices, features with a text tower and labelled segments are meant."""
    main = open_for_detection(store, dataset, encoder, fps, companion)
    if companion is None:
        return StoredFootage(main)
    second = open_store(store, dataset=main.dataset.name, encoder=companion)
    if second.feature_set == main.feature_set:
        raise InputError(f"--companion names a second feature set, and {companion} is already the first.")
    return StoredFootage(main, second)


def open_like(
    main: FeatureSet, companion: FeatureSet | None, store: str | Path, dataset: str | None
) -> StoredFootage:
    """The stored features of exactly these sets."""
    stores = [open_store(store, dataset=dataset, feature_set=each.name) for each in (main, companion) if each]
    return StoredFootage(*stores)
