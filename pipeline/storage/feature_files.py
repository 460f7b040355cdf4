"""Read one video's features from an npy, npz or pt file, without running anything in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np

from ovpipe.errors import InputError

SUFFIXES = (".npy", ".npz", ".pt", ".pth")
USUAL_KEYS = ("features", "feats", "feature", "feat")


@dataclass(frozen=True, slots=True)
class FeatureFile:
    path: Path
    key: str | None = None
    times: list[float] | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        return _read(self.path, self.key, None if self.times is None else np.array(self.times))


def _read(path: Path, key: str | None, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The features in fp16, and their times if the file has an array named `times`."""
    try:
        content = _load(path)
        if isinstance(content, Mapping):
            times = _as_array(content["times"]).astype(np.float64) if "times" in content else times
            content = content[_choose_key([name for name in content if name != "times"], key)]
        values = _as_array(content)
        values = values[0] if values.ndim == 3 and len(values) == 1 else values  # A batch of one video.
    except UnpicklingError as error:
        raise InputError("unreadable: it is damaged, or holds Python objects. Save plain tensors.") from error
    except InputError:
        raise
    except Exception as error:  # NumPy and torch raise a dozen kinds for a garbled file.
        raise InputError(f"unreadable: {str(error).partition('. ')[0]}") from error
    if values.ndim < 2 or not values.size or values.dtype.kind not in "fiu":
        raise InputError(
            f"not features: expected rows of numbers, found {values.dtype} of shape {values.shape}"
        )
    with np.errstate(over="ignore"):
        features = values.astype(np.float16)
    if not np.isfinite(features).all():
        raise InputError("not finite: a value is NaN, infinite, or beyond the 65,504 that fp16 holds")
    if times is not None and not (
        times.shape == features.shape[:1] and np.isfinite(times).all() and (np.diff(times) > 0).all()
    ):
        raise InputError("bad times: `times` must hold one rising number a row")
    return features, times


def _load(path: Path) -> Any:
    if path.suffix.lower().startswith(".np"):
        return np.load(path, allow_pickle=False)
    import torch

    return torch.load(path, map_location="cpu", weights_only=True)


def _as_array(value: Any) -> np.ndarray:
    return value.detach().double().numpy() if hasattr(value, "detach") else np.asarray(value)


def _choose_key(names: list[str], key: str | None) -> str:
    wanted = [key] if key else names if len(names) == 1 else USUAL_KEYS
    matches = [name for name in names if name in wanted]
    if len(matches) != 1:
        raise InputError(f"ambiguous: it holds {', '.join(map(str, names))}. Give one of them as --key.")
    return matches[0]
