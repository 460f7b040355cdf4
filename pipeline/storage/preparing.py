"""Find a dataset's place in the store, and bring its records there up to date."""

import logging
import math
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ovpipe.pipeline.datasets import Dataset, join_with_stored
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import exclusively, spare_of, write_json
from ovpipe.pipeline.storage.fingerprints import fingerprint_files
from ovpipe.pipeline.storage.labels import HEADER_FILE, LOST_ORIGIN, read_dataset, save_dataset
from ovpipe.pipeline.storage.layout import (
    FEATURE_SET_FILE,
    MARKER,
    FeatureFolder,
    list_feature_folders,
    open_for_writing,
)
from ovpipe.pipeline.storage.pieces import Origin
from ovpipe.pipeline.storage.stamps import same_stamp

COMPARED_FILES = 15

logger = logging.getLogger(__name__)


def prepare_folder(
    root: Path, dataset: Dataset, feature_set: FeatureSet, files: Sequence[Origin] = ()
) -> tuple[FeatureFolder, Dataset]:
    """The folder to write to, and the dataset joined with what the store knew of it.

    `files` are those of the dataset, by which one that has moved is known.
    """
    open_for_writing(root)
    with exclusively(root, wait=True):
        home = root / _choose_name(root, dataset, files)
        stored = read_dataset(home) if (home / HEADER_FILE).exists() else None
        joined = join_with_stored(dataset, stored) if stored else dataset
        if joined != stored or not spare_of(home / HEADER_FILE).exists():
            save_dataset(home, joined)
        folder = FeatureFolder(home / feature_set.name, feature_set)
        write_json(folder.path / FEATURE_SET_FILE, feature_set.to_json(), spare=True)
    if home.name != dataset.name:
        logger.info("%s is stored as the dataset %r.", dataset.origin or dataset.name, home.name)
    return folder, joined


def list_datasets(root: Path) -> list[Dataset]:
    """Without their videos, once for each encoder and rate that they are stored with."""
    return [
        replace(folder.read_header(), encoder=folder.feature_set.encoder, fps=folder.feature_set.fps)
        for folder in (list_feature_folders(root) if (root / MARKER).is_file() else ())
    ]


def forget_videos(folder: FeatureFolder, ids: Collection[str]) -> None:
    with exclusively(folder.root, wait=True):
        stored = read_dataset(folder.path.parent)
        kept = tuple(video for video in stored.videos if video.id not in ids)
        save_dataset(folder.path.parent, replace(stored, videos=kept))


def _choose_name(root: Path, dataset: Dataset, files: Sequence[Origin]) -> str:
    """Two folders that are both called `videos` must not replace each other's features."""
    folders = list_feature_folders(root)
    headers = {folder.dataset: folder.read_header() for folder in folders}
    for name, header in headers.items():
        # A built-in dataset has only its name to be known by.
        origin = None if header.origin == LOST_ORIGIN else header.origin
        if (header.name, origin) == (dataset.name, dataset.origin):
            return name
    for folder in folders if dataset.origin else ():
        if (origin := headers[folder.dataset].origin) is not None and not os.path.lexists(origin):
            stored = read_dataset(folder.path.parent)
            if _same_ids(stored, dataset) and _same_labels(stored, dataset) and _same_files(folder, files):
                return folder.dataset  # It has moved.
    base = dataset.name.replace("/", "-").lstrip(".") or "videos"
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    taken = {name.casefold() for name in headers}
    return next(name for name in names if name.casefold() not in taken)


def _same_ids(stored: Dataset, dataset: Dataset) -> bool:
    """Most of the stored videos are the dataset's. Under another name, they must be most of it too."""
    shared = {video.id for video in stored.videos} & {video.id for video in dataset.videos}
    return 2 * len(shared) > max(
        len(stored.videos), 0 if stored.name == dataset.name else len(dataset.videos)
    )


def _same_files(folder: FeatureFolder, files: Sequence[Origin]) -> bool:
    """Most of a sample have the content that was stored under their ids."""
    stored = folder.read_complete()
    both = [file for file in files if file.id in stored]
    sample = both[:: max(1, math.ceil(len(both) / COMPARED_FILES))]
    changed = [file for file in sample if not same_stamp(stored[file.id].version, file.version)]
    taken = fingerprint_files((file.path, file.version) for file in changed)
    different = sum(taken.get((file.path, file.version)) != stored[file.id].fingerprint for file in changed)
    return 2 * different < len(sample)


def _same_labels(stored: Dataset, dataset: Dataset) -> bool:
    """Most stored videos have the labels that the dataset gives them, or one of the two has no labels."""
    labels = {video.id: video.annotations for video in dataset.videos if video.annotations}
    same = [labels.get(video.id) == video.annotations for video in stored.videos if video.annotations]
    return not labels or not same or 2 * sum(same) > len(same)
