"""A dataset's records, kept in the store so that training needs neither the videos nor their annotations."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ovpipe.pipeline.datasets.records import Annotation, Dataset, Video
from ovpipe.pipeline.storage.files import read_json, write_json
from ovpipe.pipeline.storage.shards import reporting_damage

HEADER_FILE = "dataset.json"
VIDEOS_FILE = "videos.json.gz"
DEFAULTS = {kind: {each.name: each.default for each in fields(kind)} for kind in (Annotation, Dataset, Video)}


def save_dataset(folder: Path, dataset: Dataset) -> None:
    """A built-in dataset may be extracted one split at a time, so its other splits stay."""
    header = _to_json(replace(dataset, videos=()))
    splits = {video.split for video in dataset.videos}
    videos = list(dataset.videos)
    if dataset.origin is None and (folder / HEADER_FILE).exists():
        stored_splits = set(read_header(folder)["splits"])
        if stored_splits - splits:
            ids = {video.id for video in videos}
            videos += [
                old for old in read_dataset(folder).videos if old.split not in splits and old.id not in ids
            ]
            splits |= stored_splits
    write_json(folder / VIDEOS_FILE, [_to_json(video) for video in videos])
    del header["videos"]
    write_json(folder / HEADER_FILE, header | {"splits": sorted(splits, key=str)})


def read_dataset(folder: Path) -> Dataset:
    header = read_header(folder)
    del header["splits"]
    with reporting_damage(folder / VIDEOS_FILE):
        videos = tuple(_from_json(Video, video) for video in read_json(folder / VIDEOS_FILE))
    return _from_json(Dataset, header | {"name": folder.name, "videos": videos})


def read_header(folder: Path) -> dict[str, Any]:
    with reporting_damage(folder / HEADER_FILE):
        return read_json(folder / HEADER_FILE)


def _to_json(record: Any) -> dict[str, Any]:
    defaults = DEFAULTS[type(record)]
    values = {name: value for name in defaults if (value := getattr(record, name)) != defaults[name]}
    if "annotations" in values:
        values["annotations"] = [_to_json(annotation) for annotation in values["annotations"]]
    return values


def _from_json(kind: Any, values: dict[str, Any]) -> Any:
    if "annotations" in values:
        values["annotations"] = tuple(_from_json(Annotation, each) for each in values["annotations"])
    return kind(**{name: _freeze(value) for name, value in values.items()})


def _freeze(value: Any) -> Any:
    return tuple(map(_freeze, value)) if isinstance(value, list) else value
