"""A video is its content, and its labels are never lost or stale."""

import logging
import os
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from stand_in import FEATURES, assert_holds, extract, replace_in_secret, rows_of, write_files

from ovpipe.errors import InputError
from ovpipe.pipeline import open_store, reclaim_space, store_status
from ovpipe.pipeline.datasets import Dataset, Video, load_dataset
from ovpipe.pipeline.extraction.checking import check_labels
from ovpipe.pipeline.extraction.planning import make_plan
from ovpipe.pipeline.storage import fingerprints
from ovpipe.pipeline.storage.lookup import RowFinder
from ovpipe.pipeline.storage.writing import Writer

ALL = {"a": b"one", "b": b"two", "c": b"three"}


def write_labels(path, **labels):
    lines = "".join(f"{video}.mp4,{label},0,0.5,train\n" for video, label in labels.items())
    path.write_text(f"video,label,start,end,split\n{lines}")
    return path


def labels_in(store, **options):
    videos = open_store(store, **options).dataset.videos
    return {video.id: video.annotations[0].label for video in videos if video.annotations}


def rows_on_disk(store):
    return sum(int(path.stem.rpartition("-")[2]) for path in store.glob("*/*/*.zarr"))


@pytest.fixture
def files_read(monkeypatch):
    read, real = [], fingerprints.fingerprint
    monkeypatch.setattr(fingerprints, "fingerprint", lambda path: read.append(Path(path).name) or real(path))
    return read


def test_a_renamed_video_is_stored_once_under_its_new_name(store, clips):
    extract(store, clips)
    before, version = rows_on_disk(store), open_store(store)["a"].version
    (clips / "a.mp4").rename(clips / "z.mp4")
    assert extract(store, clips) == []
    reclaim_space(store)
    assert_holds(store, {"z": b"one", "b": b"two", "c": b"three"})
    opened = open_store(store)
    assert (rows_on_disk(store), opened["z"].version) == (before, version)
    assert opened["z"].path == str(clips / "z.mp4")
    assert {video.id for video in opened.dataset.videos} == {"b", "c", "z"}


def test_videos_that_swap_names_swap_rows(store, clips):
    extract(store, clips)
    for old, new in ("az", "ba", "zb"):
        (clips / f"{old}.mp4").rename(clips / f"{new}.mp4")
    assert extract(store, clips) == []
    assert_holds(store, ALL | {"a": b"two", "b": b"one"})


def test_copies_are_not_encoded_again(store, clips, tmp_path):
    extract(store, clips)
    shutil.copy(clips / "a.mp4", clips / "twin.mp4")
    assert extract(store, clips) == []
    copy = shutil.copytree(clips, tmp_path / "copy", copy_function=shutil.copy)
    assert extract(store, copy) == []
    for options in ({"dataset": "clips"}, {"dataset": "copy"}, {}):
        assert_holds(store, ALL | {"twin": b"one"}, **options)


def test_of_two_equal_videos_one_can_be_renamed_or_deleted(store, clips):
    extract(store, write_files(clips, b=b"one", c=b"one"))
    (clips / "b.mp4").rename(clips / "z.mp4")
    assert extract(store, clips) == []
    (clips / "a.mp4").unlink()
    assert extract(store, clips) == []
    assert_holds(store, dict.fromkeys("acz", b"one"))


def test_a_folder_that_was_copied_and_deleted_is_the_same_dataset(store, clips, tmp_path):
    extract(store, clips, annotations=write_labels(clips / "l.csv", a="wave"))
    copy = shutil.copytree(clips, tmp_path / "copy", copy_function=shutil.copy)
    shutil.rmtree(clips)
    assert extract(store, copy) == []
    assert (labels_in(store), open_store(store)["a"].path) == ({"a": "wave"}, str(copy / "a.mp4"))


def test_a_replacement_with_the_same_size_and_time_is_encoded(store, clips):
    extract(store, clips)
    replace_in_secret(clips / "a.mp4", b"uno")
    assert RowFinder(store, FEATURES).find(clips / "a.mp4") is None
    assert extract(store, clips) == ["a"]
    assert_holds(store, ALL | {"a": b"uno"})


def test_a_file_is_read_only_when_the_cheap_look_says_that_it_changed(store, clips, files_read):
    extract(store, clips)
    files_read.clear()
    replace_in_secret(clips / "a.mp4", b"one")
    assert (extract(store, clips), extract(store, clips), files_read) == ([], [], ["a.mp4"])
    write_files(clips, new=b"of another size")
    make_plan(store, Dataset("other", (Video("new", str(clips / "new.mp4")),)), FEATURES)
    assert files_read == ["a.mp4"]


