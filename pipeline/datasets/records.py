"""The records that every dataset becomes. Times are seconds from the start of the video, or of its window."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Annotation:
    """One labelled action, or one rater's count. Without `start` and `end` it covers the whole video."""

    label: str | None = None
    start: float | None = None
    end: float | None = None
    count: int | None = None
    description: str | None = None
    cycles: tuple[tuple[float, float], ...] = ()
    """The start and end of each repetition, where the dataset has them."""
    agreed: bool = True
    """False for a rating that the other raters contradict."""
    cycle_frames: tuple[tuple[int, int], ...] = ()
    """`cycles` as frame numbers, where the dataset states no frame rate. `in_seconds` converts them."""


@dataclass(frozen=True, slots=True)
class Video:
    """A file, or a window of one, with its labels."""

    id: str
    path: str | None = None
    """Absolute. None when the annotations name a video that is not on disk."""
    window: tuple[float, float] | None = None
    """The start and end in the file, when the video is only a part of it."""
    split: str | None = None
    """`train`, `val` or `test`, in the role that the dataset's protocol gives it."""
    duration: float | None = None
    """As the annotations state it. Decoding never relies on it."""
    annotations: tuple[Annotation, ...] = ()


@dataclass(frozen=True, slots=True)
class Dataset:
    """Videos with distinct ids, and the features that suit them."""

    name: str
    videos: tuple[Video, ...]
    origin: str | None = None
    """The absolute path of a user's own folder, CSV or manifest. None for a built-in dataset."""
    encoder: str = "clip"
    fps: float | None = None
    """Rows a second. None leaves it to the encoder."""
