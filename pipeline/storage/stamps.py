"""The cheap look that tells whether a file may have changed: `SIZE:MTIME[:START:END][:RATEfps]/CTIME`.

Programs can set a file's modification time, but not its change time. So a replacement of the same size and
time gets a new stamp. So does a file that was only renamed or copied, which its fingerprint then shows.
"""

import os

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import frame_files

UNREADABLE = "unreadable"
"""The stamp of a file that cannot be examined just now. Reading it will name the cause."""

Window = tuple[float, float] | None


def stamp(path: str, window: Window = None, frame_rate: float | None = None) -> str | None:
    """None if the file is not there. With a `frame_rate`, the path is a folder of frames."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib triples the cost, for each of 650,000 files)
        size, modified, changed = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if frame_rate is not None:
            frames = list(map(os.stat, frame_files(path)))
            size = sum(frame.st_size for frame in frames)
            modified = max(frame.st_mtime_ns for frame in frames)
            changed = max(changed, *(frame.st_ctime_ns for frame in frames))
    except FileNotFoundError:
        return None
    except (OSError, InputError):
        return UNREADABLE
    return f"{size}:{modified}{_selection(window, frame_rate)}/{changed}"


def size_of(stamp: str) -> int | None:
    """The file's bytes. None for a version that is no stamp."""
    size = stamp.partition(":")[0]
    return int(size) if size.isdecimal() else None


def outline_of(stamp: str) -> str:
    """A stamp without its times. Videos with different outlines cannot have the same rows."""
    size, *rest = without_change_time(stamp).split(":")
    return ":".join([size, *rest[1:]])


def without_change_time(stamp: str) -> str:
    """As format 1 wrote it."""
    return stamp.partition("/")[0]


def same_stamp(stored: str, now: str | None) -> bool:
    return now is not None and (stored == now or stored == without_change_time(now))


def is_unchanged(path: str, stored: str) -> bool:
    return same_stamp(stored, stamp_again(path, stored))


def stamp_again(path: str, stored: str) -> str | None:
    """The file's stamp now, for the window and rate of one that was stored."""
    return stamp(path, *selection_of(stored))


def selection_of(stamp: str) -> tuple[Window, float | None]:
    """The window and the frame rate."""
    selection = without_change_time(stamp).split(":")[2:]
    rate = float(selection.pop().removesuffix("fps")) if len(selection) % 2 else None
    return (float(selection[0]), float(selection[1])) if selection else None, rate


def _selection(window: Window, frame_rate: float | None) -> str:
    part = ":{!r}:{!r}".format(*map(float, window)) if window else ""
    return part if frame_rate is None else f"{part}:{float(frame_rate)!r}fps"
