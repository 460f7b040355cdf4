"""Real schedulers with real worker processes, on loopback."""

import time
from weakref import WeakValueDictionary

import dask
import numpy as np
import psutil
import pytest
from distributed import LocalCluster, get_worker
from footage import numbered_frame, write_numbered
from PIL import Image

from ovpipe.errors import InputError
from ovpipe.models.encoders.families.clip import Clip
from ovpipe.pipeline import extract_features, open_store, store_status
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.extraction import cluster, device, sharing
from ovpipe.pipeline.extraction.jobs import Job, Machine
from ovpipe.pipeline.extraction.planning import Work
from ovpipe.pipeline.storage.pieces import Origin

# Runs in each worker. The first to encode 3.mp4 is killed as it writes, and so is any that takes poison.mp4.
SABOTAGE = """
import os, pathlib, signal
from ovpipe.pipeline.extraction import cluster

def still_to_do(share, real=cluster.still_to_do):
    if any(work.origin.id == "poison" for work in share):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(share)

def write(writer, origin, rows, real=cluster.Writer.write, **place):
    real(writer, origin, rows, **place)
    if origin.id == "3" and not (mark := pathlib.Path(origin.path).with_suffix(".killed")).exists():
        mark.touch()
        writer._commit()
        os.kill(os.getpid(), signal.SIGKILL)

cluster.still_to_do, cluster.Writer.write = still_to_do, write
"""


def test_workers_that_die_change_no_feature_and_a_deadly_video_is_isolated(tmp_path, tiny_clip, monkeypatch):
    videos = tmp_path / "videos"
    videos.mkdir()
    for number in range(7):
        write_numbered(videos / f"{number}.mp4", 20 + number)
    extract_features(videos, encoder=tiny_clip, store=tmp_path / "alone")
    write_numbered(videos / "poison.mp4", 10)
    monkeypatch.setattr(sharing, "SHARES_A_WORKER", 2)
    listening = []

    def watched_cluster(**options):
        started = LocalCluster(**options, preload=[SABOTAGE])
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening.extend(
            each.laddr.ip for process in processes for each in process.net_connections() if not each.raddr
        )
        return started

    monkeypatch.setattr(cluster, "LocalCluster", watched_cluster)
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        outcome = extract_features(videos, encoder=tiny_clip, store=tmp_path / "shared", device="cpu,cpu")
    assert set(listening) == {"127.0.0.1"}
    assert (videos / "3.killed").exists()
    assert outcome.extracted == 7
    assert store_status(tmp_path / "shared")[0].failed == {"poison": cluster.KILLED_WORKERS}
    alone, shared = open_store(tmp_path / "alone"), open_store(tmp_path / "shared")
    assert list(alone) == list(shared)
    assert all(np.allclose(alone[video].features, shared[video].features, atol=0.03) for video in alone)


@pytest.fixture
def existing(monkeypatch):
    """A user's own cluster, with one worker at first. Its workers are threads of this process."""
    monkeypatch.setattr(cluster, "_targets", {})
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture
def run(existing, tmp_path, tiny_clip):
    usual = {"encoder": tiny_clip, "store": tmp_path / "store", "scheduler": existing.scheduler_address}
    return lambda source, **options: extract_features(source, **usual | options)


def resize_after_first_share(existing, monkeypatch, workers):
    def learn(backlog, *share, real=sharing.Backlog.learn):
        real(backlog, *share)
        existing.scale(workers)
        while len(existing.scheduler.workers) != workers:
            time.sleep(0.01)

    monkeypatch.setattr(sharing.Backlog, "learn", learn)


def test_workers_that_join_late_get_work(existing, run, tmp_path, monkeypatch):
    paths = [write_numbered(tmp_path / f"{number}.mp4", 8 + number) for number in range(9)]
    takers, real = [], cluster.still_to_do
    monkeypatch.setattr(cluster, "still_to_do", lambda work: takers.append(get_worker().name) or real(work))
    monkeypatch.setattr(sharing, "SHARES_A_WORKER", 3)
    resize_after_first_share(existing, monkeypatch, 4)
    assert run(paths).extracted == 9
    assert len(set(takers)) == 4


