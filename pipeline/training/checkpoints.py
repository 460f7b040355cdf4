"""Checkpoints: safetensors files whose header says how the weights were made, and from which features."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from safetensors import SafetensorError, safe_open

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.storage.files import write_atomically

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
DEFAULT_RUNS = Path("runs")
CHECKPOINT_FILE = "model.safetensors"


@dataclass(frozen=True)
class Header:
    """How a run's weights were made. All of it is JSON data."""

    model: str
    """`csp` or `counter`."""
    recipe: Mapping[str, Any]
    """`dataclasses.asdict` of the recipe. `build_recipe` turns it back."""
    features: str
    """The name of the feature set."""
    feature_set: Any
    """`FeatureSet.to_json()`, which says how to make the same features from new videos."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """What the model was trained on."""
    validation: Mapping[str, Any] = field(default_factory=dict)
    """What was measured of the finished model, such as its threshold."""

    def differences(self, other: Header) -> list[str]:
        """The names of the fields that would lead to other weights."""
        ours, theirs = (json.loads(json.dumps(msgspec.to_builtins(header))) for header in (self, other))
        return [name for name in ours if name != "validation" and ours[name] != theirs[name]]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header

    def read_tensors(self) -> dict[str, Tensor]:
        from safetensors.torch import load_file  # Headers are read without torch, which is slow to import.

        return load_file(self.path)

    def require_features(self, name: str) -> None:
        """Refuse other features than those of training: they would give wrong answers, and no error."""
        if name != self.header.features:
            raise InputError(
                f"{self.path} was trained on the features {self.header.features}, not on {name}. "
                "Extract features with the same encoder and rate, or train on these."
            )


def run_folder(model: str, dataset: str, recipe: str, changes: Sequence[str] = (), *details: str) -> Path:
    """runs/MODEL-DATASET-RECIPE. Changed settings add a digest, so that a variant gets its own folder."""
    variant = [digest(as_list(changes))[:6]] if changes else []
    return DEFAULT_RUNS / "-".join([model, dataset, Path(recipe).stem, *variant, *details])


def digest(value: object) -> str:
    """Of JSON data, for a header to notice that the training data has changed."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def write_checkpoint(path: Path, header: Header, tensors: Mapping[str, Tensor]) -> Checkpoint:
    """Write the whole file or nothing, so that a kill leaves the earlier one in place."""
    from safetensors.torch import save

    description = json.dumps({"format": FORMAT_VERSION, **msgspec.to_builtins(header)})
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(copies, {"ovpipe": description}))
    return Checkpoint(path, header)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read the header alone."""
    try:
        with safe_open(path, framework="np") as file:
            fields = json.loads((file.metadata() or {})["ovpipe"])
        if fields["format"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade ovpipe to read it.")
        return Checkpoint(path, msgspec.convert(fields, Header))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} is not a checkpoint from `ovpipe train`, or it is damaged ({error})."
        ) from error


def find_checkpoint(model: str, path: str | Path | None = None, runs: Path = DEFAULT_RUNS) -> Checkpoint:
    """The checkpoint in a file or a run's folder. With no path, the only one of this model under `runs`."""
    if path is None:
        return _only_checkpoint(model, runs)
    place = user_path(path)
    file = place / CHECKPOINT_FILE if place.is_dir() else place
    if not file.exists():
        raise InputError(f"There is no checkpoint {file}. `ovpipe train {model}` makes one.")
    checkpoint = read_checkpoint(file)
    if checkpoint.header.model != model:
        raise InputError(f"{file} holds a {checkpoint.header.model} model, and this command needs {model}.")
    return checkpoint


def _only_checkpoint(model: str, runs: Path) -> Checkpoint:
    every = map(read_checkpoint, sorted(runs.glob(f"*/{CHECKPOINT_FILE}")))
    found = [checkpoint for checkpoint in every if checkpoint.header.model == model]
    if not found:
        raise InputError(
            f"No {model} checkpoint in {runs}. Run `ovpipe train {model}`, or give --checkpoint."
        )
    if len(found) > 1:
        choices = ", ".join(str(checkpoint.path.parent) for checkpoint in found)
        raise InputError(f"There are several {model} checkpoints. Give --checkpoint with one of: {choices}.")
    return found[0]
