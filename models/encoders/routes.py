"""The ways to run a model on each device, fastest first, and the check that chooses among them."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import cache
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from ovpipe.models.devices import HAS_ONEDNN, multiplies_bfloat16
from ovpipe.models.encoders.fused import AttentionPool, FusedTransformer, Patches
from ovpipe.models.encoders.int8.onednn import pairs_saturate

# The promise is 0.999, and real inputs stray further than the probes.
MIN_COSINE, MIN_MEDIAN_INT8_COSINE = 0.9997, 0.9999
FEWEST_INT8_PATCHES = 100  # The errors of fewer cancel too little: ViT-B/32 misreads some captions.

logger = logging.getLogger(__name__)


class Route(NamedTuple):
    name: str
    build: Callable[[], nn.Module]
    input_dtype: torch.dtype = torch.float32
    careful: Callable[[], nn.Module] | None = None
    """Gives a more exact model, for the windows that this route may get wrong."""

    @property
    def is_int8(self) -> bool:
        return "int8" in self.name


def fast_routes(model: nn.Module, device: torch.device, variances: Tensor | None) -> Iterator[Route]:
    """`variances` come from the model's survey. On a GPU, 8 bits measured no faster than fp16."""
    if device.type == "cpu" and isinstance(model, FusedTransformer):
        yield from _fused_on_cpu(model, variances, bfloat16=multiplies_bfloat16(device))
    elif device.type == "cpu":
        if multiplies_bfloat16(device):
            yield Route("bf16", lambda: deepcopy(model).bfloat16(), torch.bfloat16, lambda: model)
    elif isinstance(model, FusedTransformer):
        yield Route("fused fp16", model.in_fp16)
    else:
        yield Route("fp16", lambda: deepcopy(model).half(), torch.float16)


def _fused_on_cpu(model: FusedTransformer, variances: Tensor | None, *, bfloat16: bool) -> Iterator[Route]:
    """Rounding does most harm in the first blocks, so each route keeps more of them exact than the last."""
    # SigLIP pools by attention. It strays three times as far as CLIP, and its worst frames give no sign.
    sensitive = isinstance(model.readout, AttentionPool)

    @cache
    def floats() -> FusedTransformer:
        exact = 2 if sensitive else 1
        later = (block.lowered(torch.bfloat16) if bfloat16 else block for block in model.blocks[exact:])
        return model.with_blocks([*model.blocks[:exact], *later])

    @cache
    def whole() -> FusedTransformer:
        from ovpipe.models.encoders.int8.block import in_int8  # Only these routes need Numba.

        return in_int8(model, cast(Tensor, variances), bfloat16=bfloat16)

    def partly() -> FusedTransformer:
        third = math.ceil(len(model.blocks) / 3)
        return model.with_blocks([*floats().blocks[:third], *whole().blocks[third:]])

    if HAS_ONEDNN and variances is not None and not sensitive:
        few_patches = isinstance(model.embed, Patches) and model.tokens < FEWEST_INT8_PATCHES
        # A CPU whose products saturate needs coarser weights, which leave too little room.
        if not (few_patches or pairs_saturate()):
            yield Route("int8", whole, careful=floats)
        yield Route("partly int8", partly, careful=floats)
    if bfloat16:
        yield Route("fused bf16", floats, careful=(lambda: model) if sensitive else None)


def first_that_agrees(
    routes: Iterable[Route], run_probes: Callable[[Route], Tensor], expected: Tensor
) -> tuple[Route, nn.Module] | None:
    for given in routes:
        route = given._replace(build=cache(given.build))  # `run_probes` may know the rows without it.
        try:
            cosines = torch.cosine_similarity(run_probes(route).float().cpu(), expected, dim=-1)
            worst = float(cosines.min())
            if worst >= MIN_COSINE and (not route.is_int8 or cosines.median() >= MIN_MEDIAN_INT8_COSINE):
                return route, route.build()
            if not route.is_int8:  # Many models are too sensitive for 8 bits, which is no news.
                logger.warning(
                    "The encoder does not use %s, whose cosine to fp32 is %.4f.", route.name, worst
                )
        except Exception as error:  # A compiler or a driver can fail in any way, and the run needs neither.
            logger.warning("The encoder does not use %s, which failed: %s", route.name, first_line(error))
    return None


def first_line(error: Exception) -> str:
    """A compiler's errors run to pages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
