"""Where models run."""

import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ovpipe.errors import InputError
from ovpipe.models.imports import usable_cores

HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"


def list_gpus() -> list[str]:
    """torch's count alone includes GPUs whose driver is too old for it."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(count)]


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else the first CUDA GPU, or else the CPU. Under torchrun, each rank has one."""
    if usable_cores() < torch.get_num_threads():
        torch.set_num_threads(usable_cores())
    if name == "cpu":
        return torch.device("cpu")
    gpus = list_gpus()
    if name in (None, "cuda") and gpus:
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    devices = ["cpu", *gpus, *["mps"] * torch.backends.mps.is_available()]
    if name is not None and name not in devices:
        raise InputError(f"There is no device {name!r} here. Choose among: {', '.join(devices)}.")
    return torch.device(name or "cpu")


def multiplies_bfloat16(device: torch.device) -> bool:
    """Without the instructions torch emulates bfloat16, which is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not HAS_ONEDNN or not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


@contextmanager
def single_threaded_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for torch's work on the CPU. Left alone, each would start a team as large as the machine."""
    before = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
