"""From a manifest to its Dataset, or to a message that says what is missing and where to get it."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import Listing, is_frame_folder, list_folder
from ovpipe.pipeline.datasets.labels import label_videos, needs_files, read_source, videos_in
from ovpipe.pipeline.datasets.manifest import Manifest
from ovpipe.pipeline.datasets.readers.entry import Entry
from ovpipe.pipeline.datasets.records import OWN_PROTOCOL, Dataset, Video
from ovpipe.pipeline.garbage import without_collecting

logger = logging.getLogger(__name__)


@without_collecting()
def load_folder(manifest: Manifest, only: Collection[str] | None) -> Dataset:
    if manifest.time_unit:
        raise InputError("--time-unit is for labels, and none were given. Add --annotations.")
    folder = Path(manifest.videos)
    listing = _with_named(
        list_folder(folder, recurse=only is None, with_frames=bool(manifest.frame_rate)), only
    )
    advice = _frames_advice(listing)
    if not listing.videos:
        raise InputError(f"Found no videos in {folder}. {advice or 'Name a folder that holds video files.'}")
    if advice:
        logger.warning("%s", advice)
    videos = _named(videos_in(listing, manifest.frame_rate), listing, only)
    return Dataset(manifest.name, videos, protocol=manifest.choose_protocol(OWN_PROTOCOL))


@without_collecting()
def load_labelled(
    manifest: Manifest,
    *,
    need_videos: bool,
    may_be_gone: bool = False,
    whole_folder: bool = False,
    only: Collection[str] | None = None,
    as_truth: bool = False,
    draw: bool = True,
) -> Dataset:
    """The videos that the annotations name, on disk or not. `may_be_gone` excuses all being absent."""
    source = replace(manifest.label_source(), whole_folder=whole_folder, some_files=only is not None)
    list_once = cache(partial(list_folder, with_frames=bool(source.frame_rate)))  # They often share a folder.
    if (found := read_source(source, list_once, check_times=not as_truth)) is None:
        raise InputError(_no_annotations(manifest, list_once(Path(source.videos))))
    (reading, source), listing = found, None
    if need_videos or needs_files(reading.entries, source):
        listing = _with_named(list_once(Path(source.videos)), only)
    videos = label_videos(reading.entries, source, listing, draw=draw, must_time_all=not need_videos)
    if listing and need_videos and not any(entry.path for entry in reading.entries):
        if not may_be_gone or _frames_advice(listing):
            raise InputError(_no_videos(manifest, listing, reading.entries[0]))
        logger.warning(
            "None of the labelled videos is in %s, so only the labels are renewed.%s",
            *(manifest.videos, "" if whole_folder else " If they are elsewhere, give --videos."),
        )
    if not videos:
        raise InputError(f"No video of {manifest.name} has two raters who agree. Remove consistent = true.")
    return Dataset(
        manifest.name,
        _named(videos, listing, only) if listing else tuple(videos),
        protocol=manifest.choose_protocol(reading.protocol),
        labels=source,
    )


def _with_named(listing: Listing, only: Collection[str] | None) -> Listing:
    """What the user names is a video, whatever its suffix."""
    if only is None:
        return listing
    frames = [name for name in only if (listing.root / name).is_dir()]
    return replace(
        listing, videos=sorted({*listing.videos, *only}), frame_folders=[*listing.frame_folders, *frames]
    )


def _named(videos: Sequence[Video], listing: Listing, only: Collection[str] | None) -> tuple[Video, ...]:
    paths = {listing.prefix + name for name in only or ()}
    return tuple(videos if only is None else (video for video in videos if video.path in paths))


def _frames_advice(listing: Listing) -> str | None:
    folders = listing.frame_folders or (
        [listing.root.name] if not listing.videos and is_frame_folder(listing.root) else []
    )
    if listing.with_frames or not folders:
        return None
    return f"Folders of numbered pictures, such as {folders[0]}, are videos only if you give --frame-rate."


def _no_annotations(manifest: Manifest, listing: Listing) -> str:
    place = manifest.annotations or manifest.videos
    if manifest.reader is None:
        return f"Found no labels in a known form under {place}. For a CSV of your own, name the file."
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
    lines += filter(None, [_frames_advice(listing)])
    return "\n".join(lines + _how_to_get("videos", manifest.get_videos, manifest.videos))


def _how_to_get(what: str, source: str | None, place: str) -> list[str]:
    get = [f"Get the {what} from {source}."] if source else []
    return [*get, f"Put them anywhere under {place}, or say where they are to a command that has --{what}."]
