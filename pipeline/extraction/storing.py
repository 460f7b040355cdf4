"""Write what a run gives to the store. One process does this, or each worker of a cluster."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.decoding.events import Broken
from ovpipe.pipeline.extraction.engine import Run
from ovpipe.pipeline.extraction.jobs import Failure, Job, Target
from ovpipe.pipeline.extraction.meter import Meter
from ovpipe.pipeline.extraction.planning import Work
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.rows import Stretches, describe_damage, join_stretches
from ovpipe.pipeline.storage.writing import Writer

logger = logging.getLogger(__name__)


@dataclass
class Tally:
    """A video counts once, however many encoders it goes through."""

    meter: Meter
    failures: list[Failure] = field(default_factory=list)
    damaged: dict[Video, Stretches] = field(default_factory=dict)

    def add_failure(self, failure: Failure) -> None:
        failure.warn()
        self.failures.append(failure)

    def add_damage(self, video: Video, damaged: Stretches) -> None:
        logger.warning("%s %s", video.path, describe_damage(damaged))
        self.damaged[video] = damaged


def jobs_of(work: Sequence[Work], targets: Mapping[FeatureSet, Target]) -> list[tuple[Target, Job]]:
    by_folder = {folder: targets[folder.feature_set] for folder in {each.folder for each in work}}
    return [(by_folder[each.folder], each.job) for each in work]


def store_rows(run: Run, work: Sequence[Work]) -> Tally:
    """`work` is in the order of the run's jobs."""
    tally = Tally(run.meter)
    failed: set[tuple[str, str]] = set()
    damaged: dict[tuple[str, str], Stretches] = {}
    with ExitStack() as stack:
        writers = {folder: stack.enter_context(Writer(folder)) for folder in {each.folder for each in work}}
        for result in run.results():
            if result is None:
                for writer in writers.values():
                    writer.commit_if_due()
                continue
            folder, origin, job = work[result.key]
            video = job.identity
            if isinstance(result, Broken):
                writers[folder].fail(origin, result.cause)
                if video not in failed:
                    failed.add(video)
                    tally.add_failure(Failure(job.video, result.cause))
                continue
            rows = result.rows
            if len(rows.times) or result.last:
                writers[folder].write(origin, rows, first_row=result.first_row, last=result.last)
            if rows.damaged:
                damaged[video] = join_stretches(damaged.get(video, ()) + rows.damaged)
            if video in damaged and video not in failed and run.has_finished(job):
                tally.add_damage(job.video, damaged.pop(video))
    return tally