def test_windows_of_a_large_file_are_known_by_a_sample_of_it(store, tmp_path, files_read):
    def to_do(path):
        windows = tuple(Video(f"{path.stem}{at}", str(path), (at, at + 1)) for at in (0, 5))
        plan = make_plan(store, Dataset("set", windows), FEATURES)
        with Writer(plan.folder) as writer:
            for origin in plan.work:
                writer.write(origin, rows_of(b"window"))
        return len(plan.work)

    def write_at(place, path):
        with path.open("r+b") as file:
            file.seek(place)
            file.write(b"x")
        return path

    (large := tmp_path / "large.mp4").touch()
    os.truncate(large, size := fingerprints.LARGE_FILE_BYTES + 1)
    assert (to_do(large), to_do(Path(shutil.copy(large, tmp_path / "copy.mp4")))) == (2, 0)
    assert to_do(write_at(size - 100, Path(shutil.copy(large, tmp_path / "rotated.mp4")))) == 2
    assert to_do(write_at(size // 2 - 100, large)) == 2  # Between two blocks of the sample.
    assert files_read == []


def test_a_long_video_is_read_only_when_its_last_rows_are_committed(store, clips, files_read):
    plan = make_plan(store, Dataset("clips", (Video("a", str(clips / "a.mp4")),)), FEATURES)
    for first_row, read in ((0, []), (2, ["a.mp4"])):
        with Writer(plan.folder) as writer:
            writer.write(*plan.work, rows_of(b"one"), first_row=first_row, last=bool(read))
        assert files_read == read
    assert RowFinder(store, FEATURES).find(shutil.copy(clips / "a.mp4", clips / "copy.mp4")) is not None


def test_copies_of_a_video_in_train_and_test_are_named(store, clips, caplog):
    labels = clips / "l.csv"
    labels.write_text("video,label,split\na,x,train\nb,x,test\ntwin,x,test\n")
    (clips / "twin.mp4").symlink_to("a.mp4")
    extract(store, labels)
    check_labels(make_plan(store, load_dataset(labels), FEATURES))
    assert "a in train and twin in test are copies of one video" in caplog.text
    assert "pairs" not in caplog.text


def test_a_file_that_changes_during_its_extraction_is_not_known_by_its_new_content(store, clips):
    plan = make_plan(store, Dataset("clips", (Video("a", str(clips / "a.mp4")),), str(clips)), FEATURES)
    with Writer(plan.folder) as writer:
        writer.write(*plan.work, rows_of(b"one"))
        replace_in_secret(clips / "a.mp4", b"uno")
    assert extract(store, clips / "a.mp4") == ["a"]


def test_a_name_in_another_unicode_form_is_one_video(store, tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    clips = write_files(tmp_path / "clips", **{composed: b"one"})
    extract(store, clips)
    (clips / f"{composed}.mp4").rename(clips / f"{decomposed}.mp4")
    assert extract(store, clips) == []
    assert (len(open_store(store)), len(open_store(store).dataset.videos)) == (1, 1)


def test_a_name_that_is_not_utf8_is_stored_and_found(store, tmp_path):
    clips = write_files(tmp_path / "clips", **{"caf\udce9": b"one"})
    assert (len(extract(store, clips)), extract(store, clips)) == (1, [])
    assert RowFinder(store, FEATURES).find(write_files(tmp_path, copy=b"one") / "copy.mp4") is not None


def test_a_video_that_turns_unreadable_keeps_its_rows(store, clips):
    extract(store, clips)
    write_files(clips, a=b"")
    assert extract(store, clips) == ["a"]
    reclaim_space(store)
    assert_holds(store, ALL)
    assert "failed a: empty (it keeps its earlier rows)" in store_status(store)[0].describe()
    write_files(clips, a=b"one")
    assert (extract(store, clips), store_status(store)[0].failed) == ([], {})


def test_a_deleted_video_keeps_its_id_rows_and_labels(store, tmp_path):
    clips = write_files(tmp_path / "clips/deep", a=b"one", b=b"two").parent
    labels = write_labels(tmp_path / "l.csv", a="wave", b="jump")
    extract(store, clips, annotations=labels)
    (clips / "deep/a.mp4").unlink()
    assert extract(store, clips, annotations=labels) == []
    assert labels_in(store) == {"deep/a": "wave", "deep/b": "jump"}
    assert store_status(store)[0].missing == []
    assert_holds(store, {"deep/a": b"one", "deep/b": b"two"})


def test_a_renamed_video_keeps_its_old_id_while_the_labels_use_it(store, clips, caplog):
    labels = write_labels(clips / "l.csv", a="wave", b="jump")
    extract(store, clips, annotations=labels)
    (clips / "a.mp4").rename(clips / "z.mp4")
    assert extract(store, clips, annotations=labels) == []
    assert "The labels still give the old names" in caplog.text
    assert_holds(store, ALL | {"z": b"one"})
    extract(store, clips, annotations=write_labels(labels, z="wave", b="jump"))
    assert labels_in(store) == {"z": "wave", "b": "jump"}
    assert list(open_store(store)) == ["b", "c", "z"]


@pytest.mark.parametrize("others", [{"a": "sit"}, {"a": "wave", "d": "sit"}, dict.fromkeys(ALL, "sit")])
def test_an_unrelated_csv_does_not_take_over_a_dataset(store, clips, others):
    mine = {"a": "wave", "b": "jump", "c": "run"}
    extract(store, write_labels(clips / "mine.csv", **mine))
    (clips / "mine.csv").unlink()
    write_files(clips, d=b"four")
    assert extract(store, write_labels(clips / "other.csv", **others)) == sorted(others.keys() - mine)
    assert (labels_in(store, dataset="mine"), labels_in(store, dataset="other")) == (mine, others)


def test_a_renamed_csv_keeps_its_dataset(store, clips):
    extract(store, write_labels(clips / "old.csv", a="wave", b="jump"))
    assert extract(store, (clips / "old.csv").rename(clips / "new.csv")) == []
    write_labels(clips / "new.csv", a="sit", b="jump")
    assert labels_in(store) == {"a": "sit", "b": "jump"}


@pytest.mark.parametrize("whole_file", [True, False])
def test_extracting_one_video_erases_no_labels(store, clips, whole_file):
    old = {"a": "wave", "b": "jump"}
    extract(store, clips, annotations=write_labels(clips / "l.csv", **old))
    write_files(clips, new=b"four")
    labels = (
        write_labels(clips / "l.csv", **old, new="sit")
        if whole_file
        else write_labels(clips / "n.csv", new="sit")
    )
    assert extract(store, clips / "new.mp4", annotations=labels) == ["new"]
    assert labels_in(store) == old | {"new": "sit"}
    extract(store, clips)
    assert labels_in(store) == old | {"new": "sit"}


@pytest.mark.parametrize("as_source", [True, False])
def test_labels_follow_their_file_with_the_videos_gone_and_outlive_it(store, clips, caplog, as_source):
    caplog.set_level(logging.INFO)
    labels = write_labels(clips / "l.csv", a="wave", b="jump")
    extract(store, labels) if as_source else extract(store, clips, annotations=labels)
    for video in clips.glob("*.mp4"):
        video.unlink()
    write_labels(labels, a="sit")
    assert labels_in(store) == {"a": "sit"}
    assert f"Using the labels that are in {labels} now" in caplog.text
    labels.write_text("video,label,start,end\na.mp4,sit,soon,1\n")
    with pytest.raises(InputError, match="soon"):
        labels_in(store)
    assert store_status(store)[0].videos >= 2
    labels.unlink()
    assert labels_in(store) == {"a": "sit"}


def test_rows_are_found_by_content_under_any_name(store, clips, tmp_path):
    finder = RowFinder(store, FEATURES)
    assert finder.find(clips / "a.mp4") is None
    extract(store, write_files(clips, a=b"scratched"))
    elsewhere = write_files(tmp_path / "elsewhere", x=b"scratched", y=b"different")
    for source in (clips / "a.mp4", elsewhere / "x.mp4"):
        found = finder.find(source)
        assert np.array_equal(found.features, rows_of(b"scratched").features)
        assert found.damaged == ((0.25, 0.5),)
    for source in (elsewhere / "y.mp4", elsewhere / "absent.mp4"):
        assert finder.find(source) is None
    assert finder.find(clips / "a.mp4", (0, 1)) is None


def test_finding_rows_imports_no_heavy_library(store, clips):
    extract(store, clips)
    script = (
        "import sys; from ovpipe.pipeline.storage import open_store, lookup;"
        "assert lookup.RowFinder(sys.argv[1], open_store(sys.argv[1]).feature_set).find(sys.argv[2]);"
        "assert not {'torch', 'av', 'zarr'} & {*sys.modules}"
    )
    subprocess.run(
        [sys.executable, "-c", script, store, shutil.copy(clips / "a.mp4", clips / "copy.mp4")], check=True
    )


def test_a_folder_of_frames_is_known_by_its_frames_and_its_rate(store, tmp_path):
    def to_do(folder, rate=30.0):
        plan = make_plan(store, Dataset("set", (Video(folder.name, str(folder), frame_rate=rate),)), FEATURES)
        with Writer(plan.folder) as writer:
            for origin in plan.work:
                writer.write(origin, rows_of(b"frames"))
        return len(plan.work)

    (frames := tmp_path / "a").mkdir()
    for number in range(3):
        (frames / f"{number}.png").write_bytes(bytes([number]))
    assert (to_do(frames), to_do(frames), to_do(shutil.copytree(frames, tmp_path / "b"))) == (1, 0, 0)
    assert to_do(frames, rate=25.0) == 1
    replace_in_secret(frames / "1.png", b"x")
    assert to_do(frames) == 1


def test_damaged_seconds_are_kept_and_shown(store, clips, ovpipe):
    extract(store, write_files(clips, a=b"scratched"))
    extract(store, write_files(clips, b=b"replaced"))
    reclaim_space(store)
    assert (open_store(store)["a"].damaged, open_store(store)["b"].damaged) == (((0.25, 0.5),), ())
    assert "a is damaged at 0.2 to 0.5 s" in ovpipe("status")[1]
    assert '"damaged": {"a": [[0.25, 0.5]]}' in ovpipe("status", "--json")[1]
