"""The store's folders: one for each dataset, and in it one for each feature set."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.records import Dataset
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import read_json, write_json
from ovpipe.pipeline.storage.index import read_index
from ovpipe.pipeline.storage.labels import read_header, save_dataset
from ovpipe.pipeline.storage.shards import reporting_damage

DEFAULT_STORE = Path("store")
FORMAT = 1
MARKER = "ovpipe-store.json"
FEATURE_SET_FILE = "feature_set.json"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shelf:
    """The folder that holds one dataset's features of one kind."""

    folder: Path
    feature_set: FeatureSet

    @property
    def dataset(self) -> str:
        return self.folder.parent.name

    def __str__(self) -> str:
        features = self.feature_set
        return f"dataset {self.dataset}, encoder {features.encoder}, fps {features.fps:g} ({features.name})"


def list_shelves(root: Path) -> list[Shelf]:
    if not (root / MARKER).is_file():
        raise InputError(f"There is no store in {root}. Make one with `ovpipe features`, or give --store.")
    with reporting_damage(root / MARKER):
        version = read_json(root / MARKER)["format"]
    if version != FORMAT:
        raise InputError(
            f"{root} has store format {version}, and this release reads {FORMAT}. Upgrade ovpipe."
        )
    shelves = []
    for path in sorted(root.glob(f"*/*/{FEATURE_SET_FILE}")):
        with reporting_damage(path):
            shelves.append(Shelf(path.parent, FeatureSet.from_json(read_json(path))))
    return shelves


def make_shelf(root: Path, dataset: Dataset, feature_set: FeatureSet, versions: Mapping[str, str]) -> Shelf:
    """Find or create the shelf, and save the dataset's labels beside it. `versions` are the files', by id."""
    if not (root / MARKER).exists():
        strangers = root.exists() and (root.is_file() or {*root.glob("[!.]*")} - {root / "lost+found"})
        if strangers and not (root / MARKER).exists():  # A run that started with this one may have made it.
            raise InputError(f"{root} is not a store and is not empty. Give --store a new or empty folder.")
        write_json(root / MARKER, {"format": FORMAT})
    name = _free_name(root, dataset, versions)
    if name != dataset.name:
        logger.info("%s is stored as the dataset %r.", dataset.origin or dataset.name, name)
    save_dataset(root / name, dataset)
    shelf = Shelf(root / name / feature_set.name, feature_set)
    write_json(shelf.folder / FEATURE_SET_FILE, feature_set.to_json())
    return shelf


def _free_name(root: Path, dataset: Dataset, versions: Mapping[str, str]) -> str:
    """Two folders that are both called `videos` must not replace each other's features."""
    shelves = list_shelves(root)
    headers = {shelf.dataset: read_header(shelf.folder.parent) for shelf in shelves}
    for name, header in headers.items():
        if (header["name"], header.get("origin")) == (dataset.name, dataset.origin):
            return name
    for shelf in shelves:
        origin = headers[shelf.dataset].get("origin")
        if origin and dataset.origin and not Path(origin).exists():
            stored = read_index(shelf.folder).entries
            unchanged = [
                stored[video].version == versions[video] for video in stored.keys() & versions.keys()
            ]
            if unchanged and all(unchanged):  # The same files, moved.
                return shelf.dataset
    base = dataset.name.lstrip(".") or "videos"
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    taken = {name.casefold() for name in headers}
    return next(name for name in names if name.casefold() not in taken)
