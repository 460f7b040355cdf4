"""Keeping a stored dataset up with its labels and its folder, while its videos keep their ids."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ovpipe.pipeline.datasets.folders import ANNOTATION_SUFFIXES, list_folder, suffix_of
from ovpipe.pipeline.datasets.labels import has_changed, label_videos, needs_files, read_source
from ovpipe.pipeline.datasets.manifest import own_manifest
from ovpipe.pipeline.datasets.merging import added_to, moved_along, with_the_rest
from ovpipe.pipeline.datasets.names import folded_stem
from ovpipe.pipeline.datasets.records import OWN_PROTOCOL, Dataset, LabelSource, Video
from ovpipe.pipeline.garbage import without_collecting

logger = logging.getLogger(__name__)


def reread_labels(stored: Dataset) -> Dataset:
    """With the labels that its files hold now. It is `stored` itself if they are the same, or are gone."""
    if stored.labels is None:
        return _from_origin(stored)
    if not Path(stored.labels.path).exists():
        fresh = None
    elif has_changed(stored.labels, list_folder):
        fresh = _relabel(stored, stored.labels, stored.videos)
    else:
        return stored
    if fresh is None:
        logger.info(
            "The labels of %s are no longer in %s. Using the stored ones. "
            "If they have moved, name their new place to `ovpipe features`.",
            *(stored.name, stored.labels.path),
        )
    return _noting_changes(stored, fresh or stored)


@without_collecting()
def join_with_stored(loaded: Dataset, stored: Dataset) -> Dataset:
    """What a run has found, and what the store knew: files keep their ids, and deleted ones their labels."""
    known, new, old = moved_along(stored, loaded), loaded.labels, stored.labels
    if new and old and not any(video.path for video in loaded.videos) and any(video.path for video in known):
        new = replace(new, videos=old.videos)  # The names still count from where the files were.
    if new is None:
        if _has_labels(loaded.videos) or not _has_labels(known):  # An export's labels, or none at all.
            return with_the_rest(loaded, loaded.videos, known)
        if old is None:
            return added_to(known, loaded)
        source = replace(old, videos=loaded.origin) if old.whole_folder and loaded.origin else old
        loaded = replace(loaded, protocol=stored.protocol)
    elif old and old.path == new.path:
        source = _read_as_before(new, old)
    elif new.some_files and _has_labels(known):
        return _with_a_few_more(loaded, new, stored, known)
    else:
        source = new
    same_files = bool(old and old.checksums == source.checksums)
    as_loaded = source == loaded.labels and not (source.some_files or source.exempt)
    if as_loaded and _is_settled(loaded, known, same_files):
        return _noting_changes(stored, with_the_rest(loaded, loaded.videos, known))
    if Path(source.path).exists() and (joined := _relabel(loaded, source, known, loaded.videos)):
        return _noting_changes(stored, joined)
    return added_to(known, replace(loaded, labels=source))


def _read_as_before(new: LabelSource, old: LabelSource) -> LabelSource:
    """A run that leaves out --time-unit must not turn the same file's frames into seconds."""
    if old.time_unit and not new.time_unit and old.checksums == new.checksums:
        logger.info(
            "The times in %s are still read as %s, unless you give --time-unit.", new.path, old.time_unit
        )
        new = replace(new, time_unit=old.time_unit, frame_rate=new.frame_rate or old.frame_rate)
    return replace(new, exempt=old.exempt)


def _is_settled(loaded: Dataset, known: Sequence[Video], same_files: bool) -> bool:
    """Whether no name in the labels could mean a stored file that is gone. That saves reading them again."""
    by_id, dropped = {video.id: video for video in loaded.videos}, set()
    for before in known:
        if (now := by_id.get(before.id)) is None:
            if before.path and (before.is_labelled or not same_files):
                dropped.add(folded_stem(before.path))
        elif before.path not in (None, now.path) and (now.path or before.native_rate != now.native_rate):
            return False
    if not dropped:
        return True
    # Under a folder's ids, that of a missing video need not resemble the id that its file had.
    if loaded.labels and loaded.labels.whole_folder:
        ids = {video.id for video in known}
        if any(video.path is None and video.id not in ids for video in loaded.videos):
            return False
    return dropped.isdisjoint(folded_stem(v.path or v.id) for v in loaded.videos if v.is_labelled)


