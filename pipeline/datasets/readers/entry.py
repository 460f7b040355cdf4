"""What a reader returns: videos as the annotations describe them, before their files are looked for."""

import logging
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import ids_for, without_video_suffix
from ovpipe.pipeline.datasets.names import comparable, shorten_absolute
from ovpipe.pipeline.datasets.parsing.numerals import Frame
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import most_held_out

logger = logging.getLogger(__name__)

Time = float | Frame


@dataclass(slots=True)
class Entry:
    id: str
    annotations: list[Annotation]
    split: str | None = None
    duration: float | None = None
    file: str | None = None
    """The path that a user's labels give. Without it, the file is found by `id` or `source`."""
    source: str | None = None
    """The name of the longer video that this one is a part of."""
    window: tuple[float, float] | None = None
    """The start and end in `source`."""
    already_cut: bool = False
    """Whether a file named after `source` holds the window alone, as Kinetics downloads do."""
    uploaded: bool = False
    """Whether `file` is the name that a web server made of the real one."""
    rate: float | None = None
    """The video's frames a second, if the labels state it."""
    in_frames: list[tuple[Annotation, Time, Time]] | None = None
    """Annotations whose start and end wait for the frame rate."""
    path: str | None = None
    """The file, once it is found."""

    def add(self, note: Annotation, start: Time, end: Time) -> None:
        if isinstance(start, Frame) or isinstance(end, Frame):
            self.in_frames = self.in_frames or []
            self.in_frames.append((note, start, end))
        else:
            self.annotations.append(Annotation(note.label, start, end, note.count, note.description))

    def absorb(self, other: "Entry") -> None:
        self.annotations += other.annotations
        self.rate = self.rate or other.rate
        if other.in_frames:
            self.in_frames = [*(self.in_frames or ()), *other.in_frames]


class EntriesByFile:
    """Gathers the labels that a user or a labelling tool gave to files."""

    def __init__(self, labels: Path) -> None:
        self._labels = labels
        self._folder = f"{labels.absolute().parent}/"
        self._by_cell: dict[str, Entry] = {}
        self._by_file: dict[str, Entry] = {}

    def __getitem__(self, written: str) -> Entry:
        if (entry := self._by_cell.get(written)) is None:
            file = posixpath.normpath(written.replace("\\", "/")).removeprefix(self._folder)
            file = unicodedata.normalize("NFC", file)
            entry = self._by_cell[written] = self._by_file.setdefault(file, Entry(file, [], file=file))
        return entry

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._by_file.values())


def give_ids(entries: list[Entry]) -> None:
    """An id is the path as written, less its suffix. An absolute path is cut to what tells it apart."""
    names = {entry.file: entry.file for entry in entries if entry.file}
    names |= shorten_absolute(names)
    ids = ids_for({name for name in names.values() if without_video_suffix(name) != name})
    for entry in entries:
        if entry.file:
            entry.id = ids.get(names[entry.file], names[entry.file])


def unify_spellings(entries: list[Entry], place: Path) -> None:
    """A slip such as `Squat` or `squat.` for `squat` must not make a class of its own."""
    uses = Counter(note.label for entry in entries for note in entry.annotations)
    uses.update(note.label for entry in entries for note, _, _ in entry.in_frames or ())
    usual: dict[str, str] = {}
    slips: dict[str | None, str] = {}
    for label, _ in uses.most_common():
        if label:
            spelling = usual.setdefault(comparable(label.removesuffix(".")) or label, " ".join(label.split()))
            if spelling != label:
                logger.info("Reading the label %r in %s as %r.", label, place, spelling)
                slips[label] = spelling

    def mend(note: Annotation) -> Annotation:
        return replace(note, label=slips[note.label]) if note.label in slips else note

    for entry in entries if slips else ():
        entry.annotations = list(map(mend, entry.annotations))
        entry.in_frames = entry.in_frames and [
            (mend(note), start, end) for note, start, end in entry.in_frames
        ]


def merge_entries(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[Entry]:
    """One entry for each key, under the id of the first, so that no video is in two splits."""
    merged: dict[Hashable, Entry] = {}
    for entry in entries:
        if (first := merged.setdefault(name := key(entry), entry)) is entry:
            continue
        if first.file and entry.file:
            if first.split and entry.split and first.split != entry.split:
                raise InputError(
                    f"{first.file} and {entry.file} are one video, which the labels put in both "
                    f"{first.split} and {entry.split}. Keep it in one split."
                )
            first.split, first.file = first.split or entry.split, max(first.file, entry.file, key=len)
            first.absorb(entry)
        elif first.split == entry.split:
            first.absorb(entry)
        elif most_held_out((first.split, entry.split)) == entry.split:
            merged[name] = entry  # A published dataset cannot be mended, so the test set wins.
    return list(merged.values())
