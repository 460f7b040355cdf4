"""What the pool and its workers say to each other. Pixels go through shared memory instead."""

from dataclasses import dataclass
from typing import Literal

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.pixels import PixelFormat

SLOTS = 4
SLOT_BYTES = 12 << 20  # Holds a 4K frame.
SMALL_FRAME_BYTES = 1 << 18  # Above this, Pillow in the workers costs less than matrix products on a CPU.

Decoder = Literal["pyav", "decord", "nvdec"]


@dataclass(frozen=True, slots=True)
class Setup:
    """A worker's first message."""

    decoder: Decoder
    rate: float
    """Samples a second."""
    window: int
    """Spans are cut only at multiples of this many samples."""
    framing: Framing
    gpu: int = 0


@dataclass(frozen=True, slots=True)
class Span:
    """Samples `first` to `stop` of a video that begins `start` seconds into its file."""

    key: int
    start: float = 0.0
    first: int = 0
    stop: int | None = None
    length: int | None = None
    """The samples in the whole video, when it is a window."""


@dataclass(frozen=True, slots=True)
class Task:
    """Spans of one file, to decode in order. With no spans, it asks what the header says."""

    path: str
    spans: tuple[Span, ...] = ()
    may_split: bool = True
    plain: bool = False
    """Another decoder has passed it on, so it is for PyAV on the CPU."""


@dataclass(frozen=True, slots=True)
class Order:
    task: Task
    threads: int
    most_frame_bytes: int
    """The worker itself resizes frames that are larger than this."""


@dataclass(frozen=True, slots=True)
class Filled:
    """The next frames of the current span lie in a slot."""

    slot: int
    count: int
    pixel_format: PixelFormat
    source_pixels: int


@dataclass(frozen=True, slots=True)
class SpanEnded:
    video_ended: bool


@dataclass(frozen=True, slots=True)
class Alive:
    pass


# Each of the rest ends the task.


@dataclass(frozen=True, slots=True)
class Measured:
    seconds: float
    frame_rate: float


@dataclass(frozen=True, slots=True)
class Split:
    tasks: tuple[Task, ...]


@dataclass(frozen=True, slots=True)
class Failed:
    """The current span cannot be decoded."""

    cause: str


@dataclass(frozen=True, slots=True)
class Declined:
    """What is left of the task is for PyAV on the CPU. With a notice, so is every later task."""

    notice: str | None = None


Reply = Filled | SpanEnded | Alive | Measured | Split | Failed | Declined
