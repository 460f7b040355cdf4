"""Where models run."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ovpipe.errors import InputError


def list_gpus() -> list[str]:
    """torch's count alone includes GPUs whose driver is too old for it."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(count)]


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else the first GPU, or else the CPU. Under torchrun, each rank has its own GPU."""
    if name is None:
        name = "cuda" if list_gpus() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    gpus = list_gpus()
    name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" and gpus else name
    if name not in gpus:
        raise InputError(f"There is no device {name!r} here. Choose among: {', '.join(['cpu', *gpus])}.")
    return torch.device(name)


def multiplies_bfloat16(device: torch.device) -> bool:
    """Without the instructions torch emulates bfloat16, which is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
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
