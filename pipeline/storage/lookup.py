"""Find a video's stored rows by its content, whatever its name and whichever dataset holds it."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from ovpipe.pipeline.storage.damage import DamagedStoreError, reporting_damage
from ovpipe.pipeline.storage.entries import Entry
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import locate, read_content
from ovpipe.pipeline.storage.index import Index
from ovpipe.pipeline.storage.layout import MARKER, dataset_folders, read_format
from ovpipe.pipeline.storage.matching import match_files
from ovpipe.pipeline.storage.pieces import Link, Origin
from ovpipe.pipeline.storage.rows import Rows
from ovpipe.pipeline.storage.shards import Contents, Shard, list_shards
from ovpipe.pipeline.storage.stamps import Window, size_of, stamp

REMEMBERED_READS = 1024

logger = logging.getLogger(__name__)


class RowFinder:
    """Keep one for many calls. It remembers the file sizes in each shard, and reads only those that fit."""

    def __init__(self, store: Path | str, feature_set: FeatureSet) -> None:
        self._root, self._name = locate(store), feature_set.name
        self._shards: dict[str, tuple[Shard, np.ndarray]] = {}
        self._contents = lru_cache(REMEMBERED_READS)(_contents_of_size)

    def find(self, path: str | Path, window: Window = None, frame_rate: float | None = None) -> Rows | None:
        """None too where there is no store, or the rows are damaged. `frame_rate` is a folder of frames'."""
        path = str(Path(path).absolute())
        if not (self._root / MARKER).is_file() or (version := stamp(path, window, frame_rate)) is None:
            return None
        try:
            read_format(self._root)
            file, size = Origin("", version, path), size_of(version)
            match = match_files([file], () if size is None else self._entries(size)).get(file)
            return match.entry.load() if match else None
        except DamagedStoreError as error:
            logger.warning("The store is passed over: %s", error)
            return None

    def _entries(self, size: int) -> Iterator[Entry]:
        """The complete videos whose files have this size."""
        for dataset in dataset_folders(self._root):
            shards = self._shards_holding(dataset / self._name, size)
            yield from Index({shard: self._contents(shard, size) for shard in shards}).complete.values()

    def _shards_holding(self, folder: Path, size: int) -> Iterator[Shard]:
        for listed in list_shards(folder):
            if listed.name not in self._shards:
                self._shards[listed.name] = listed, _read_sizes(listed)
            shard, sizes = self._shards[listed.name]
            if size in sizes:
                yield shard


class _Versions(msgspec.Struct):
    version: list[str]


class _Version(msgspec.Struct):
    version: str = ""


class _IndexVersions(msgspec.Struct):
    """Only these parts of an index are parsed, which is several times quicker than all of it."""

    pieces: _Versions
    notes: list[_Version] = []


def _read_sizes(shard: Shard) -> np.ndarray:
    with reporting_damage(shard.index):
        # msgspec refuses the escapes of file names that are not UTF-8, and no name is needed here.
        content = read_content(shard.index_or_spare()).replace(rb"\ud", rb"\u0")
        index = msgspec.json.decode(content, type=_IndexVersions)
    versions = [*index.pieces.version, *(note.version for note in index.notes)]
    return np.array([size for size in map(size_of, versions) if size is not None], np.uint64)


def _contents_of_size(shard: Shard, size: int) -> Contents:
    pieces, notes = shard.read_contents()
    prefix = f"{size}:"
    return Contents(
        [piece for piece in pieces if piece.version.startswith(prefix)],
        [note for note in notes if isinstance(note, Link) and note.version.startswith(prefix)],
    )
