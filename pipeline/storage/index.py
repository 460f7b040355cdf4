"""What the shards of one feature set hold, taken together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path

from ovpipe.pipeline.garbage import without_collecting
from ovpipe.pipeline.storage.damage import DamagedStoreError
from ovpipe.pipeline.storage.entries import Entry, Gaps
from ovpipe.pipeline.storage.pieces import Failed, Link, Note, Origin, Piece, Removal, RowFile
from ovpipe.pipeline.storage.shards import Contents, Shard, list_shards
from ovpipe.pipeline.storage.stamps import same_stamp


class Index:
    """An id has the rows of its newest complete version, unless a newer note links or removes them."""

    def __init__(self, shards: Mapping[Shard, Contents]) -> None:
        self.shards = shards
        self.complete: dict[str, Entry] = {}
        self.unfinished: dict[str, Entry] = {}
        """Versions that were begun since, and that a run can go on with."""
        self.failures: dict[str, Failed] = {}
        self._notes: dict[str, Link | Removal] = {}

        written = _group(piece for contents in shards.values() for piece in contents.pieces)
        for (video, _), entry in written.items():
            kind = self.unfinished if entry.gaps() else self.complete
            if video not in kind or kind[video].sequence <= entry.sequence:
                kind[video] = entry
        notes = (note for contents in shards.values() for note in contents.notes)
        for note in sorted(notes, key=attrgetter("sequence")):
            self._apply(note, written)
        self.unfinished = {
            video: entry
            for video, entry in self.unfinished.items()
            if video not in self.complete or self.complete[video].sequence <= entry.sequence
        }

    def remaining(self, origin: Origin) -> tuple[Origin, Gaps]:
        """The rows that a file still needs, and the origin to write them under."""
        if (entry := self.complete.get(origin.id)) and same_stamp(entry.version, origin.version):
            return origin, []
        if (entry := self.unfinished.get(origin.id)) and same_stamp(entry.version, origin.version):
            return origin._replace(version=entry.version), entry.gaps()
        return origin, [(0, None)]

    def in_use(self) -> dict[Shard, Contents]:
        """What is left of each shard without all that has been replaced."""
        pieces: dict[RowFile, list[Piece]] = defaultdict(list)
        # Copies of a video share their rows, which must be kept once.
        entries = {entry.key: entry for entry in [*self.complete.values(), *self.unfinished.values()]}
        for entry in entries.values():
            needed = entry.needed_pieces()
            newest = max(entry.pieces, key=attrgetter("sequence"))
            if all(piece.sequence != newest.sequence for piece in needed):
                needed = [*needed, newest]  # Without it, the entry would lose its place in the order.
            for piece in needed:
                pieces[piece.shard].append(piece)
        standing = set(map(id, [*self._notes.values(), *self.failures.values()]))
        return {
            shard: Contents(pieces[shard], [note for note in contents.notes if id(note) in standing])
            for shard, contents in self.shards.items()
        }

    def _apply(self, note: Note, written: Mapping[tuple[str, str], Entry]) -> None:
        entry = self.complete.get(note.id)
        if isinstance(note, Failed):
            if entry is None or (entry.sequence <= note.sequence and entry.version != note.version):
                self.failures[note.id] = note
        elif entry is None or entry.sequence < note.sequence:
            self._notes[note.id] = note
            self.failures.pop(note.id, None)
            if isinstance(note, Link) and (source := written.get(note.rows_of)) and not source.gaps():
                self.complete[note.id] = Entry(
                    note.version, note.path, note.fingerprint, note.sequence, source.pieces
                )
            else:
                self.complete.pop(note.id, None)


@without_collecting()
def read_index(folder: Path) -> Index:
    shards = {}
    for shard in list_shards(folder):
        try:
            shards[shard] = shard.read_contents()
        except DamagedStoreError:
            if not shard.was_merged():
                raise
            return read_index(folder)  # Another run has just merged it into a shard that was not yet listed.
    return Index(shards)


def _group(pieces: Iterable[Piece]) -> dict[tuple[str, str], Entry]:
    entries: dict[tuple[str, str], Entry] = {}
    for piece in pieces:
        if entry := entries.get(key := (piece.id, piece.version)):
            entry.pieces.append(piece)
            entry.sequence = max(entry.sequence, piece.sequence)
            entry.fingerprint = entry.fingerprint or piece.fingerprint
        else:
            entries[key] = Entry(piece.version, piece.path, piece.fingerprint, piece.sequence, [piece])
    return entries