def test_a_run_ends_once_all_workers_have_left_and_keeps_their_rows(existing, run, tmp_path, monkeypatch):
    paths = [write_numbered(tmp_path / f"{number}.mp4", 8 + number) for number in range(3)]
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0.1)
    resize_after_first_share(existing, monkeypatch, 0)
    with pytest.raises(InputError, match="All workers have left"):
        run(paths)
    assert len(open_store(tmp_path / "store")) == 1


def test_a_worker_loads_the_encoder_once(run, tmp_path, monkeypatch):
    loads, real_load = [], Clip.fuse
    monkeypatch.setattr(Clip, "fuse", lambda spec: loads.append(spec) or real_load(spec))
    for held in ("_loaded", "_encoders"):  # An earlier test's stay there until they are collected.
        monkeypatch.setattr(device, held, WeakValueDictionary())
    outcome = run([write_numbered(tmp_path / f"{number}.mp4", 20 + number) for number in range(3)])
    assert (outcome.extracted, len(loads), len(open_store(tmp_path / "store"))) == (3, 1, 3)


def test_a_frame_rate_and_several_rates_reach_the_workers_and_damage_comes_back(
    run, tmp_path, tiny_clip, caplog
):
    (folder := tmp_path / "frames/a").mkdir(parents=True)
    for number in {*range(12)} - {6}:
        Image.fromarray(numbered_frame(number)).save(folder / f"{number}.png")
    outcome = run(folder.parent, frame_rate=4, encoder=[tiny_clip] * 2, fps=[4, 1])
    assert (outcome.extracted, list(outcome.damaged.values())) == (1, [((1, 2),)])
    assert "is damaged at 1.0 to 2.0 s" in caplog.text
    records = [open_store(tmp_path / "store", fps=fps)["a"] for fps in (4, 1)]
    assert [(record.rows, record.damaged) for record in records] == [(12, ((1.5, 1.75),)), (3, ((1, 2),))]


def test_shares_are_even_in_cost_and_keep_a_file_together(monkeypatch):
    monkeypatch.setattr(sharing, "FIRST_SHARE_BYTES", np.inf)
    sizes = np.random.default_rng(0).lognormal(15, 1.5, 3000).astype(int)
    work = [
        Work(
            None,
            Origin(f"{file}-{start}", f"{size}:0", str(file)),
            Job(Video("", window=(start, start + 10)), str(file)),
        )
        for file, size in enumerate(sizes)
        for start in range(1 + file % 3)
    ]
    backlog, shares = sharing.Backlog(work), []
    while backlog:
        shares.append(backlog.take(workers=4))
    assert sorted(each.origin for share in shares for each in share) == sorted(each.origin for each in work)
    assert sum(len({each.origin.path for each in share}) for share in shares) == len(sizes)
    costs = [sum(map(sharing.cost, share)) for share in shares[:-1]]
    assert max(costs) < 1.1 * min(costs)


def test_shares_last_a_few_minutes_however_few_workers_there_are():
    work = [Work(None, Origin(str(n), f"{10**8}:0", str(n)), Job(Video(""), str(n))) for n in range(10_000)]
    backlog = sharing.Backlog(work)
    first = backlog.take(workers=1)
    backlog.learn(first, seconds=10 * len(first))
    assert (len(first), len(backlog.take(workers=1))) == (3, sharing.SHARE_SECONDS // 10)


def test_each_gpu_gets_one_worker_and_a_share_of_the_cores(monkeypatch):
    monkeypatch.setattr("ovpipe.pipeline.extraction.jobs.usable_cores", lambda: 96)
    part = Machine(device="cuda:0,cuda:1,cuda:2").part(2)
    assert (part.device, part.cores) == ("cuda:2", 32)


def test_gpus_whose_driver_is_too_old_get_no_work(tiny_clip, tmp_path, monkeypatch):
    videos = [write_numbered(tmp_path / "clip.mp4", 20)]
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("ovpipe.pipeline.commands.features.CLUSTER_FRAMES", 0)
    meter = extract_features(videos, encoder=tiny_clip, store=tmp_path / "a").meter
    assert meter.encoder.startswith("cpu")
    with pytest.raises(InputError, match=r"Choose among: cpu\."):
        extract_features(videos, encoder=tiny_clip, store=tmp_path / "b", device="cuda")
