"""Where models run."""

import torch

from ovpipe.errors import InputError


def list_gpus() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else the first GPU, or else the CPU."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    gpus = list_gpus()
    name = "cuda:0" if name == "cuda" and gpus else name
    if name not in gpus:
        raise InputError(f"There is no device {name!r} here. Choose among: {', '.join(['cpu', *gpus])}.")
    return torch.device(name)
