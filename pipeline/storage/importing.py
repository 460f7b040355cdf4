"""`ovpipe import`: store features that were computed elsewhere."""

import logging
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Dataset, Video, load_dataset, plain_id
from ovpipe.pipeline.storage.feature_files import SUFFIXES, read_feature_file
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import file_version
from ovpipe.pipeline.storage.index import read_index
from ovpipe.pipeline.storage.layout import DEFAULT_STORE, make_shelf
from ovpipe.pipeline.storage.shards import Origin, Rows
from ovpipe.pipeline.storage.space import require_space
from ovpipe.pipeline.storage.writing import Writer

SAMPLED_FILES = 9

logger = logging.getLogger(__name__)


@dataclass
class Import:
    imported: int = 0
    already_stored: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by id."""


def import_features(
    folder: Path | str,
    *,
    encoder: str,
    fps: float,
    offset: float = 0.0,
    key: str | None = None,
    dataset: str | Path | None = None,
    annotations: Path | None = None,
    store: Path | str = DEFAULT_STORE,
) -> Import:
    """Row k of each file is at `offset + k / fps` seconds. `dataset` supplies labels and splits."""
    folder = Path(folder).expanduser().resolve()
    if not math.isfinite(offset):
        raise InputError(f"The offset must be a number of seconds, not {offset}.")
    if annotations and not dataset:
        raise InputError("--annotations needs --dataset, to say whose they are.")
    labels = load_dataset(dataset, annotations=annotations, need_videos=False) if dataset else None
    files = _find_files(folder, labels)
    row_shape, usual_rows = _survey(list(files.values()), key)
    settings = {"offset": float(offset), "key": key}
    feature_set = FeatureSet(
        encoder=encoder, weights=encoder, fps=fps, row_shape=row_shape, settings=settings
    )
    labels = labels or Dataset(folder.name, tuple(map(Video, files)), origin=str(folder))
    versions = {video: file_version(str(path)) or "" for video, path in files.items()}
    shelf = make_shelf(
        Path(store).expanduser(), replace(labels, encoder=encoder, fps=fps), feature_set, versions
    )
    stored = {video: entry.version for video, entry in read_index(shelf.folder).complete().items()}
    work = [Origin(video, versions[video], str(path)) for video, path in files.items()]
    work = [origin for origin in work if stored.get(origin.id) != origin.version]
    outcome = Import(already_stored=len(files) - len(work))
    if work:
        require_space(shelf, rows=usual_rows * len(work), videos=len(work))
    with Writer(shelf) as writer:
        for origin in work:
            try:
                features, times = read_feature_file(Path(origin.path), key)
                if features.shape[1:] != row_shape:
                    raise InputError(
                        f"wrong shape: its rows are {features.shape[1:]}, and most are {row_shape}"
                    )
            except InputError as error:
                logger.warning("%s failed. %s", origin.path, error)
                outcome.failures[origin.id] = str(error)
                writer.fail(origin, str(error))
                continue
            times = offset + np.arange(len(features)) / fps if times is None else times
            writer.add(Rows(origin, 0, True, features, times))
            outcome.imported += 1
    return outcome


def _find_files(folder: Path, labels: Dataset | None) -> dict[str, Path]:
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise InputError(f"There are no {', '.join(SUFFIXES)} files in {folder}.")
    known = {video.id for video in labels.videos} if labels else set()
    files: dict[str, Path] = {}
    for path in paths:
        relative = path.relative_to(folder).with_suffix("").as_posix()
        video = next((name for name in (relative, path.stem, plain_id(path.stem)) if name in known), relative)
        if files.setdefault(video, path) != path:
            raise InputError(
                f"{files[video]} and {path} are both the video {video!r}. Move one out of the folder."
            )
    if labels and not known & files.keys():
        raise InputError(
            f"No file in {folder} is named after a video of {labels.name}, such as {min(known)}."
        )
    return files


def _survey(paths: list[Path], key: str | None) -> tuple[tuple[int, ...], int]:
    """The usual shape of a row, and the mean number of rows, from a few files."""
    shapes = []
    for path in paths[:: math.ceil(len(paths) / SAMPLED_FILES)]:
        with suppress(InputError):
            shapes.append(read_feature_file(path, key)[0].shape)
    if not shapes:
        try:
            read_feature_file(paths[0], key)
        except InputError as error:
            raise InputError(f"{paths[0]}: {error}") from error
    row_shapes = Counter(shape[1:] for shape in shapes)
    row_shape, files = row_shapes.most_common(1)[0]
    if 2 * files <= len(shapes) and len({shape[0] for shape in shapes}) == 1:
        raise InputError(f"The arrays seem to have time last, as in {shapes[0]}. Save them with time first.")
    return row_shape, sum(shape[0] for shape in shapes) // len(shapes)
