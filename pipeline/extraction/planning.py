"""Compare a dataset with the store, to find what is left to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ovpipe.pipeline.datasets import Dataset, Video
from ovpipe.pipeline.extraction.jobs import Job, Target
from ovpipe.pipeline.extraction.remembering import Excerpt, Memory
from ovpipe.pipeline.garbage import without_collecting
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.index import read_index
from ovpipe.pipeline.storage.layout import FeatureFolder
from ovpipe.pipeline.storage.pieces import Origin
from ovpipe.pipeline.storage.preparing import prepare_folder
from ovpipe.pipeline.storage.reconciling import reconcile
from ovpipe.pipeline.storage.stamps import UNREADABLE, stamp
from ovpipe.pipeline.storage.writing import Writer

MOST_CACHE_LOOKUPS = 10_000  # They take a second, and a cache holds little of a larger dataset.


class Work(NamedTuple):
    folder: FeatureFolder
    origin: Origin
    job: Job


@dataclass
class Plan:
    folder: FeatureFolder
    videos: Sequence[Video]
    """All that the store knows of the dataset, with their labels."""
    work: dict[Origin, Job] = field(default_factory=dict)
    stored: int = 0
    missing: list[Video] = field(default_factory=list)
    """Neither on disk nor in the store."""
    cached: list[Video] = field(default_factory=list)
    """Stored just now, from the user's cache."""


@without_collecting()
def make_plan(store: Path, dataset: Dataset, feature_set: FeatureSet) -> Plan:
    found = [
        Origin(video.id, version, video.path)
        for video in dataset.videos
        if video.path and (version := stamp(video.path, video.window, video.frame_rate))
    ]
    folder, joined = prepare_folder(store, dataset, feature_set, found)
    videos = _as_stored(dataset, joined)
    if joined is not dataset:
        found = [Origin(videos[file.id].id, file.version, file.path) for file in found if file.id in videos]
        videos = {video.id: video for video in videos.values()}
    index = read_index(folder.path)
    # Features outlive their file, since people delete extracted videos, and mounts come and go.
    files = [file for file in found if file.version != UNREADABLE or file.id not in index.complete]
    labelled = {video.id for video in joined.videos if video.is_labelled}
    plan = Plan(folder, joined.videos)
    for file in reconcile(folder, index, files, labelled):
        origin, gaps = index.remaining(file)
        plan.work[origin] = Job(videos[file.id], file.path, gaps)
    absent = videos.keys() - {file.id for file in files}
    plan.missing = [video for id, video in videos.items() if id in absent and id not in index.complete]
    plan.stored = len(dataset.videos) - len(plan.work) - len(plan.missing)
    return plan


def take_from_cache(plan: Plan, target: Target) -> None:
    """Store the rows that `detect`, `count` or an Extractor has made already, and strike off their work."""
    if len(plan.work) > MOST_CACHE_LOOKUPS:
        return
    memory = Memory(target, store=None, cache=True)
    with Writer(plan.folder) as writer:
        for origin, job in list(plan.work.items()):
            recalled, wanted = memory.recall(Excerpt(job.path, job.video.window, job.video.frame_rate), {})
            rows = recalled.known.cut(wanted, target.feature_set.fps)
            # A run names the damage that it finds, so a damaged video is decoded again.
            if len(rows.times) and not rows.damaged and not recalled.known.gaps([wanted]):
                writer.write(origin, rows)
                plan.cached.append(plan.work.pop(origin).video)


def still_to_do(work: Sequence[Work]) -> list[Work]:
    """What remains of some work, now that others may have done a part."""
    indexes = {folder: read_index(folder.path) for folder in {each.folder for each in work}}
    return [
        each._replace(job=replace(each.job, gaps=gaps))
        for each in work
        if (gaps := indexes[each.folder].remaining(each.origin)[1])
    ]


def _as_stored(loaded: Dataset, joined: Dataset) -> dict[str, Video]:
    """The store's record of each loaded video, by its loaded id. A file that it knows keeps its stored id."""
    by_id = {video.id: video for video in joined.videos}
    if joined is loaded:
        return by_id
    by_place = {(video.path, video.window): video for video in joined.videos}
    videos = {}
    for video in loaded.videos:
        stored = by_id.get(video.id)
        if video.path and not (stored and (stored.path, stored.window) == (video.path, video.window)):
            stored = by_place.get((video.path, video.window), video)
        if stored:  # Else its file is gone, and the store has it under the id that the file gave it.
            videos[video.id] = stored
    return videos
