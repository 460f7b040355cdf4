"""What a reader returns: videos as the annotations describe them, before their files are looked for."""

from collections.abc import Iterable
from dataclasses import dataclass

from ovpipe.pipeline.datasets.records import Annotation, Video
from ovpipe.pipeline.datasets.splits import most_held_out


@dataclass(slots=True)
class Entry:
    id: str
    annotations: list[Annotation]
    split: str | None = None
    duration: float | None = None
    file: str | None = None
    """The path that a user's table gives. Without it, the file is found by `id` or `source`."""
    source: str | None = None
    """The name of the longer video that this one is a part of."""
    window: tuple[float, float] | None = None
    """The start and end in `source`."""
    already_cut: bool = False
    """Whether a file named after `source` holds the window alone, as Kinetics downloads do."""

    def to_video(self, path: str | None = None, *, cut: bool = False) -> Video:
        """`cut` says that the file at `path` holds this video and no more."""
        window = None if cut or self.already_cut else self.window
        return Video(self.id, path, window, self.split, self.duration, tuple(self.annotations))


def merge_entries(entries: Iterable[Entry]) -> list[Entry]:
    """One entry an id. A video listed in two splits stays only in the more held-out, so it never leaks."""
    merged: dict[str, Entry] = {}
    for entry in entries:
        first = merged.setdefault(entry.id, entry)
        if first is entry:
            continue
        if first.split == entry.split:
            first.annotations += entry.annotations
        elif most_held_out((first.split, entry.split)) == entry.split:
            merged[entry.id] = entry
    return list(merged.values())
