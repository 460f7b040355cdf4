"""The part of a run that needs torch, and the choice of what to accelerate."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import torch

from ovpipe.models.devices import choose_device
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.decoding.events import Ended, Frames
from ovpipe.pipeline.decoding.messages import SLOT_BYTES
from ovpipe.pipeline.decoding.nvdec import MIN_PIXELS
from ovpipe.pipeline.decoding.pool import DecoderPool
from ovpipe.pipeline.extraction.batching import Batcher, Segment
from ovpipe.pipeline.extraction.encoding import Encoder
from ovpipe.pipeline.extraction.jobs import Machine, Target
from ovpipe.pipeline.extraction.meter import Meter
from ovpipe.pipeline.extraction.preprocessing import Preprocessor
from ovpipe.pipeline.extraction.probing import model_identity
from ovpipe.pipeline.storage import FeatureSet

SETTLING_SECONDS = 3
COMPILE_ABOVE_SECONDS = 90


class Loaded:
    """An encoder on a device, with the resizing that suits it."""

    def __init__(self, spec: EncoderSpec, device: torch.device) -> None:
        key = model_identity(spec), device
        self.encoder = _encoders[key] = _encoders.get(key) or Encoder(spec, device)
        self.preprocess = Preprocessor(spec.framing, device)


_encoders: WeakValueDictionary[tuple[str, torch.device], Encoder] = WeakValueDictionary()
_loaded: WeakValueDictionary[tuple[FeatureSet, torch.device], Loaded] = WeakValueDictionary()


def load(spec: EncoderSpec, device: torch.device) -> Loaded:
    """An encoder that someone still holds is not loaded twice."""
    key = FeatureSet.of(spec), device
    loaded = _loaded[key] = _loaded.get(key) or Loaded(spec, device)
    return loaded


class DeviceStage:
    """One run's frames on their way through its encoders."""

    def __init__(
        self,
        targets: Iterable[Target],
        machine: Machine,
        pool: DecoderPool,
        meter: Meter,
        first: Frames | Ended,
    ) -> None:
        self._machine, self._pool, self._meter = machine, pool, meter
        self._device = choose_device(machine.device)
        self._on_gpu = self._device.type == "cuda"
        self._consider_nvdec(first)  # Now, so that it starts while the weights load.
        self._cleanup = ExitStack()
        self._loaded: dict[Target, Loaded] = {}
        self._batchers: dict[Target, Batcher] = {}
        for target in targets:
            loaded = self._loaded[target] = target.loaded = load(target.spec, self._device)
            self._batchers[target] = Batcher(loaded.encoder, meter)
        self._redone_before = {each.encoder: each.encoder.redone for each in self._loaded.values()}
        self._limit_frame_bytes()

    def __enter__(self) -> Self:
        if self._on_gpu:
            self._cleanup.enter_context(torch.cuda.device(self._device))
        return self

    def __exit__(self, *exception: object) -> None:
        routes = dict.fromkeys(loaded.encoder.description for loaded in self._loaded.values())
        self._meter.encoder = f"{self._device}, {' and '.join(routes)}"
        self._meter.redone_frames = sum(each.redone - before for each, before in self._redone_before.items())
        self._cleanup.close()

    def take(self, target: Target, event: Frames | Ended) -> None:
        if isinstance(event, Ended):
            self._batchers[target].end(event)
            return
        loaded = self._loaded[target]
        self._consider_nvdec(event)
        if self._machine.compile or (self._machine.compile is None and self._compiling_would_pay()):
            loaded.encoder.compile_soon()
        began = time.monotonic()
        pixels = loaded.preprocess(event)
        self._meter.count_frames(event, resizing_seconds=time.monotonic() - began)
        self._batchers[target].add(event.key, event.first, pixels)
        self._limit_frame_bytes()

    def forget(self, target: Target, key: int) -> None:
        self._batchers[target].forget(key)

    def advance(self, *, flush: bool = False) -> Iterator[tuple[Segment, np.ndarray]]:
        for batcher in self._batchers.values():
            yield from batcher.advance(flush=flush)

    def _limit_frame_bytes(self) -> None:
        resizes = all(each.preprocess.resizes for each in self._loaded.values())
        self._pool.most_frame_bytes = SLOT_BYTES if resizes else 0

    def _consider_nvdec(self, event: Frames | Ended) -> None:
        usable = self._on_gpu and self._machine.decoder == "auto"
        if usable and isinstance(event, Frames) and event.source_pixels >= MIN_PIXELS:
            self._pool.allow_nvdec(self._device.index)

    def _compiling_would_pay(self) -> bool:
        meter = self._meter
        return (
            self._on_gpu
            and meter.seconds > SETTLING_SECONDS
            and meter.limit == "the encoder"
            and (meter.seconds_left or 0) > COMPILE_ABOVE_SECONDS
        )
