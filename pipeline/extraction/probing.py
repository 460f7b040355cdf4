"""An encoder's results on the drawn frames, kept in the user's cache so that later runs start sooner."""

import hashlib
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import PIL
import safetensors.torch
import torch
from torch import Tensor

from ovpipe.models import encoders
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.cache import LimitedCache, cache_limit, user_cache


def model_identity(spec: EncoderSpec) -> str:
    """Equal for the encoders that differ only in which part of the frame they are shown."""
    framing = replace(spec.framing, shortest_edge=None, margin="round")
    return FeatureSet.of(replace(spec, framing=framing)).name


def remembered(spec: EncoderSpec, name: str, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
    """What `compute` gives, or gave under this name for the same model, machine and software."""
    kept = LimitedCache(user_cache() / "surveys", cache_limit())
    key = name, model_identity(spec), _circumstances()
    with suppress(safetensors.SafetensorError):
        return [each for _, each in sorted(safetensors.torch.load(kept.read(key) or b"").items())]
    results = [each.cpu().contiguous() for each in compute()]
    kept.write(key, safetensors.torch.save({str(place): each for place, each in enumerate(results)}))
    return results


@cache
def _circumstances() -> list[object]:
    code = b"".join(path.read_bytes() for path in sorted(Path(encoders.__file__).parent.rglob("*.py")))
    return [
        hashlib.sha256(code).hexdigest(),
        torch.__version__,
        PIL.__version__,
        platform.node(),
        torch.backends.cpu.get_cpu_capability(),
        os.environ.get("ONEDNN_MAX_CPU_ISA"),
    ]
