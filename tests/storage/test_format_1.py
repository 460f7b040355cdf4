"""The archives were written by the first release, in /tmp/format-1. They are never to be made again."""

import errno
import gzip
import json
import logging
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from stand_in import FEATURES, assert_holds, extract, replace_in_secret, rows_of, snapshot, write_files

from ovpipe.errors import InputError
from ovpipe.pipeline import (
    export_features,
    import_features,
    open_store,
    reclaim_space,
    store_status,
    verify_store,
)
from ovpipe.pipeline.datasets import PROTOCOLS, Annotation, Dataset, Video, load_datasets
from ovpipe.pipeline.storage import files, save_features
from ovpipe.pipeline.storage.lookup import RowFinder

HERE = Path(__file__).parent
STORED = {"a": b"a", "b": b"the second b"}
"""An earlier `b` was replaced, `empty` failed, and `half` has its first row."""
FINISHED = STORED | {"half": b"half done"}


@pytest.fixture
def old(tmp_path):
    """With the paths and times that the files had."""
    shutil.unpack_archive(HERE / "format-1-runs.zip", tmp_path)
    for path in [*tmp_path.rglob("*.json"), *tmp_path.rglob("*.gz")]:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            content = file.read().replace(b"/tmp/format-1", bytes(tmp_path))
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    for path in tmp_path.glob("clips/*.mp4"):
        os.utime(path, ns=(10**18 + path.stat().st_size,) * 2)
    return tmp_path


def test_a_store_opens_whole(tmp_path):
    shutil.unpack_archive(HERE / "format-1.zip", tmp_path)
    store = open_store(tmp_path)
    video = Video("a", split="train", annotations=(Annotation("x", 1, 2, cycles=((1, 2),)),))
    assert (store.dataset, store.feature_set.name) == (Dataset("set", (video,)), "imported-4fps-665122ec6d10")
    assert store["a"].features.tolist() == np.arange(24).reshape(3, 8).tolist()
    assert store["a"].times.tolist() == [0, 0.25, 0.5]
    assert store_status(tmp_path)[0].failed == {"b": "empty"}


def test_reading_writes_nothing_and_works_on_a_read_only_disk(old, monkeypatch):
    def read_only(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    (old / "clips/labels.csv").write_text("video,label,start,end\na.mp4,sit,0,0.5\n")
    elsewhere = write_files(old / "elsewhere", copy=b"the second b")
    before = snapshot(old)
    monkeypatch.setattr(files, "write_atomically", read_only)
    monkeypatch.setattr("filelock.FileLock.acquire", read_only)
    assert_holds(old / "store", STORED)
    assert verify_store(old / "store").unfinished == ["clips/empty", "clips/half"]
    assert store_status(old / "store")[0].pending == ["half"]
    assert open_store(old / "labelled").dataset.videos[0].annotations[0].label == "sit"
    for source in (old / "clips/b.mp4", elsewhere / "copy.mp4"):
        assert RowFinder(old / "store", FEATURES).find(source) is not None
    assert snapshot(old) == before


def test_a_run_encodes_nothing_again_and_learns_the_files_contents(old):
    store, clips = old / "store", old / "clips"
    assert extract(store, clips) == ["empty", "half"]
    assert store_status(store)[0].rows == sum(len(rows_of(each).times) for each in FINISHED.values())
    assert '"format": 2' in (store / "ovpipe-store.json").read_text()
    (clips / "z.mp4").write_bytes(b"the second b")
    (clips / "b.mp4").unlink()
    replace_in_secret(clips / "a.mp4", b"A")
    assert extract(store, clips) == ["a", "empty"]
    assert reclaim_space(store) > 0
    assert_holds(store, {"a": b"A", "z": b"the second b", "half": b"half done"})
    assert verify_store(store).damaged == []


@pytest.mark.parametrize("change", ["rename", "move", "copy"])
def test_files_that_moved_before_the_first_run_are_known_too(old, change):
    clips, expected = old / "clips", dict(FINISHED)
    if change == "rename":
        (clips / "b.mp4").rename(clips / "z.mp4")
        expected["z"] = expected.pop("b")
    elif change == "move":
        clips = clips.rename(old / "moved")
    else:
        clips = shutil.copytree(clips, old / "copy", copy_function=shutil.copy)
    assert extract(old / "store", clips) == ["empty", "half"]
    assert_holds(old / "store", expected, dataset="copy" if change == "copy" else None)


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b""), Path.unlink])
def test_a_lost_index_does_not_leave_old_rows_in_place(old, damage):
    damage(next(old.glob("store/*/*/00000002-*.gz")))
    assert "clips/b" in verify_store(old / "store").unfinished
    assert list(open_store(old / "store")) == ["a"]


