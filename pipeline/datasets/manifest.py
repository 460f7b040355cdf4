"""Manifests: small TOML files that say where a dataset is, how to read it and which features suit it."""

import math
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.readers import READERS
from ovpipe.pipeline.datasets.texts import read_text

BUILT_IN = Path(__file__).parents[2] / "manifests" / "datasets"
TEXT_KEYS = ("name", "reader", "videos", "annotations", "encoder", "get_videos", "get_annotations")
SWITCH_KEYS = ("uncut", "consistent")


@dataclass(frozen=True)
class Manifest:
    name: str
    videos: Path
    annotations: Path | None = None
    origin: str | None = None
    reader: str | None = None
    """None tells the form of the annotations by their content."""
    encoder: str | None = None
    fps: float | None = None
    uncut: bool = False
    """Files named after a YouTube id hold the whole video, not the Kinetics clip."""
    consistent: bool = False
    """Keep only the clips on which two raters agree."""
    get_videos: str | None = None
    get_annotations: str | None = None


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def built_in_manifest(name: str) -> Manifest:
    """Its paths count from the working directory."""
    return Manifest(**{"name": name, **_read_settings(BUILT_IN / f"{name}.toml", Path.cwd())})


def own_manifest(path: Path) -> Manifest:
    """Its paths count from its own folder. One that names a built-in reader starts from that dataset's."""
    settings = _read_settings(path, path.parent)
    manifest = Manifest(path.stem, path.parent)
    if (reader := settings.get("reader")) in built_in_names():
        manifest = replace(built_in_manifest(reader), name=path.stem, videos=path.parent, annotations=None)
    if "encoder" in settings:
        manifest = replace(manifest, fps=None)  # The rate was chosen for another encoder.
    return replace(manifest, origin=str(path), **settings)


def _read_settings(path: Path, base: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in quotes, and write paths with forward slashes."
        ) from error
    for key, value in settings.items():
        if problem := _problem_with(key, value):
            raise InputError(f"{path}: {problem}.")
    for key in settings.keys() & {"videos", "annotations"}:
        written = settings[key].replace("\\", "/")
        settings[key] = Path.home() / written[2:] if written.startswith("~/") else base / written
    if "fps" in settings:
        settings["fps"] = float(settings["fps"])
    return settings


def _problem_with(key: str, value: Any) -> str | None:
    if key not in (keys := (*TEXT_KEYS, "fps", *SWITCH_KEYS)):
        return f"unknown key {key!r}. The keys are {', '.join(keys)}"
    # A control character comes from a backslash in a Windows path, as in "clips\new".
    if key in TEXT_KEYS and not (isinstance(value, str) and value.strip() and min(value) >= " "):
        return f"{key} is {value!r}. Give some text in quotes, and write paths with forward slashes"
    if key in SWITCH_KEYS and not isinstance(value, bool):
        return f"{key} is {value!r}. Write true or false, with no quotes"
    if key == "fps" and not (type(value) in (int, float) and 0 < value < math.inf):
        return f"fps is {value!r}. Give a number above 0, with no quotes"
    if key == "reader" and value not in READERS:
        return f"unknown reader {value!r}. Choose from {', '.join(READERS)}, or leave it out for your own CSV"
    return None
