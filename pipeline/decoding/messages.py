"""What the pool and its workers say to each other. Pixels go through shared memory instead."""

from dataclasses import dataclass
from typing import Literal

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.pixels import PixelFormat

SLOTS = 4
SLOT_BYTES = 12 << 20  # Holds a 4K frame.

Decoder = Literal["pyav", "decord", "nvdec"]


@dataclass(frozen=True, slots=True)
class Setup:
    """A worker's first message."""

    decoder: Decoder
    gpu: int = 0


@dataclass(frozen=True, slots=True)
class Sampling:
    """The frames that one encoder takes."""

    rate: float
    """Samples a second."""
    window: int
    """Spans are cut only at multiples of this many samples."""
    framing: Framing
    lookahead: int = 0
    """The piece before a cut also gets this many samples after it."""


@dataclass(frozen=True, slots=True)
class Span:
    """Samples `first` to `stop` of a video that begins `start` seconds into its file."""

    key: int
    sampling: Sampling
    start: float = 0.0
    first: int = 0
    stop: int | None = None
    length: int | None = None
    """The samples in the whole video, when it is a window."""

    @property
    def begins(self) -> float:
        """Seconds into the file."""
        return self.start + self.first / self.sampling.rate

    def ends(self, file_seconds: float) -> float:
        return file_seconds if self.stop is None else self.start + self.stop / self.sampling.rate


@dataclass(frozen=True, slots=True)
class Task:
    """Spans of one file. Those that overlap share one decode. With no spans, it asks for the duration."""

    path: str
    spans: tuple[Span, ...] = ()
    frame_rate: float | None = None
    """Of a folder of frames."""
    may_split: bool = True
    plain: bool = False
    """Another decoder has passed it on, so it is for PyAV on the CPU."""


@dataclass(frozen=True, slots=True)
class Order:
    """None in its place tells the worker to close its file, which may change before the next run."""

    task: Task
    threads: int
    most_frame_bytes: int
    """The worker itself resizes frames that are larger than this."""


@dataclass(frozen=True, slots=True)
class Alive:
    pass


# The next four name a span by its position in the task. The task ends when each span has ended or failed.


@dataclass(frozen=True, slots=True)
class Filled:
    """The span's next frames lie in a slot."""

    span: int
    slot: int
    count: int
    pixel_format: PixelFormat
    source_pixels: int
    decoding_seconds: float
    resizing_seconds: float


@dataclass(frozen=True, slots=True)
class SpanDamaged:
    """There is damage between this sample and the next."""

    span: int
    sample: int


@dataclass(frozen=True, slots=True)
class SpanEnded:
    span: int
    video_ended: bool


@dataclass(frozen=True, slots=True)
class SpanFailed:
    span: int
    cause: str


# Each of the rest ends the task.


@dataclass(frozen=True, slots=True)
class Measured:
    seconds: float = 0.0
    """Zero for a file that does not open."""


@dataclass(frozen=True, slots=True)
class Split:
    tasks: tuple[Task, ...]


@dataclass(frozen=True, slots=True)
class Declined:
    """What is left of the task is for PyAV on the CPU. With a notice, so is every later task."""

    notice: str | None = None


@dataclass(frozen=True, slots=True)
class Bug:
    """An exception that is no fault of the file's."""

    traceback: str


Reply = Alive | Filled | SpanDamaged | SpanEnded | SpanFailed | Measured | Split | Declined | Bug