def test_damaged_labels_hide_no_dataset_and_come_back_from_their_csv(old):
    (old / "labelled/labels/videos.json.gz").write_bytes(b"")
    assert len(verify_store(old / "labelled").damaged) == 1
    assert_holds(old / "labelled", STORED)
    assert [video.split for video in open_store(old / "labelled").dataset.videos] == ["train", "test"]


@pytest.mark.parametrize("folder_too", [False, True])
def test_labels_are_renewed_with_every_video_gone(old, folder_too):
    shutil.rmtree(clips := old / "clips")
    if not folder_too:
        clips.mkdir()
    (labels := old / "new.csv").write_text("video,label\nclips/a.mp4,sit\n")
    with pytest.raises(InputError):
        extract(old / "another store", clips, annotations=labels)
    assert extract(old / "store", clips, annotations=labels) == []
    assert_holds(old / "store", STORED)
    for label in ("sit", "stand"):
        labels.write_text(f"video,label\nclips/a.mp4,{label}\n")
        videos = open_store(old / "store").dataset.videos
        assert {v.id: v.annotations[0].label for v in videos if v.annotations} == {"a": label}


def test_labels_that_cannot_be_followed_say_so_until_they_are_renewed(old, caplog, monkeypatch):
    monkeypatch.chdir(old)
    caplog.set_level(logging.INFO)
    (video, *_) = open_store(old / "built-in").dataset.videos
    assert "are used as they were stored" in caplog.text
    notes = [{"label": "sit", "segment": [0, 1]}]
    labels = old / "v.json"
    labels.write_text(json.dumps({"database": {video.id: {"subset": "training", "annotations": notes}}}))
    assert extract(old / "built-in", "activitynet", annotations=labels) == []
    caplog.clear()
    assert open_store(old / "built-in").dataset.videos[0].annotations == (Annotation("sit", 0, 1),)
    assert not caplog.text


def test_counts_go_on_with_the_features_that_were_their_default(tmp_path):
    def default(source, *held, origin=None):
        stored = [Dataset(source.stem, (), origin or str(source), *each) for each in held]
        (dataset,) = load_datasets([source], stored=stored)
        return dataset.encoder, dataset.fps

    (tmp_path / "a.mp4").touch()
    (counts := tmp_path / "counts.csv").write_text("video,count\na,3\n")
    (manifest := tmp_path / "gym.toml").write_text('annotations = "counts.csv"\nencoder = "resnet-flow"')
    first, second, now = ("resnet", 15), ("resnet-smooth", 30), ("resnet-flow", None)
    assert default(counts, first) == default(counts, first, origin="/before/counts.csv") == first
    assert default(counts) == default(counts, ("clip", 4)) == default(manifest, first) == now
    assert default(counts, second) == default(counts, first, second) == second
    assert default(counts, first, second, ("resnet-flow", 30)) == now


def test_stores_and_exports_get_their_protocol(old):
    import_features(old / "npy", store=old / "imported")
    for name in ("built-in", "webdataset", "imported"):
        assert_holds(old / name, {"a": b"a"})
        assert open_store(old / name).dataset.protocol == PROTOCOLS["activitynet"]


@pytest.mark.parametrize("format", ["npy", "webdataset"])
def test_ids_that_are_absolute_paths_are_cut_short_in_exports(tmp_path, format):
    contents = {"cam1/a": b"one", "cam2/a": b"two", "b": b"three"}
    ids = {"/home/me/cam1/a": "cam1/a", "/home/me/cam2/a": "cam2/a", "/home/me/cam1/b": "b"}
    rows = {id: rows_of(contents[short]) for id, short in ids.items()}
    dataset = Dataset("set", tuple(Video(id, split="train") for id in ids))
    save_features(
        tmp_path / "store", dataset, FEATURES, {id: (r.features, r.times) for id, r in rows.items()}
    )
    export_features(out := tmp_path / "out", format=format, store=tmp_path / "store")
    for name, content in snapshot(out).items():
        assert b"home" not in name.encode() + (gzip.decompress(content) if name.endswith(".gz") else content)
    if format == "npy":
        import_features(out, store=(out := tmp_path / "imported"))
    assert_holds(out, contents)
    assert {video.id for video in open_store(out).dataset.videos} == contents.keys()


def test_an_export_is_replaced_by_a_new_one(old):
    export_features(old / "npy", format="webdataset", store=old / "store")
    assert sorted(path.name for path in old.glob("npy/[!.]*")) == ["all-000000.tar", "ovpipe-export.json.gz"]
