"""Frequent commits make a kill cheap. Merging them keeps the files few."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ovpipe.pipeline.storage.index import Index, read_index
from ovpipe.pipeline.storage.layout import Shelf
from ovpipe.pipeline.storage.shards import DamagedStoreError, Origin, Shard, list_shards, write_shard

SHARD_BYTES = 64 << 20
SMALL_BYTES = SHARD_BYTES // 4
SMALL_SHARDS = 16

logger = logging.getLogger(__name__)


@contextmanager
def exclusively(shelf: Shelf, *, wait: bool) -> Iterator[None]:
    """Keeps runs from repeating each other's rewriting. That would lose nothing, so locks are optional."""
    with (shelf.folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            logger.debug("%s has no file locks.", shelf.folder)
        yield


def merge_small_shards(shelf: Shelf) -> None:
    """Once enough small shards have gathered, rewrite them as one."""
    newest = list_shards(shelf.folder)[-4 * SMALL_SHARDS :]
    small = {shard.name for shard in newest if shard.bytes_on_disk() < SMALL_BYTES}
    if len(small) < SMALL_SHARDS:
        return
    try:
        with suppress(BlockingIOError), exclusively(shelf, wait=False):
            index = read_index(shelf.folder)
            shards, size = [], 0
            for shard, rows in index.rows.items():
                if shard.name in small and size < 2 * SHARD_BYTES:
                    shards.append(shard)
                    size += rows * shelf.feature_set.row_bytes
            if len(shards) > 1:
                rewrite(shelf, index, shards)
    except DamagedStoreError as error:
        logger.warning("%s", error)


def rewrite(shelf: Shelf, index: Index, shards: list[Shard]) -> None:
    """Replace shards with one that holds what the index still wants of them."""
    current = index.pieces_by_shard()
    pieces = [piece.load() for shard in shards for piece in current.get(shard, [])]
    failures = {
        Origin(video, index.entries[video].version, ""): why for video, why in index.failures().items()
    }
    # The new shard says what was current when the index was read, so it takes that place in the order.
    write_shard(shelf.folder, pieces, failures, sequence=max(shard.sequence for shard in index.rows))
    for shard in shards:
        shard.delete()
