"""The part of a run that needs torch, and the choice of what to accelerate."""

from contextlib import ExitStack
from typing import Self

import torch

from ovpipe.models.devices import choose_device
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.decoding.nvdec import MIN_PIXELS
from ovpipe.pipeline.decoding.pool import DecoderPool, Ended, Frames
from ovpipe.pipeline.extraction.batching import Batcher
from ovpipe.pipeline.extraction.encoding import Encoder
from ovpipe.pipeline.extraction.jobs import Machine
from ovpipe.pipeline.extraction.meter import Meter
from ovpipe.pipeline.extraction.preprocessing import Preprocessor
from ovpipe.pipeline.storage import FeatureSet

SETTLING_SECONDS = 3
COMPILE_ABOVE_SECONDS = 90

Loaded = dict[tuple[FeatureSet, torch.device], Encoder]


class DeviceStage:
    def __init__(
        self,
        spec: EncoderSpec,
        machine: Machine,
        pool: DecoderPool,
        meter: Meter,
        first: Frames | Ended,
        loaded: Loaded,
    ) -> None:
        self._machine, self._pool, self._meter = machine, pool, meter
        self._device = choose_device(machine.device)
        self._nvdec_unused = self._device.type == "cuda" and machine.decoder == "auto"
        self._consider_nvdec(first)  # Now, so that it starts while the weights load.
        self._cleanup = ExitStack()
        key = FeatureSet.of(spec), self._device
        if key not in loaded:
            loaded.clear()
            loaded[key] = Encoder(spec, self._device)
        self._encoder = loaded[key]
        self._encoder.expect(meter.expected_frames)
        self._preprocess = Preprocessor(spec.framing, self._device)
        pool.most_frame_bytes = self._preprocess.most_frame_bytes
        self.batcher = Batcher(self._encoder, meter)

    def __enter__(self) -> Self:
        if self._device.type == "cuda":
            self._cleanup.enter_context(torch.cuda.device(self._device))
        self._cleanup.callback(self._preprocess.close)
        return self

    def __exit__(self, *exception: object) -> None:
        self._meter.encoder = f"{self._device}, {self._encoder.description}"
        self._cleanup.close()

    def take(self, event: Frames | Ended) -> None:
        if isinstance(event, Ended):
            self.batcher.end(event)
            return
        self._consider_nvdec(event)
        if self._machine.compile or (self._machine.compile is None and self._compiling_would_pay()):
            self._encoder.compile_soon()
        self._meter.frames_by_decoder[event.decoder] += len(event.data)
        self.batcher.add(event.key, event.first, self._preprocess(event))
        self._pool.most_frame_bytes = self._preprocess.most_frame_bytes

    def _consider_nvdec(self, event: Frames | Ended) -> None:
        if self._nvdec_unused and isinstance(event, Frames) and event.source_pixels >= MIN_PIXELS:
            self._pool.add_nvdec(self._device.index)
            self._nvdec_unused = False

    def _compiling_would_pay(self) -> bool:
        meter = self._meter
        if self._device.type != "cuda":
            return False
        return self._encoder.spec.fp8 or (  # Uncompiled, quantising costs more than fp8 saves.
            meter.seconds > SETTLING_SECONDS
            and meter.limit == "the encoder"
            and (meter.seconds_left or 0) > COMPILE_ABOVE_SECONDS
        )
