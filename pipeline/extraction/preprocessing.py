"""Bring decoded frames to the encoder's device and size."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from ovpipe.models.encoders import Framing
from ovpipe.models.encoders.routes import first_line
from ovpipe.pipeline.decoding.events import Frames
from ovpipe.pipeline.decoding.pixels import PixelFormat, frame_plainly, unpack
from ovpipe.pipeline.decoding.scaling import scale
from ovpipe.pipeline.extraction.uploading import Uploader

CACHED_FORMATS = 256

logger = logging.getLogger(__name__)


class Preprocessor:
    """A GPU resizes frames if the first of each format comes out as on the plain path. Else workers do."""

    def __init__(self, framing: Framing, device: torch.device) -> None:
        self.resizes = device.type == "cuda"
        self._framing = framing
        self._device = device
        self._upload = Uploader(device)
        self._resizer = lru_cache(CACHED_FORMATS)(partial(_make_resizer, framing=framing, device=device))
        self._checked: set[PixelFormat] = set()

    def __call__(self, frames: Frames) -> Tensor:
        """(frames, 3, size, size) bytes on the device. The frames' slot is free when this returns."""
        pixel_format, size = frames.pixel_format, self._framing.size
        if pixel_format.layout == "framed":
            return self._upload(frames).view(-1, size, size, 3).permute(0, 3, 1, 2)
        if self.resizes and pixel_format not in self._checked:
            self._check(frames)
        if self.resizes:
            return self._resizer(pixel_format)(self._upload(frames))
        # These were decoded before the workers knew to resize them, and must come out as the later ones do.
        rgb = [
            scale(unpack(each, pixel_format), pixel_format.geometry, self._framing) for each in frames.data
        ]
        return torch.from_numpy(np.stack(rgb)).to(self._device).permute(0, 3, 1, 2)

    def _check(self, frames: Frames) -> None:
        packed, pixel_format = frames.data[-1:], frames.pixel_format  # The first frame is often black.
        plain = frame_plainly(packed[0], pixel_format, self._framing)
        try:
            resized = self._resizer(pixel_format)(torch.from_numpy(packed).to(self._device))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Triton needs a C compiler and a recent GPU, and the run needs neither.
            reason = f"it failed: {first_line(error)}"
        else:
            if np.array_equal(resized[0].permute(1, 2, 0).cpu(), plain):
                self._checked.add(pixel_format)
                return
            reason = "it disagrees with FFmpeg and Pillow"
        logger.warning("The CPU takes over resizing from %s, as %s", self._device, reason)
        self.resizes = False


def _make_resizer(
    pixel_format: PixelFormat, framing: Framing, device: torch.device
) -> Callable[[Tensor], Tensor]:
    from ovpipe.pipeline.extraction.resizing import Resizer  # Only a build of torch for CUDA has Triton.

    return Resizer(pixel_format, framing, device)
