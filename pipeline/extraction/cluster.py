"""Run on a Dask cluster. Workers write to the store themselves, and send back only a tally."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain

from distributed import Client, Future, KilledWorker, LocalCluster, get_worker, wait

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.extraction.engine import Engine
from ovpipe.pipeline.extraction.jobs import Failure, Machine, Target
from ovpipe.pipeline.extraction.meter import Display, Meter
from ovpipe.pipeline.extraction.planning import Work, still_to_do
from ovpipe.pipeline.extraction.sharing import Backlog, by_file
from ovpipe.pipeline.extraction.storing import Tally, jobs_of, store_rows
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.writing import Writer

CONNECT_SECONDS = 20
POLL_SECONDS = 1
NO_WORKER_SECONDS = 600  # Time for a batch system to replace the workers that it stopped.
SUSPECT_PARTS = 8
KILLED_WORKERS = "crashed: every worker that took it died"

Specs = Mapping[FeatureSet, EncoderSpec]

logger = logging.getLogger(__name__)


def run_on_cluster(work: Sequence[Work], specs: Specs, machine: Machine, meter: Meter) -> Tally:
    """Uses `machine.scheduler`, or else starts one worker for each of `machine.devices`."""
    tally = Tally(meter)
    with _connect(machine) as client, Display(meter) as display:
        dispatcher, began = _Dispatcher(client, specs, machine), time.monotonic()
        for share, done in dispatcher.results(work):
            for failure in done.failures:
                tally.add_failure(failure)
            for video, damaged in done.damaged.items():
                tally.add_damage(video, damaged)
            videos = len({each.job.identity for each in share})
            seconds = time.monotonic() - began
            meter.absorb(done.meter, videos=videos, seconds=seconds, workers=dispatcher.workers)
            display.update()
    return tally


class _Dispatcher:
    """Keeps one share with each worker, however many there are at the time."""

    def __init__(self, client: Client, specs: Specs, machine: Machine) -> None:
        self.workers = 1
        """How many there were when there last were any."""
        self._client, self._specs, self._machine = client, specs, machine
        self._running: dict[Future, list[Work]] = {}
        self._workers_last_seen: float | None = None

    def results(self, work: Sequence[Work]) -> Iterator[tuple[list[Work], Tally]]:
        """A share that keeps killing workers is cut up, until the file that does it stands alone."""
        backlog = Backlog(work)
        parts: deque[list[Work]] = deque()
        suspects: list[list[Work]] = []
        while backlog or parts or self._running:
            self._count_workers()
            while (parts or backlog) and len(self._running) < self.workers:
                self._submit(parts.popleft() if parts else backlog.take(self.workers))
            for share, done in self._finished():
                if done:
                    backlog.learn(share, done.meter.seconds)
                    yield share, done
                elif len(files := by_file(share)) == 1:
                    suspects.append(share)
                else:
                    firsts = range(min(SUSPECT_PARTS, len(files)))
                    parts.extend(list(chain(*files[first::SUSPECT_PARTS])) for first in firsts)
        # Dask also blames a share that was only waiting on a worker when it died, so each gets a trial alone.
        for suspect in suspects:
            self._submit(suspect)
            while self._running:
                self._count_workers()
                yield from ((share, done or _record_as_failed(share)) for share, done in self._finished())

    def _count_workers(self) -> None:
        """The first worker is awaited without limit, as it may be in a batch system's queue."""
        if present := len(self._client.nthreads()):
            self.workers, self._workers_last_seen = present, time.monotonic()
        elif self._workers_last_seen and time.monotonic() - self._workers_last_seen > NO_WORKER_SECONDS:
            raise InputError(
                f"All workers have left, and none has joined for {NO_WORKER_SECONDS:g} s. "
                "What they finished is stored. Start new ones, and the same command goes on from there."
            )

    def _submit(self, share: list[Work]) -> None:
        future = self._client.submit(_do_share, _Sealed(share, self._specs), self._machine, pure=False)
        self._running[future] = share

    def _finished(self) -> Iterator[tuple[list[Work], Tally | None]]:
        """Wait a moment, and give the shares that have ended. One that killed its workers has no tally."""
        with suppress(TimeoutError):
            wait(list(self._running), POLL_SECONDS, return_when="FIRST_COMPLETED")
        for future in [future for future in self._running if future.done()]:
            try:
                done = future.result(timeout=CONNECT_SECONDS)
            except TimeoutError:  # Its worker has left with the result, so Dask will run it again.
                continue
            except KilledWorker:
                done = None
            future.release()  # Else Dask would run it again when the worker that holds its result leaves.
            yield self._running.pop(future), done


class _Sealed:
    """Dask searches lists and dataclasses for futures, which takes minutes on half a million records."""

    def __init__(self, share: list[Work], specs: Specs) -> None:
        self.share, self.specs = share, specs


@contextmanager
def _connect(machine: Machine) -> Iterator[Client]:
    with ExitStack() as stack:
        address = machine.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=len(machine.devices),
                threads_per_worker=1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its HTTP server runs even so.
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {machine.scheduler}: {error}") from error
        with client, client.as_current():
            if not client.nthreads():
                logger.info("Waiting for a worker to join %s.", machine.scheduler)
            yield client


def _record_as_failed(share: list[Work]) -> Tally:
    for folder in {each.folder for each in share}:
        with Writer(folder) as writer:
            for each in share:
                if each.folder is folder:
                    writer.fail(each.origin, KILLED_WORKERS)
    videos = {each.job.identity: each.job.video for each in share}
    return Tally(Meter(), [Failure(video, KILLED_WORKERS) for video in videos.values()])


# The rest runs on the workers, which keep their decoders and encoders from one share to the next.

_one_share_at_a_time = threading.Lock()
_engine_for = lru_cache(maxsize=1)(Engine)
_targets: dict[FeatureSet, Target] = {}


def _do_share(sealed: _Sealed, machine: Machine) -> Tally:
    """The store is asked what is left, since a worker that died may have done a part."""
    if not machine.scheduler:
        machine = machine.part(int(get_worker().name))
    with _one_share_at_a_time:
        if _targets.keys() != sealed.specs.keys():
            _targets.clear()
            _targets.update({wanted: _target(wanted, spec) for wanted, spec in sealed.specs.items()})
        work = still_to_do(sealed.share)
        import torch

        torch.set_num_threads(machine.cores)  # Dask asks for one.
        with _engine_for(machine).start(jobs_of(work, _targets)) as run:
            return store_rows(run, work)


def _target(wanted: FeatureSet, spec: EncoderSpec) -> Target:
    target = Target(spec, wanted.fps)
    if target.feature_set != wanted:
        raise InputError(
            f"The worker {get_worker().address} has other weights for {spec.name} than this machine."
        )
    return target
