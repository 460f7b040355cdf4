"""Frequent commits make a kill cheap. Merging them keeps the files few."""

import fcntl
import logging
from collections import defaultdict

from ovpipe.pipeline.storage.index import Index, read_index
from ovpipe.pipeline.storage.layout import Shelf
from ovpipe.pipeline.storage.shards import (
    DamagedStoreError,
    Origin,
    Piece,
    Rows,
    Shard,
    list_shards,
    write_shard,
)

SHARD_BYTES = 64 << 20
SMALL_BYTES = SHARD_BYTES // 4
SMALL_SHARDS = 16

logger = logging.getLogger(__name__)


def merge_small_shards(shelf: Shelf) -> None:
    """Once enough small shards have gathered, rewrite what is still current in them as one."""
    small = {shard.name for shard in list_shards(shelf.folder) if _bytes_on_disk(shard) < SMALL_BYTES}
    if len(small) < SMALL_SHARDS:
        return
    with (shelf.folder / ".merging").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # Another run is merging, or the file system has no locks.
            return
        try:
            index = read_index(shelf.folder)
            shards, size = [], 0
            for shard, rows in index.rows.items():
                if shard.name in small and size < 2 * SHARD_BYTES:
                    shards.append(shard)
                    size += rows * shelf.feature_set.row_bytes
            if len(shards) > 1:
                _merge(shelf, index, shards)
        except DamagedStoreError as error:
            logger.warning("%s", error)


def _bytes_on_disk(shard: Shard) -> int:
    try:
        return sum(path.stat().st_size for path in shard.group.glob("features/c.*"))
    except FileNotFoundError:
        return 0


def _merge(shelf: Shelf, index: Index, shards: list[Shard]) -> None:
    current: dict[Shard, list[Piece]] = defaultdict(list)
    for entry in index.entries.values():
        for piece in entry.pieces:
            current[piece.shard].append(piece)
    pieces = []
    for shard in filter(current.get, shards):
        arrays = {name: shard.read(name) for name in ("features", "times")}
        for piece in current[shard]:
            rows = slice(piece.offset, piece.offset + piece.rows)
            features, times = (piece.check(name, values[rows]) for name, values in arrays.items())
            pieces.append(Rows(Origin(*piece[:3]), piece.first_row, piece.last, features, times))
    failures = {
        Origin(video, index.entries[video].version, ""): cause for video, cause in index.failures().items()
    }
    # The merged shard says only what was current when the index was read, so it takes that place in the order.
    newest = max(shard.sequence for shard in index.rows)
    write_shard(shelf.folder, pieces, failures, sequence=newest)
    for shard in shards:
        shard.delete()
