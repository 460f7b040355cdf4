"""From what a user types (a name, a folder, a video, a CSV or a manifest) to a Dataset."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.files import ANNOTATION_SUFFIXES, suffix_of
from ovpipe.pipeline.datasets.loading import load_annotated, load_folder
from ovpipe.pipeline.datasets.manifest import Manifest, built_in_manifest, built_in_names, own_manifest
from ovpipe.pipeline.datasets.records import Dataset
from ovpipe.pipeline.garbage import without_collecting

SPREADSHEET_SUFFIXES = frozenset({"xlsx", "xls", "ods", "numbers"})


@without_collecting()
def load_datasets(
    sources: Sequence[str | Path], *, videos: Path | None = None, annotations: Path | None = None
) -> list[Dataset]:
    """A Dataset for each source, in order. Video files that share a folder make one Dataset."""
    if not sources:
        raise InputError(f"Name a folder, a video, a CSV or one of: {', '.join(built_in_names())}.")
    chosen: dict[str | Path, set[str] | None] = {}  # For a folder, the files named in it. None is all.
    for source in map(_identify, sources):
        if isinstance(source, Path) and _is_video(source):
            if (names := chosen.setdefault(source.parent, set())) is not None:
                names.add(source.name)
        else:
            chosen[source] = None
    return [_load(source, only, videos, annotations, need_videos=True) for source, only in chosen.items()]


def load_dataset(
    source: str | Path,
    *,
    videos: Path | None = None,
    annotations: Path | None = None,
    need_videos: bool = True,
) -> Dataset:
    """One source. Without `need_videos`, labels are enough, and no file is looked for to go with them."""
    found = _identify(source)
    if isinstance(found, Path) and _is_video(found):
        return _load(found.parent, {found.name}, videos, annotations, need_videos=need_videos)
    return _load(found, None, videos, annotations, need_videos=need_videos)


def _identify(source: str | Path) -> str | Path:
    """A built-in name, or an absolute path. For a folder with a dataset's name, users write ./thumos."""
    name = str(source).lower()
    if name in built_in_names() and (isinstance(source, str) or not source.exists()):
        return name
    if not os.path.lexists(source):
        raise InputError(
            f"{str(source)!r} is not a file, a folder or a built-in dataset ({', '.join(built_in_names())}). "
            "Put quotes around any name or query that has spaces."
        )
    path = Path(source)
    if suffix_of(path.name) in SPREADSHEET_SUFFIXES:
        raise InputError(f'{path} is a spreadsheet. Save it as "CSV UTF-8" and name that file.')
    # A linked file keeps its own name and folder, as it does when the folder is listed.
    return path.resolve() if path.is_dir() else path.absolute().parent.resolve() / path.name


def _is_video(path: Path) -> bool:
    """Any other file that the user names is tried as a video, whatever its suffix."""
    return suffix_of(path.name) not in {"toml", *ANNOTATION_SUFFIXES} and not path.is_dir()


def _load(
    source: str | Path,
    only: set[str] | None,
    videos: Path | None,
    annotations: Path | None,
    *,
    need_videos: bool,
) -> Dataset:
    if videos is not None and not Path(videos).is_dir():
        raise InputError(f"--videos {videos} is not a folder.")
    if annotations is not None and not Path(annotations).exists():
        raise InputError(f"--annotations {annotations} does not exist.")
    manifest = _manifest_for(source, videos, annotations)
    manifest = replace(manifest, videos=Path(videos or manifest.videos))
    if annotations is not None:
        manifest = replace(manifest, annotations=Path(annotations))
    is_folder = isinstance(source, Path) and source.is_dir()
    if is_folder or not (manifest.annotations or manifest.reader):
        return load_folder(manifest, only)
    return load_annotated(manifest, need_videos=need_videos)


def _manifest_for(source: str | Path, videos: Path | None, annotations: Path | None) -> Manifest:
    if isinstance(source, str):
        return built_in_manifest(source)
    if source.is_dir():
        if videos is not None:
            raise InputError(f"The videos of {source} are in that folder. Leave out --videos.")
        return Manifest(source.name or "root", source, origin=str(source))
    if suffix_of(source.name) == "toml":
        return own_manifest(source)
    if annotations is not None:
        raise InputError(f"{source} holds the labels already. Leave out --annotations.")
    return Manifest(source.stem, source.parent, annotations=source, origin=str(source))
