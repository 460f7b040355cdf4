"""From a manifest to a Dataset: read the labels, list the videos, and join the two."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.annotations import read_entries, search_listing
from ovpipe.pipeline.datasets.entries import Entry
from ovpipe.pipeline.datasets.files import Listing, ids_for, list_folder
from ovpipe.pipeline.datasets.locating import locate
from ovpipe.pipeline.datasets.manifest import Manifest, built_in_manifest
from ovpipe.pipeline.datasets.readers.ovr import is_consistent
from ovpipe.pipeline.datasets.records import Dataset, Video
from ovpipe.pipeline.datasets.splits import draw_splits

log = logging.getLogger(__name__)

DEFAULTS_FOR_COUNTS = "countix"


def load_annotated(manifest: Manifest, *, need_videos: bool = True) -> Dataset:
    """The videos that the annotations name, on disk or not."""
    list_once = cache(list_folder)  # Labels and videos often share a folder.
    entries = _read_labels(manifest, list_once)
    if not need_videos:
        return _dataset(manifest, [entry.to_video() for entry in entries])
    listing = list_once(manifest.videos)
    videos = locate(entries, listing, uncut=manifest.uncut)
    if not any(video.path for video in videos):
        raise InputError(_no_videos(manifest, listing, entries[0]))
    return _dataset(manifest, videos)


def load_folder(manifest: Manifest, only: Collection[str] | None = None) -> Dataset:
    """A folder's videos, or `only` those with these names, with labels if the manifest has any."""
    listing = list_folder(manifest.videos, recurse=only is None)
    if only is not None:
        listing = replace(listing, videos=sorted({*listing.videos, *only}))
    if not listing.videos:
        raise InputError(f"Found no videos in {manifest.videos}. Name a folder that holds video files.")
    ids = ids_for(listing.videos)
    videos = [Video(id, listing.absolute(relative)) for relative, id in ids.items()]
    if manifest.annotations is not None:
        entries = _read_labels(manifest, list_folder)
        labelled = locate(entries, listing)
        if not any(video.path for video in labelled):
            raise InputError(_no_videos(manifest, listing, entries[0]))
        videos = _with_labels(videos, labelled)
    if only is not None:
        paths = {listing.absolute(name) for name in only}
        videos = [video for video in videos if video.path in paths]
    return _dataset(manifest, videos)


def _with_labels(files: Sequence[Video], labelled: Sequence[Video]) -> list[Video]:
    """Whole files keep the folder's ids, so that adding labels does not redo their features."""
    id_of_path = {file.path: file.id for file in files}
    windowed = {video.path for video in labelled if video.window}
    videos = {file.id: file for file in files if file.path not in windowed}
    for video in labelled:
        id = video.id if video.window else id_of_path.get(video.path, video.id)
        earlier = videos.get(id)
        if earlier is None:
            videos[id] = video
        elif earlier.path == video.path:
            videos[id] = replace(video, id=id, annotations=earlier.annotations + video.annotations)
        else:
            log.warning("Ignoring the labels of a missing %s: its id belongs to %s.", id, earlier.path)
    return list(videos.values())


def _read_labels(manifest: Manifest, list_once: Callable[[Path], Listing]) -> list[Entry]:
    place = manifest.annotations or manifest.videos
    if manifest.reader is None:
        entries = read_entries(place, check_times=True)
        _fill_splits(entries)
        return entries
    if place.exists() and not place.is_dir():
        return read_entries(place, manifest.reader)
    for folder in (place, manifest.videos):
        if entries := search_listing(list_once(folder), manifest.reader):
            return entries
    raise InputError(_no_annotations(manifest, place, list_once(manifest.videos)))


def _fill_splits(entries: Sequence[Entry]) -> None:
    open_entries = [entry for entry in entries if entry.split is None and (entry.file or entry.annotations)]
    if any(entry.split == "test" for entry in entries):
        splits = {entry.id: "train" for entry in open_entries}  # The user has chosen the test videos.
    else:
        splits = draw_splits(entry.id for entry in open_entries)
    for entry in open_entries:
        entry.split = splits[entry.id]


def _dataset(manifest: Manifest, videos: Sequence[Video]) -> Dataset:
    if manifest.consistent and not (videos := [video for video in videos if is_consistent(video)]):
        raise InputError(f"No video of {manifest.name} has two raters who agree. Remove consistent = true.")
    encoder, fps = manifest.encoder, manifest.fps
    if encoder is None and any(label.count is not None for video in videos for label in video.annotations):
        counting = built_in_manifest(DEFAULTS_FOR_COUNTS)  # The usual rate would miss quick repetitions.
        encoder, fps = counting.encoder, fps or counting.fps
    dataset = Dataset(manifest.name, tuple(videos), manifest.origin, fps=fps)
    return replace(dataset, encoder=encoder) if encoder else dataset


def _no_annotations(manifest: Manifest, place: Path, listing: Listing) -> str:
    lines = [f"Found no {manifest.reader} annotations in {place}."]
    lines += _how_to_get("annotations", manifest.get_annotations, place)
    if listing.videos:
        lines.append(f"For features with no labels, give the folder {manifest.videos} as the dataset.")
    else:
        lines += _how_to_get("videos", manifest.get_videos, manifest.videos)
    return "\n".join(lines)


def _no_videos(manifest: Manifest, listing: Listing, example: Entry) -> str:
    wanted = example.file or example.source or example.id
    lines = [f"Found none of the labelled videos, such as {wanted}, in {manifest.videos}."]
    if listing.videos:
        lines.append(f"It holds other videos, such as {listing.videos[0]}.")
    return "\n".join(lines + _how_to_get("videos", manifest.get_videos, manifest.videos))


def _how_to_get(what: str, source: str | None, place: Path) -> list[str]:
    get = [f"Get the {what} from {source}."] if source else []
    return [*get, f"Put them anywhere under {place}, or say where they are with --{what}."]
