"""Whole runs: what they store, what they skip, and how they fail."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from footage import write_numbered

from ovpipe.errors import InputError
from ovpipe.pipeline import encode_videos, extract_features, open_store, store_status
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.decoding.pool import DecoderPool
from ovpipe.pipeline.extraction import launching, planning
from ovpipe.pipeline.extraction.encoding import Encoder
from ovpipe.pipeline.storage import shards
from ovpipe.pipeline.storage.stamps import UNREADABLE
from ovpipe.pipeline.storage.writing import Writer


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "videos"
    folder.mkdir()
    write_numbered(folder / "a.mp4", 45)
    write_numbered(folder / "b é.mkv", 90, size=(48, 80))
    return folder


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """Ten minutes, which is several pieces."""
    return write_numbered(tmp_path_factory.mktemp("long") / "long.mp4", 3000, rate=5)


@pytest.fixture
def run(tmp_path, tiny_clip):
    return lambda source, **options: extract_features(
        source, store=tmp_path / "store", encoder=tiny_clip, **options
    )


@pytest.fixture
def stored(tmp_path):
    return lambda **options: {
        video: record.features for video, record in open_store(tmp_path / "store", **options).items()
    }


def close(ours, theirs):
    """Rows differ a little with their batch and its precision. Neighbouring frames differ far more."""
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=0.03)


def test_a_rerun_does_only_what_is_missing(run, stored, videos):
    assert run(videos).extracted == 2
    before = stored()
    assert {video: len(rows) for video, rows in before.items()} == {"a": 6, "b é": 12}
    assert (run(videos).extracted, run(videos).already_stored) == (0, 2)
    write_numbered(videos / "a.mp4", 15)
    write_numbered(videos / "c.mp4", 30)
    assert run(videos).extracted == 2
    assert len(stored()["a"]) == 2
    assert np.array_equal(stored()["b é"], before["b é"])


def test_changed_settings_do_not_mix(run, stored, videos):
    run(videos)
    assert run(videos, fps=2).extracted == 2
    assert close(stored(fps=2)["a"], stored(fps=4)["a"][::2])


def test_a_video_that_breaks_or_is_deleted_keeps_its_rows(run, stored, videos):
    run(videos)
    (videos / "a.mp4").write_bytes(b"")
    (videos / "b é.mkv").unlink()
    assert [failure.video.id for failure in run(videos).failures] == ["a"]
    assert list(stored()) == ["a", "b é"]


def test_a_passing_read_error_costs_no_features(run, stored, videos, monkeypatch):
    run(videos)
    monkeypatch.setattr(planning, "stamp", lambda *file: UNREADABLE)
    assert run(videos).already_stored == 2
    assert len(stored()) == 2


def test_folders_of_one_name_stay_apart_and_a_moved_one_is_known(run, stored, videos, tmp_path):
    run(videos)
    other = tmp_path / "elsewhere/videos"
    other.mkdir(parents=True)
    write_numbered(other / "a.mp4", 15)
    moved = videos.rename(tmp_path / "renamed")
    run(other)
    assert (len(stored(dataset="videos")["a"]), len(stored(dataset="videos-2")["a"])) == (6, 2)
    assert run(moved).already_stored == 2


def test_labelling_extracted_videos_encodes_nothing_again(run, stored, videos):
    run(videos)
    (videos / "labels.csv").write_text("video,label,start,end\na.mp4,wave,0,1\ngone.mp4,wave,0,1\n")
    outcome = run(videos / "labels.csv")
    assert (outcome.extracted, outcome.already_stored, len(outcome.missing)) == (0, 1, 1)
    assert np.array_equal(stored(dataset="labels")["a"], stored(dataset="videos")["a"])


def test_pieces_and_windows_give_the_rows_of_one_pass(long_video, tiny_clip, tmp_path):
    in_one_pass = write_numbered(tmp_path / "long.ts", 3000, rate=5)
    windows = {
        "middle": (300.0, 310.0),
        "overlapping": (305.0, 315.0),
        "end": (598.0, 608.0),
        "past": (700.0, 710.0),
    }
    videos = [Video("pieces", str(long_video)), Video("whole", str(in_one_pass))]
    videos += [Video(name, str(long_video), window) for name, window in windows.items()]
    results = {result.video.id: result for result in encode_videos(videos, encoder=tiny_clip, fps=2)}
    whole = results["whole"].features
    assert not close(whole[1:], whole[:-1])
    assert close(results["pieces"].features, whole)
    assert np.array_equal(results["pieces"].times, np.arange(1200) / 2)
    assert close(results["middle"].features, whole[600:620])
    assert close(results["overlapping"].features, whole[610:630])
    assert close(results["end"].features, whole[1196:])
    assert results["end"].times.tolist() == [0, 0.5, 1, 1.5]
    assert "ends before the window" in results["past"].cause


def test_an_interrupted_long_video_resumes_where_it_stopped(run, stored, long_video, monkeypatch, tiny_clip):
    real_write, rows = Writer.write, []

    def write_until_interrupted(self, origin, part, **place):
        if sum(rows) > 1000:
            raise KeyboardInterrupt
        rows.append(len(part.times))
        real_write(self, origin, part, **place)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "write", write_until_interrupted)
        run(long_video)
    assert stored() == {}
    assert run(long_video).meter.frames == 2400 - sum(rows)
    (expected,) = encode_videos([Video("long", str(long_video))], encoder=tiny_clip)
    assert close(stored()["long"], expected.features)


def test_bad_videos_fail_alone_with_their_causes(run, stored, videos, tmp_path):
    os.mkfifo(videos / "hanging.mp4")
    (videos / "empty.mp4").touch()
    (videos / "text.mp4").write_text("<html>Video unavailable</html>")
    (videos / "cut.mp4").write_bytes((videos / "a.mp4").read_bytes()[:-200])
    assert run(videos, timeout=3).extracted == 2
    assert list(stored()) == ["a", "b é"]
    causes = {
        video: cause.partition(":")[0] for video, cause in store_status(tmp_path / "store")[0].failed.items()
    }
    assert causes == {"hanging": "hung", "empty": "empty", "text": "corrupt", "cut": "truncated"}


def test_a_decoder_that_dies_takes_only_its_own_video(run, videos, monkeypatch):
    for index in range(5):
        write_numbered(videos / f"more{index}.mp4", 10)
    real_submit = DecoderPool.submit

    def submit_and_crash(self, tasks):
        real_submit(self, tasks)
        self._lanes[0].worker.process.send_signal(signal.SIGSTOP)
        self._dispatch()
        self._lanes[0].worker.kill()

    monkeypatch.setattr(DecoderPool, "submit", submit_and_crash)
    outcome = run(videos, workers=1)
    assert (outcome.extracted, [failure.cause for failure in outcome.failures]) == (
        6,
        ["crashed: the decoder died (Killed)"],
    )


def test_a_batch_that_overflows_is_redone_in_fp32(run, stored, videos, monkeypatch, tiny_clip):
    (expected,) = encode_videos([Video("a", str(videos / "a.mp4"))], encoder=tiny_clip)
    monkeypatch.setattr(Encoder, "_run", lambda *arguments: torch.full((len(arguments[-1]), 16), torch.inf))
    run(videos)
    assert close(stored()["a"], expected.features)


def test_a_device_with_no_streams_gives_the_same_rows(videos, tiny_clip, monkeypatch):
    (expected,) = encode_videos([Video("a", str(videos / "a.mp4"))], encoder=tiny_clip)
    monkeypatch.setattr(launching, "_OnCores", launching._AtOnce)
    (found,) = encode_videos([Video("a", str(videos / "a.mp4"))], encoder=tiny_clip)
    assert np.array_equal(found.features, expected.features)


def test_a_disk_that_is_too_small_is_refused_before_any_work(run, stored, videos, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=500))
    with pytest.raises(InputError, match="need about 920 bytes"):
        run(videos)
    assert stored() == {}


def test_a_disk_that_fills_in_a_commit_loses_nothing(run, stored, videos, monkeypatch):
    def fill(path, arrays, real=shards.write_arrays):
        real(path, {"features": arrays["features"][:1]})
        raise OSError(errno.ENOSPC, "No space left on device")

    run(videos / "a.mp4")
    before = stored()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shards, "write_arrays", fill)
        run(videos)
    np.testing.assert_equal(stored(), before)
    assert (run(videos).extracted, len(stored())) == (1, 2)


def test_a_full_disk_says_what_to_do(ovpipe, videos, tiny_clip, monkeypatch):
    def fill(path, arrays):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shards, "write_arrays", fill)
    status, _, messages = ovpipe("features", videos, "--encoder", tiny_clip)
    assert status == 2
    assert "Free some space and run the command again" in messages


def test_repcount_cycles_are_timed_by_the_video(run, tmp_path):
    folder = tmp_path / "repcount"
    folder.mkdir()
    write_numbered(folder / "clip.mp4", 60, rate=20)
    (folder / "train.csv").write_text(",type,name,count,L1,L2,L3,L4\n0,squat,clip.mp4,2,10,30,30,50\n")
    run("repcount", videos=folder, annotations=folder)
    assert open_store(tmp_path / "store").dataset.videos[0].annotations[0].cycles == ((0.5, 1.5), (1.5, 2.5))


def test_ctrl_c_keeps_what_is_finished(videos, tiny_clip, tmp_path, stored):
    os.mkfifo(videos / "z.mp4")  # Keeps the run from ending by itself.
    command = [
        sys.executable,
        "-m",
        "ovpipe.cli",
        "features",
        videos,
        "--encoder",
        tiny_clip,
        "--workers",
        "3",
    ]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0)
    while not (line := process.stderr.readline()).startswith("2/3 videos"):
        assert line
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert list(stored()) == ["a", "b é"]


def test_labels_past_the_end_are_named_on_every_run(run, videos, caplog):
    (videos / "labels.csv").write_text("video,label,start,end\na.mp4,wave,30,75\nb é.mkv,wave,1,3\n")
    run(videos / "labels.csv")
    run(videos / "labels.csv")
    assert caplog.text.count("from 30 to 75 s, lies past the end of the video, which lasts 1.5 s. If") == 2


def test_damaged_recordings_are_stored_with_their_damage_named(ovpipe, data, tiny_clip):
    rows = {"one_bad_frame.mp4": 4, "stopped.ts": 3, "browser_stopped.webm": 4}
    paths = [data / "reported" / name for name in rows]
    status, _, messages = ovpipe("features", *paths, "--encoder", tiny_clip, "--fps", 1)
    assert status == 0
    for path in paths:
        record = open_store()[path.stem]
        assert record.rows == rows[path.name]
        assert f"{path.name} is damaged at {record.damaged[0][0]:.1f} to" in messages