def _with_a_few_more(loaded: Dataset, new: LabelSource, stored: Dataset, known: Sequence[Video]) -> Dataset:
    """Some files of a folder come with a file of labels other than the stored one. No video loses its own."""
    if stored.labels and Path(stored.labels.path).exists():
        logger.info("Later edits to labels are followed only in %s.", stored.labels.path)
        joined, source = added_to(known, loaded), stored.labels
        paths = {video.path for video in loaded.videos if video.is_labelled}
        exempt = {video.id for video in joined.videos if video.path in paths}.union(source.exempt)
    else:  # The first file is gone, or format 1 did not record it.
        joined, source = _relabel(loaded, new, known, loaded.videos) or loaded, new
        named = {video.id for video in joined.videos if video.is_labelled}
        others = [video for video in known if video.is_labelled and video.id not in named]
        joined, exempt = added_to(others, joined), {video.id for video in others}
    source = replace(source, exempt=tuple(sorted(exempt)))
    return replace(joined, labels=source, protocol=stored.protocol, encoder=stored.encoder, fps=stored.fps)


def _from_origin(stored: Dataset) -> Dataset:
    """Format 1 says where its labels were only if the dataset was named after their file."""
    origin = Path(stored.origin or "")
    if not origin.is_file() or not _has_labels(stored.videos):
        return stored
    if suffix_of(origin.name) in ANNOTATION_SUFFIXES:
        return _relabel(stored, LabelSource(str(origin), str(origin.parent)), stored.videos) or stored
    manifest = own_manifest(origin)
    if not (manifest.annotations or manifest.reader) or not Path(manifest.label_source().path).exists():
        return stored
    stored = replace(stored, protocol=manifest.choose_protocol(OWN_PROTOCOL))
    return _relabel(stored, manifest.label_source(), stored.videos) or stored


@without_collecting()
def _relabel(
    dataset: Dataset, source: LabelSource, known: Sequence[Video], found: Sequence[Video] = ()
) -> Dataset | None:
    """The stored videos, those just found, and others that the labels name. None without labels."""
    list_once = cache(partial(list_folder, with_frames=bool(source.frame_rate)))
    if (read := read_source(source, list_once)) is None:
        return None
    reading, source = read
    paths = {video.path for video in (*known, *found) if video.path}
    listing = list_once(Path(source.videos)) if paths or needs_files(reading.entries, source) else None
    videos = label_videos(reading.entries, source, listing, (*known, *found))
    if source.whole_folder:  # Files that have only appeared wait for a run that asks for them.
        videos = [video for video in videos if video.path in paths or video.is_labelled]
    listed = {name for video in videos for name in (video.id, video.path) if name}
    videos += [
        video for video in found if not video.is_labelled and listed.isdisjoint((video.id, video.path))
    ]
    dataset = with_the_rest(replace(dataset, labels=source), videos, known)
    exempt = set(source.exempt)
    return added_to([video for video in known if video.id in exempt], dataset) if exempt else dataset


def _has_labels(videos: Sequence[Video]) -> bool:
    return any(video.is_labelled for video in videos)


def _noting_changes(before: Dataset, after: Dataset) -> Dataset:
    if before.labels and after.labels and before.labels != after.labels:
        now = {video.id: (video.split, video.annotations) for video in after.videos}
        if changed := [v.id for v in before.videos if now.get(v.id, (None, ())) != (v.split, v.annotations)]:
            logger.info(
                "Using the labels that are in %s now. Stored videos whose labels differ: %d, such as %s.",
                *(after.labels.path, len(changed), changed[0]),
            )
    return after
