"""The store's folders: one for each dataset, and in it one for each feature set."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Dataset, reread_labels
from ovpipe.pipeline.storage.damage import FORMAT, DamagedStoreError, check_format, reporting_damage
from ovpipe.pipeline.storage.entries import Entry
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import (
    exclusively,
    files_under,
    locate,
    read_json,
    spare_of,
    write_atomically,
    write_json,
)
from ovpipe.pipeline.storage.index import read_index
from ovpipe.pipeline.storage.labels import HEADER_FILE, read_dataset, read_header, save_dataset
from ovpipe.pipeline.storage.shards import list_shards

DEFAULT_STORE = Path("store")
MARKER = "ovpipe-store.json"
FEATURE_SET_FILE = "feature_set.json"
FEATURE_FOLDERS = f"*fps-{'[0-9a-f]' * 12}"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FeatureFolder:
    """The folder that holds one dataset's features of one kind."""

    path: Path
    feature_set: FeatureSet

    @property
    def root(self) -> Path:
        return self.path.parent.parent

    @property
    def dataset(self) -> str:
        return self.path.parent.name

    @property
    def origin(self) -> str | None:
        return self.read_header().origin

    def read_header(self) -> Dataset:
        return read_header(self.path.parent / HEADER_FILE)

    def read_dataset(self) -> Dataset:
        """With the labels as they were last stored."""
        return replace(read_dataset(self.path.parent), name=self.dataset)

    def follow_labels(self) -> Dataset:
        """With the labels that their file holds now. They are stored, so that they outlive that file."""
        stored = read_dataset(self.path.parent)
        current = reread_labels(stored)
        if not current.labels and read_format(self.root) == 1 and any(v.is_labelled for v in current.videos):
            logger.info(
                "The labels of %s are used as they were stored. To follow edits to their file, "
                "run `ovpipe features` or `ovpipe import` on it once more.",
                self.dataset,
            )
        # Reading leaves a store of format 1 as it is, and works on a disk that cannot be written.
        if current is not stored and read_format(self.root) == FORMAT:
            with suppress(OSError), exclusively(self.root, wait=True):
                if read_dataset(self.path.parent) == stored:
                    save_dataset(self.path.parent, current)
        return replace(current, name=self.dataset)

    def read_complete(self) -> dict[str, Entry]:
        return read_index(self.path).complete

    def bytes_on_disk(self) -> int:
        return sum(file.st_size for file in files_under(self.path))

    def __str__(self) -> str:
        return f"dataset {self.dataset}, {self.feature_set}"


def read_format(root: Path) -> int:
    if not (root / MARKER).is_file():
        if feature_paths(root):
            raise DamagedStoreError.at(root, f"it has lost its {MARKER}")
        raise InputError(f"There is no store in {root}. Make one with `ovpipe features`, or give --store.")
    with reporting_damage(root / MARKER):
        return check_format(root, read_json(root / MARKER)["format"])


def check_optional_store(store: Path | str | None) -> None:
    """With a mistyped name, everything would be encoded again. Only the default store need not exist."""
    if store is not None and str(store) != str(DEFAULT_STORE) and not locate(store).exists():
        raise InputError(f"There is no store {store}. Give one that `ovpipe features` made, or none.")


def open_for_writing(root: Path) -> None:
    """Make the store, or raise its format, so that no earlier release misreads what is written next."""
    strangers = root.exists() and (root.is_file() or {*root.glob("[!.]*")} - {root / "lost+found"})
    if (root / MARKER).exists() or feature_paths(root):  # Looked at last: another run may be making it too.
        if read_format(root) == 1:
            _add_spares(root)
    elif strangers:
        raise InputError(f"{root} is not a store and is not empty. Give --store a new or empty folder.")
    write_json(root / MARKER, {"format": FORMAT})


def _add_spares(root: Path) -> None:
    for shard in (shard for path in feature_paths(root) for shard in list_shards(path)):
        with suppress(FileNotFoundError):  # Another run has merged it.
            write_atomically(spare_of(shard.index), shard.index.read_bytes())


def list_feature_folders(root: Path) -> list[FeatureFolder]:
    read_format(root)
    return [read_feature_folder(path) for path in feature_paths(root) if (path / FEATURE_SET_FILE).exists()]


def read_feature_folder(path: Path) -> FeatureFolder:
    with reporting_damage(path / FEATURE_SET_FILE):
        return FeatureFolder(path, FeatureSet.from_json(read_json(path / FEATURE_SET_FILE)))


def feature_paths(root: Path) -> list[Path]:
    """Level by level, because a deeper pattern lists every object of a bucket."""
    return [
        path
        for folder in dataset_folders(root)
        for path in sorted(folder.glob(FEATURE_FOLDERS))
        if path.is_dir()
    ]


def dataset_folders(root: Path) -> list[Path]:
    return [path for path in sorted(root.glob("[!.]*")) if path.name != "lost+found" and path.is_dir()]
