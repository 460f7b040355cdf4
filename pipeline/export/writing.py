"""Write one dataset's features and labels into a folder, in one of the forms."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ovpipe.errors import InputError
from ovpipe.pipeline.export.destination import replacing_export
from ovpipe.pipeline.export.npy import config_advice, write_npy
from ovpipe.pipeline.export.shards import write_shards
from ovpipe.pipeline.storage import Store
from ovpipe.pipeline.storage.exported import describe_export
from ovpipe.pipeline.storage.files import is_local
from ovpipe.pipeline.storage.space import require_space

DEFAULT_EXPORTS = Path("exports")

Format = Literal["webdataset", "npy"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exported:
    folder: str
    videos: int
    files: int
    advice: str
    """How to read it."""


def write_export(
    store: Store, folder: Path | None, format: Format, *, shards: int, device: str | None
) -> Exported:
    if format not in get_args(Format):
        raise InputError(f"The format is webdataset or npy, not {format!r}.")
    if format == "npy" and shards != 1:
        logger.warning("--shards changes nothing here, as npy has one file for each video.")
    if not store:
        raise InputError(f"{store.dataset.name} has no finished video to export. `ovpipe status` says why.")
    store = store.without_absolute_ids()
    dataset, feature_set = store.dataset, store.feature_set
    beside = DEFAULT_EXPORTS if is_local(store.root) else store.root / f".{DEFAULT_EXPORTS}"
    folder = folder or beside / f"{dataset.name}-{feature_set.name}-{format}"
    if str(folder.resolve()) == str(store.root.resolve()):
        raise InputError(f"{folder} is where the features are read from. Export into another folder.")
    with replacing_export(folder) as staging:
        require_space(folder, {feature_set: sum(record.rows for record in store.values())}, videos=len(store))
        if format == "npy":
            files, advice = write_npy(store, staging), config_advice(store)
        else:
            files = write_shards(store, staging, fewest=shards, device=device)
            advice = "Read the tar files with the webdataset library, or give the folder as --store."
        damaged = {video: record.damaged for video, record in store.items() if record.damaged}
        describe_export(staging, format, feature_set, dataset, files, damaged)
    return Exported(str(folder), len(store), len(files), advice)
