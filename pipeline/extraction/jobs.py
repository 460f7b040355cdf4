"""What a run is asked to do, and on what."""

import importlib.util
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec
from ovpipe.models.imports import usable_cores
from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.storage import FeatureSet

MAX_WORKERS = 64

DecoderChoice = Literal["auto", "pyav", "decord"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Machine:
    """How a run uses the hardware. None of it changes which feature set the rows belong to."""

    device: str | None = None
    """Several, with commas between them, get a worker process each."""
    scheduler: str | None = None
    decoder: DecoderChoice = "auto"
    """`auto` is PyAV on the CPU cores, and NVDEC beside them on a GPU."""
    workers: int | None = None
    timeout: float = 60.0
    """Seconds without progress after which a decoder is killed."""
    compile: bool | None = None
    """None compiles when the rest of the run would repay it."""

    def __post_init__(self) -> None:
        if self.decoder not in get_args(DecoderChoice):
            raise InputError(
                f"The decoder is one of {', '.join(get_args(DecoderChoice))}, not {self.decoder!r}."
            )
        if self.decoder == "decord" and importlib.util.find_spec("decord") is None:
            raise InputError("decord is not installed. Run `pip install decord`, or leave --decoder out.")
        if self.scheduler and len(self.devices) > 1:
            raise InputError(
                "With --scheduler, each worker has one device. Set CUDA_VISIBLE_DEVICES for each."
            )
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"There can be 1 to {MAX_WORKERS} decoding workers, not {self.workers}.")
        if not self.timeout >= 1:
            raise InputError(f"The timeout must be at least 1 second, not {self.timeout}.")

    @property
    def devices(self) -> list[str]:
        return self.device.split(",") if self.device else []

    @property
    def cores(self) -> int:
        return min(self.workers or usable_cores(), MAX_WORKERS)

    def part(self, index: int) -> "Machine":
        """One device, with its share of the cores."""
        return replace(
            self,
            device=self.devices[index],
            workers=self.workers or min(max(1, usable_cores() // len(self.devices)), MAX_WORKERS),
        )


class Target:
    """The rows to make: an encoder at a rate. Once a run has loaded the encoder, this keeps it loaded."""

    def __init__(self, spec: EncoderSpec, fps: float | None = None) -> None:
        self.spec = spec
        self.feature_set = FeatureSet.of(spec, fps)
        self.rate = self.feature_set.fps * spec.frames_per_row
        """Frames a second."""
        self.loaded: object = None


@dataclass(frozen=True, slots=True)
class Job:
    video: Video
    path: str
    gaps: Sequence[tuple[int, int | None]] = ((0, None),)
    """The rows to compute, as (first, stop). A stop of None is the end."""

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for the jobs that several encoders have on one video."""
        return self.video.id, self.path


@dataclass(frozen=True, slots=True)
class Failure:
    """A video that gave no result, and why."""

    video: Video
    cause: str

    def warn(self) -> None:
        logger.warning("%s failed. %s", self.video.path or self.video.id, self.cause)

    def as_error(self) -> InputError:
        """For a call on one video, which has no list of failures to put it in."""
        return InputError(f"{self.video.id} failed. {self.cause}")
