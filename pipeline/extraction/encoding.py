"""Run an encoder by the fastest route that agrees with its library's own forward pass in fp32."""

import logging
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor

from ovpipe.errors import InputError
from ovpipe.models.devices import multiplies_bfloat16
from ovpipe.models.encoders import EncoderSpec
from ovpipe.models.encoders.fused import FusedViT

MIN_COSINE = 0.9995  # Half the promised error, as a few frames must speak for all.
MIN_FP8_COSINE = 0.99
CHECKED_FRAMES = {"cpu": 2, "cuda": 16}
BATCH_FRAMES = {"cpu": 16, "cuda": 256}
BATCH_FRAMES_A_GIGABYTE = 32
SAVED_BY_HALVING, SAVED_BY_FUSING = 0.7, 0.1  # Shares of the plain route's time.

Route = Callable[[Tensor], Tensor]
Upgrade = Callable[[], tuple[str, Route] | None]

logger = logging.getLogger(__name__)


class Encoder:
    """(windows, frames, 3, size, size) bytes to rows in fp16."""

    def __init__(self, spec: EncoderSpec, device: torch.device) -> None:
        self.spec = spec
        self.device = device
        self.description = "fp32"
        self._model = spec.load().to(device)
        mean, std = torch.tensor([spec.framing.mean, spec.framing.std], device=device)[..., None, None]
        self._gain, self._offset = 1 / (255 * std), -mean / std
        self._route: Route = self._reference
        self._halves = device.type == "cuda" or multiplies_bfloat16(device)
        self._checked_windows = max(1, CHECKED_FRAMES[device.type] // spec.window)
        self._requested: set[Upgrade] = set()
        self._upgrades: list[Upgrade] = []
        frames = BATCH_FRAMES[device.type]
        if device.type == "cuda":
            gigabytes = torch.cuda.mem_get_info(device)[0] / 2**30
            frames = min(frames, int(gigabytes * BATCH_FRAMES_A_GIGABYTE * (224 / spec.framing.size) ** 2))
        self.batch_windows = max(1, frames // spec.window)

    def expect(self, frames: int) -> None:
        """Take the lean route from the next batch on, unless checking it would cost more than it saves."""
        saving = SAVED_BY_HALVING if self._halves else SAVED_BY_FUSING
        if frames * saving > 2 * self._checked_windows * self.spec.window:
            self._request(self._lean)
        if self.spec.fp8:
            self._request(self._lean)
            self._request(self._quantise)

    def compile_soon(self) -> None:
        self._request(self._lean)
        self._request(self._compile)

    def _request(self, upgrade: Upgrade) -> None:
        if upgrade not in self._requested:
            self._requested.add(upgrade)
            self._upgrades.append(upgrade)

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        inputs = self._normalise(pixels)
        while self._upgrades:
            self._try(self._upgrades.pop(0), inputs)
        return self._route(inputs).to(torch.float16, memory_format=torch.contiguous_format)

    @torch.no_grad()
    def redo_in_fp32(self, pixels: Tensor) -> Tensor:
        """For a batch that overflowed in half precision."""
        rows = torch.cat(
            [self._reference(self._normalise(part)) for part in pixels.split(self._checked_windows)]
        )
        if not rows.half().isfinite().all():
            raise InputError(f"{self.spec.name} gives values that are not finite in fp16. Check its weights.")
        return rows.half()

    def _normalise(self, pixels: Tensor) -> Tensor:
        return torch.addcmul(self._offset, pixels, self._gain)

    def _reference(self, inputs: Tensor) -> Tensor:
        return self.spec.encode(self._model, inputs)

    def _try(self, upgrade: Upgrade, inputs: Tensor) -> None:
        try:
            if (proposal := upgrade()) is None:
                return
            description, route = proposal
            chosen = inputs[:: max(1, len(inputs) // self._checked_windows)][: self._checked_windows]
            cosine = float(
                torch.cosine_similarity(route(chosen).float(), self._reference(chosen), dim=-1).min()
            )
        except Exception as error:  # A compiler or a driver can fail in any way, and the run needs neither.
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            logger.warning("The encoder stays in %s, as a faster route failed: %s", self.description, reason)
            return
        if cosine >= (MIN_FP8_COSINE if self.spec.fp8 else MIN_COSINE):
            self.description, self._route = description, route
        else:
            message = "The encoder stays in %s, as %s disagrees with fp32 (cosine %.4f)."
            logger.warning(message, self.description, description, cosine)

    def _lean(self) -> tuple[str, Route] | None:
        fused = self.spec.fuse(self._model)
        if self.device.type == "cuda":
            if fused:
                return "fused fp16", fused.half()
            model = deepcopy(self._model).half()
            return "fp16", lambda inputs: self.spec.encode(model, inputs.half())
        if fused and self._halves:
            return "fused bf16", fused.multiply_in(torch.bfloat16)
        return ("fused fp32", fused) if fused else None

    def _quantise(self) -> tuple[str, Route]:
        if not isinstance(self._route, FusedViT):
            raise NotImplementedError("fp8 is for plain vision transformers")
        return f"{self.description} with fp8 MLPs", deepcopy(self._route).quantise_mlps()

    def _compile(self) -> tuple[str, Route]:
        logger.info("Compiling the encoder.")
        if isinstance(self._route, FusedViT):
            compiled: Route = deepcopy(self._route).compile_blocks()
        else:
            compiled = torch.compile(self._route, dynamic=False)

        def padded(inputs: Tensor) -> Tensor:
            """The kernels are built for full batches."""
            windows = len(inputs)
            if windows < self.batch_windows:
                inputs = torch.cat(
                    [inputs, inputs[-1:].expand(self.batch_windows - windows, *inputs.shape[1:])]
                )
            return compiled(inputs)[: windows * self.spec.window // self.spec.frames_per_row]

        return f"compiled {self.description}", padded
