"""Read a store as a mapping from video id to features."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ovpipe.pipeline.datasets import Dataset, shorten_absolute
from ovpipe.pipeline.storage.choosing import FeatureSource, ambiguous, choose_sources
from ovpipe.pipeline.storage.damage import DamagedStoreError
from ovpipe.pipeline.storage.entries import Entry
from ovpipe.pipeline.storage.layout import DEFAULT_STORE
from ovpipe.pipeline.storage.rows import Rows, Stretches

if TYPE_CHECKING:
    from ovpipe.pipeline.storage.torch_dataset import TorchDataset

Value = TypeVar("Value")


class Record:
    """One video. Its arrays are read from disk, and checked, on each access."""

    def __init__(self, store: "Store", video: str) -> None:
        self.id = video
        self._store = store

    @property
    def rows(self) -> int:
        return self._entry.rows

    @property
    def path(self) -> str:
        """Where the file was last seen. Empty if that is not known."""
        return self._entry.path

    @property
    def damaged(self) -> Stretches:
        """The start and end of each stretch that could not be decoded."""
        return self._entry.damaged

    @property
    def version(self) -> str:
        """Changes when the rows do, and stays when the file is only renamed or copied."""
        checksums = np.array([piece.features_crc for piece in self._entry.needed_pieces()], "<u4")
        return f"{zlib.crc32(checksums.data):08x}"

    @property
    def features(self) -> np.ndarray:
        """fp16, rows first."""
        return self.read(0)

    @property
    def times(self) -> np.ndarray:
        """The seconds at which each row's first frame is on screen."""
        return self._reading(lambda entry: entry.read("times"))

    @property
    def fps(self) -> float:
        """Rows a second. Imported rows that are some frames apart have another rate in each video."""
        usual = self._store.feature_set.fps
        if self._store.feature_set.family != "imported" or self.rows < 2:
            return usual
        own = (self.rows - 1) / float(np.ptp(self.times))
        return usual if math.isclose(own, usual, rel_tol=1e-6) else own

    def read(self, first_row: int, stop_row: int | None = None) -> np.ndarray:
        """`features[first_row:stop_row]`, without reading the rest of a long video."""
        return self._reading(lambda entry: entry.read("features", first_row, stop_row))

    def load(self, first_row: int = 0, stop_row: int | None = None) -> Rows:
        """Those rows with their times, and the video's damaged stretches."""
        return self._reading(lambda entry: entry.load(first_row, stop_row))

    @property
    def _entry(self) -> Entry:
        return self._store._entries[self.id]

    def _reading(self, read: Callable[[Entry], Value]) -> Value:
        entry = self._entry
        try:
            return read(entry)
        except DamagedStoreError:
            if not any(piece.shard.was_merged() for piece in entry.pieces):
                raise
        self._store._refresh()  # A run has merged the shard since the store was opened.
        return read(self._entry)

    def __repr__(self) -> str:
        return f"Record({self.id!r}, rows={self.rows})"


class Store(Mapping[str, Record]):
    """The complete videos of one feature set, in the order of their ids."""

    def __init__(
        self, root: Path, sources: Sequence[FeatureSource], new_ids: Mapping[str, str] | None = None
    ) -> None:
        self.root = root
        self.feature_set = sources[0].feature_set
        self._sources, self._new_ids = sources, new_ids
        self._entries: dict[str, Entry] = {}
        for source in sources:
            complete = self._read(source)
            shared = self._entries.keys() & complete.keys()
            if clashes := [id for id in shared if not _same_video(self._entries[id], complete[id])]:
                raise ambiguous(f"Several datasets have a video {min(clashes)!r}", sources)
            self._entries |= complete

    @cached_property
    def dataset(self) -> Dataset:
        """The labels and splits as their file has them now, with the videos that have no features too."""
        if len(self._sources) > 1:
            raise ambiguous(f"{self.root} holds several datasets", self._sources)
        dataset = self._sources[0].follow_labels()
        if ids := self._new_ids:
            return replace(dataset, videos=tuple(replace(v, id=ids.get(v.id, v.id)) for v in dataset.videos))
        return dataset

    def without_absolute_ids(self) -> "Store":
        """Format 1 named a video by its absolute path if the labels did. That must not leave the machine."""
        ids = {*self._entries, *(video.id for video in self.dataset.videos)}
        shorter = {id: short for id, short in shorten_absolute(ids).items() if short not in ids}
        return Store(self.root, self._sources, shorter) if shorter else self

    def torch_dataset(
        self, split: str | None = None, *, window: int | None = None, step: int | None = None
    ) -> "TorchDataset":
        """Whole videos, or windows of `window` rows that start every `step` rows, with their labels."""
        from ovpipe.pipeline.storage.torch_dataset import TorchDataset

        return TorchDataset(self, split, window, step)

    def in_stored_order(self) -> list[Record]:
        """Short videos share their chunks, so this is the quick order in which to read them all."""
        return [Record(self, video) for video in self._entries]

    def _read(self, source: FeatureSource) -> dict[str, Entry]:
        complete, ids = source.read_complete(), self._new_ids
        return {ids.get(id, id): entry for id, entry in complete.items()} if ids else complete

    def _refresh(self) -> None:
        for source in self._sources:
            complete = self._read(source)
            self._entries |= {video: complete[video] for video in complete.keys() & self._entries.keys()}

    def __getitem__(self, video: str) -> Record:
        if video not in self._entries:
            raise KeyError(video)
        return Record(self, video)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Store({str(self.root)!r}, {self.feature_set.name}, videos={len(self)})"


def _same_video(one: Entry, other: Entry) -> bool:
    return bool(one.fingerprint) and one.content == other.content


def open_store(
    store: Path | str = DEFAULT_STORE,
    *,
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    feature_set: str | None = None,
) -> Store:
    """Open the one feature set that matches the keywords, in a store or a WebDataset export.

    Datasets that share the feature set are read as one.
    """
    return Store(*choose_sources(store, dataset=dataset, encoder=encoder, fps=fps, feature_set=feature_set))
