"""Run an encoder by the fastest route that agrees with fp32.

The route is chosen on drawn frames, and every step has one shape, so no video's rows depend on another's.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from copy import copy
from functools import cached_property, partial
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec
from ovpipe.models.encoders.doubts import are_faint, rows_and_sways
from ovpipe.models.encoders.fused import FusedTransformer
from ovpipe.models.encoders.probes import probe_windows
from ovpipe.models.encoders.routes import Route, fast_routes, first_that_agrees
from ovpipe.models.streams import Streams, cpu_streams
from ovpipe.pipeline.extraction.probing import remembered

STEP_FRAMES = {"cpu": 8, "mps": 32, "cuda": 128}
CPU_STEP_TOKENS = 1200  # More would leave the CPU's cache.
STEP_FRAMES_A_GIGABYTE = 32

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Encoder:
    """(windows, frames, 3, size, size) bytes to rows in fp16, on the device that the bytes came from."""

    def __init__(self, spec: EncoderSpec, device: torch.device) -> None:
        self.spec = spec
        self.device = device
        self.streams = cpu_streams() if device.type == "cpu" else None
        self._exact = self._model = (spec.fuse() or spec.load()).to(device)
        self._route = Route("fp32", nn.Identity)
        mean, std = torch.tensor([spec.framing.mean, spec.framing.std], device=device)[..., None, None]
        self._gain, self._offset = 1 / (255 * std), -mean / std
        self._rows_a_window = spec.window // spec.frames_per_row
        self._step = self._step_windows()
        """The windows that go through the model at once."""
        self.batch_windows = self._step * (self.streams.count if self.streams else 1)
        self.redone = 0
        """The frames so far that the route was not trusted with."""
        self._counting = threading.Lock()
        has_weights = bool(self._exact.state_dict())  # An encoder with none has nothing to speed up.
        self._may_compile = has_weights
        if has_weights:
            self._expected, variances = remembered(spec, "survey", self._survey)
            # A GPU is checked each time: that is quick, and its driver can change.
            run_probes = self._recall_probes if self.streams else self._run_probes
            self._take_first(fast_routes(self._exact, device, variances), run_probes)

    @property
    def description(self) -> str:
        return self._route.name

    def compile_soon(self) -> None:
        """Compile, unless that has been tried. On a CPU the 8-bit route has nothing to gain from it."""
        if self._may_compile and not self._route.is_int8:
            self._may_compile = False
            logger.info("Compiling the encoder.")
            name, build = f"compiled {self.description}", partial(_compiled, self._model)
            self._take_first([self._route._replace(name=name, build=build)], self._run_probes)

    def __call__(self, pixels: Tensor) -> Tensor:
        rows = self._in_steps(lambda batch: self._run(self._route, self._model, batch), pixels)
        return torch.cat(rows).to(pixels.device, torch.float16, memory_format=torch.contiguous_format)

    def start(self, pixels: Tensor) -> list[Future[tuple[Tensor, float]]]:
        """Return at once, on the CPU. Each part gives rows, and its share of the streams' time."""
        streams = cast(Streams, self.streams)

        def work(step: Tensor) -> tuple[Tensor, float]:
            began = time.monotonic()
            rows = self._run(self._route, self._model, step).half().contiguous()
            return rows, (time.monotonic() - began) / streams.count

        return [streams.submit(work, step) for step in pixels.split(self._step)]

    @torch.no_grad()
    def redo_in_fp32(self, pixels: Tensor) -> Tensor:
        """For a batch that overflowed in half precision."""
        rows = torch.cat([self._encode(self._exact, self._normalise(window)) for window in pixels.split(1)])
        if not rows.half().isfinite().all():
            raise InputError(f"{self.spec.name} gives values that are not finite in fp16. Check its weights.")
        return rows.half()

    def _step_windows(self) -> int:
        frames = STEP_FRAMES[self.device.type]
        if self.device.type == "cuda":
            gigabytes = torch.cuda.mem_get_info(self.device)[0] / 2**30
            frames = min(
                frames, int(gigabytes * STEP_FRAMES_A_GIGABYTE * (224 / self.spec.framing.size) ** 2)
            )
        elif self.streams and isinstance(self._exact, FusedTransformer):
            frames = min(frames, CPU_STEP_TOKENS * self.spec.window // self._exact.tokens)
        return max(1, frames // self.spec.window)

    def _in_steps(self, work: Callable[[Tensor], T], pixels: Tensor) -> list[T]:
        return list((self.streams.map if self.streams else map)(work, pixels.split(self._step)))

    @torch.no_grad()
    def _run(self, route: Route, model: nn.Module, step: Tensor) -> Tensor:
        """A short step is filled out to the usual shape. Doubtful windows are redone, each by itself."""
        filling = step[-1:].expand(self._step - len(step), *step.shape[1:])
        inputs = self._normalise(torch.cat([step, filling]) if len(filling) else step)
        if route.careful is None:
            return self._encode(model, inputs.to(route.input_dtype))[: len(step) * self._rows_a_window]
        doubts, windows = are_faint(step), {}
        if not doubts.all():
            rows, sways = self._rows_and_sways(model, inputs.to(route.input_dtype))
            windows = dict(enumerate(rows.float().chunk(self._step)))
            doubts |= sways[: len(step)]
        for place in doubts.nonzero()[:, 0].tolist():
            windows[place] = self._encode(route.careful(), inputs[[place]])
        with self._counting:
            self.redone += int(doubts.sum()) * self.spec.window
        return torch.cat([windows[place] for place in range(len(step))])

    def _rows_and_sways(self, model: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(model, FusedTransformer) and model.class_block:
            return rows_and_sways(model, inputs)
        return self._encode(model, inputs), torch.zeros(len(inputs), dtype=torch.bool)

    def _normalise(self, pixels: Tensor) -> Tensor:
        return torch.addcmul(self._offset, pixels.to(self.device), self._gain)

    def _encode(self, model: nn.Module, inputs: Tensor) -> Tensor:
        return model(inputs) if isinstance(model, FusedTransformer) else self.spec.encode(model, inputs)

    def _survey(self) -> list[Tensor]:
        """The probes' rows in fp32, and the variances of the layers' inputs."""

        @torch.no_grad()
        def survey(batch: Tensor) -> tuple[Tensor, Tensor]:
            if isinstance(self._exact, FusedTransformer):
                return self._exact.survey(self._normalise(batch))
            return self.spec.encode(self._exact, self._normalise(batch)), torch.empty(len(batch), 0)

        rows, variances = map(torch.cat, zip(*self._in_steps(survey, self._probes), strict=True))
        return [rows, variances.mean(dim=0)]

    def _take_first(self, routes: Iterable[Route], run_probes: Callable[[Route], Tensor]) -> None:
        if chosen := first_that_agrees(routes, run_probes, self._expected):
            self._route, self._model = chosen

    def _run_probes(self, route: Route) -> Tensor:
        return torch.cat(self._in_steps(partial(self._run, route, route.build()), self._probes))

    def _recall_probes(self, route: Route) -> Tensor:
        return remembered(self.spec, route.name, lambda: [self._run_probes(route)])[0]

    @cached_property
    def _probes(self) -> Tensor:
        return torch.from_numpy(probe_windows(self.spec.framing.size, self.spec.window))


def _compiled(model: nn.Module) -> nn.Module:
    if isinstance(model, FusedTransformer):
        return model.compile_blocks()
    compiled = copy(model)
    compiled.compile(dynamic=False)
    return compiled
