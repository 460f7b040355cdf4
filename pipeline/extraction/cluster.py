"""Run on a Dask cluster. Workers write to the store themselves, and send back only a tally."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

from distributed import Client, Future, KilledWorker, LocalCluster, as_completed, get_worker

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.extraction.engine import Engine
from ovpipe.pipeline.extraction.jobs import Failure, Machine
from ovpipe.pipeline.extraction.meter import Display, Meter
from ovpipe.pipeline.extraction.planning import Work, still_to_do
from ovpipe.pipeline.extraction.sharing import share_out
from ovpipe.pipeline.extraction.storing import Tally, store_rows
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.writing import Writer

CONNECT_SECONDS = 20
SUSPECT_PARTS = 8
KILLED_WORKERS = "crashed: every worker that took it died"

logger = logging.getLogger(__name__)

_one_share_at_a_time = threading.Lock()
_encoders: dict[Any, Any] = {}


def run_on_cluster(work: Sequence[Work], spec: EncoderSpec, machine: Machine, meter: Meter) -> Tally:
    """Uses `machine.scheduler`, or else starts one worker for each of `machine.devices`."""
    tally = Tally(meter)
    with _connect(machine) as client, Display(meter) as display:
        workers, began = 1, time.monotonic()
        for share, done in _results(client, work, spec, machine):
            for failure in done.failures:
                logger.warning("%s failed. %s", failure.video.path, failure.cause)
            tally.extracted += len(share) - len(done.failures)
            tally.failures += done.failures
            workers = max(workers, len(client.nthreads()))
            meter.absorb(done.meter, videos=len(share), seconds=time.monotonic() - began, workers=workers)
            display.update()
    return tally


def _results(
    client: Client, work: Sequence[Work], spec: EncoderSpec, machine: Machine
) -> Iterator[tuple[list[Work], Tally]]:
    """A share that keeps killing workers is cut up, until the video that does it stands alone."""
    shares: dict[Future, list[Work]] = {}
    suspects: list[Work] = []
    order = count()

    def submit(share: list[Work]) -> Future:
        future = client.submit(_do_share, _Sealed(share), spec, machine, pure=False, priority=-next(order))
        shares[future] = share
        return future

    first_shares = share_out(work, max(1, len(client.nthreads())))
    for future in (running := as_completed(map(submit, first_shares), loop=client.loop)):
        share = shares.pop(future)
        if done := _unless_killed(future):
            yield share, done
        elif len(share) == 1:
            suspects += share
        else:
            step = math.ceil(len(share) / SUSPECT_PARTS)
            running.update([submit(share[first : first + step]) for first in range(0, len(share), step)])
    # Dask also blames the tasks that were waiting on a worker when it died, so each gets a trial of its own.
    for suspect in suspects:
        yield [suspect], _unless_killed(submit([suspect])) or _condemn(suspect)


def _unless_killed(future: Future) -> Tally | None:
    try:
        return future.result()
    except KilledWorker:
        return None
    finally:
        future.release()  # Else Dask would run it again when the worker that holds its result leaves.


class _Sealed:
    """Dask searches lists and dataclasses for futures, which takes minutes on half a million records."""

    def __init__(self, share: list[Work]) -> None:
        self.share = share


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
        with client:
            if not client.nthreads():
                logger.info("Waiting for a worker to join %s.", machine.scheduler)
            yield client


def _do_share(sealed: _Sealed, spec: EncoderSpec, machine: Machine) -> Tally:
    """On a worker. The store is asked what is left, since a worker that died may have done a part."""
    feature_set = sealed.share[0].shelf.feature_set
    if FeatureSet.of(spec, feature_set.fps) != feature_set:
        raise InputError(
            f"The worker {get_worker().address} has other weights for {spec.name} than this machine."
        )
    if not machine.scheduler:
        machine = machine.part(int(get_worker().name))
    with _one_share_at_a_time:
        work = still_to_do(sealed.share)
        import torch

        torch.set_num_threads(machine.cores)  # Dask asks for one.
        with Engine([each.job for each in work], spec, feature_set.fps, machine, _encoders) as engine:
            return store_rows(engine, work)


def _condemn(work: Work) -> Tally:
    with Writer(work.shelf) as writer:
        writer.fail(work.origin, KILLED_WORKERS)
    return Tally(Meter(), failures=[Failure(work.job.video, KILLED_WORKERS)])
