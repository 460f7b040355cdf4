"""A batch that its device is working on. Each kind of device tells in its own way that it has finished."""

import time
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ovpipe.pipeline.extraction.encoding import Encoder


class Outcome(NamedTuple):
    rows: Tensor
    """On the CPU."""
    finite: bool
    seconds: float
    """How long it kept the device busy."""


class Launched(Protocol):
    def done(self) -> bool: ...

    def wait(self) -> Outcome: ...


def launch(encoder: Encoder, pixels: Tensor) -> Launched:
    if encoder.streams:
        return _OnCores(encoder, pixels)
    return _OnCuda(encoder, pixels) if pixels.is_cuda else _AtOnce(encoder, pixels)


class _OnCores:
    def __init__(self, encoder: Encoder, pixels: Tensor) -> None:
        self._parts = encoder.start(pixels)

    def done(self) -> bool:
        return all(part.done() for part in self._parts)

    def wait(self) -> Outcome:
        parts, seconds = zip(*(part.result() for part in self._parts), strict=True)
        rows = torch.cat(parts)
        return Outcome(rows, bool(rows.isfinite().all()), sum(seconds))


class _OnCuda:
    def __init__(self, encoder: Encoder, pixels: Tensor) -> None:
        self._started = _mark()
        rows = encoder(pixels)
        self._rows = rows.to("cpu", non_blocking=True)
        self._finite = rows.isfinite().all().to("cpu", non_blocking=True)
        self._finished = _mark()

    def done(self) -> bool:
        return self._finished.query()

    def wait(self) -> Outcome:
        self._finished.synchronize()
        return Outcome(self._rows, bool(self._finite), self._started.elapsed_time(self._finished) / 1000)


class _AtOnce:
    """For a device with no event to wait on, such as Apple's GPU."""

    def __init__(self, encoder: Encoder, pixels: Tensor) -> None:
        began = time.monotonic()
        rows = encoder(pixels).cpu()
        self._outcome = Outcome(rows, bool(rows.isfinite().all()), time.monotonic() - began)

    def done(self) -> bool:
        return True

    def wait(self) -> Outcome:
        return self._outcome


def _mark() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True, blocking=True)  # Waiting must not spin on a decoder's core.
    event.record()
    return event
