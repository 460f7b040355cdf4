"""`ovpipe verify`: find damage, and drop what it touched so that the next run makes it again."""

from dataclasses import dataclass, field
from pathlib import Path

from ovpipe.pipeline.storage.index import Index
from ovpipe.pipeline.storage.layout import DEFAULT_STORE, Shelf, list_shelves
from ovpipe.pipeline.storage.merging import exclusively, rewrite
from ovpipe.pipeline.storage.shards import DamagedStoreError, Piece, list_shards


@dataclass
class Verification:
    shards: int = 0
    damaged_shards: list[str] = field(default_factory=list)
    lost_videos: list[str] = field(default_factory=list)
    """As `dataset/id`. The videos of a shard whose index is damaged cannot be named."""


def verify_store(store: Path | str = DEFAULT_STORE) -> Verification:
    outcome = Verification()
    for shelf in list_shelves(Path(store).expanduser()):
        with exclusively(shelf, wait=True):
            _verify(shelf, outcome)
    return outcome


def _verify(shelf: Shelf, outcome: Verification) -> None:
    index = Index()
    for shard in list_shards(shelf.folder):
        outcome.shards += 1
        try:
            index.add(shard)
        except DamagedStoreError:
            outcome.damaged_shards.append(str(shard.index))
            shard.index.rename(f"{shard.index}.damaged")
    for shard, pieces in index.pieces_by_shard().items():
        lost = [piece for piece in pieces if not _is_whole(piece)]
        if lost:
            outcome.damaged_shards.append(str(shard.group))
            for piece in lost:
                entry = index.entries[piece.id]
                entry.pieces.remove(piece)
                entry.failure = "damaged: its features were damaged in the store"
            videos = sorted({piece.id for piece in lost if index.entries[piece.id].gaps()})
            outcome.lost_videos += [f"{shelf.dataset}/{video}" for video in videos]
            rewrite(shelf, index, [shard])


def _is_whole(piece: Piece) -> bool:
    try:
        piece.load()
    except DamagedStoreError:
        return False
    return True
