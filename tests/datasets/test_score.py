"""`ovpipe score` names, splits and times its truth as `features` does."""

import json
import shutil
from pathlib import Path

import pytest

from ovpipe.errors import InputError
from ovpipe.pipeline import score_detections
from ovpipe.pipeline.datasets import PROTOCOLS, Video, gather_videos, load_dataset, match_videos
from ovpipe.pipeline.scoring.truth import with_truth


def found(*videos):
    return "video,label,start,end,score\n" + "".join(f"{video},x,1,2.5,1\n" for video in videos)


def truth(*videos):
    return "video,label,start,end\n" + "".join(f"{video},x,1,2.5\n" for video in videos)


@pytest.mark.parametrize(
    ("names", "ids", "expected"),
    [
        ("1 2", "dir/1 dir/2 other/1", "dir/1 dir/2"),
        ("1 sub/1", "dir/1 dir/sub/1", "dir/1 dir/sub/1"),
        ("1 2 3", "other/1 2 3", "- 2 3"),
        ("1", "dir/1 other/1", "-"),
        ("day/a day/b", "a b", "a b"),
        ("day/a night/a", "a", "- -"),
        ("day/a a", "a", "- a"),
        ("v_a CAFE\u0301.MP4 v_aaaaaaaaa", "a caf\xe9 aaaaaaaaa", "a caf\xe9 -"),
    ],
)
def test_names_from_another_folder_match_where_there_is_no_doubt(names, ids, expected):
    matches = match_videos(names.split(), list(map(Video, ids.split())))
    assert [matches.get(name, "-") for name in names.split()] == expected.split()


def test_a_folders_ids_meet_the_csv_beside_it(make):
    for name in ("dir/1", "dir/2", "other/1"):
        make(f"{name}.mp4")
    labels = make("labels.csv", truth("dir/1.mp4", "dir/2.mp4") + "other/1,x,7,8\n")
    videos = gather_videos("dir")
    assert score_detections(
        make("found.csv", found(*(v.id for v in videos))), truth=labels
    ).average == pytest.approx(2 / 3)
    assert [video.annotations[0].start for video in with_truth(videos, labels)] == [1, 1]
    assert with_truth(gather_videos("other"), labels)[0].annotations[0].start == 7


def test_the_split_is_the_one_that_features_drew(make):
    names = [f"clips/v{number}" for number in range(20)]
    for name in names:
        make(f"{name}.mp4")
    labels = make("labels.csv", truth(*names) + "v0,x\nv1.mp4,x\n")
    for dataset in (load_dataset(labels), load_dataset("clips", annotations=labels)):
        tested = [video.id for video in dataset.videos if video.split == "test"]
        assert score_detections(make("found.csv", found(*tested)), truth=labels, split="test").average == 1


def test_whole_video_labels_are_named(make, caplog):
    predictions = make("found.csv", found("a"))
    assert score_detections(predictions, truth=make("labels.csv", truth("a") + "b,y,,\n")).average == 1
    assert "for a whole video, such as 'y' in b" in caplog.text
    with pytest.raises(InputError, match="labels are for whole videos"):
        score_detections(predictions, truth=make("labels.csv", "video,label\na,x"))


def test_the_truth_brings_its_own_thresholds(make):
    action = {"label": "x", "segment": [1, 2.5]}
    make("v1-3.json", {"database": {"aaaaaaaaaaa": {"annotations": [action]}}})
    manifest = make("anet.toml", 'annotations = "v1-3.json"')
    scores = score_detections(make("found.csv", found("v_aaaaaaaaaaa")), truth=manifest)
    assert len(scores.map) == len(PROTOCOLS["activitynet"].tiou) == 10


def test_truth_in_frames_needs_a_rate(ovpipe, make, data):
    command = (
        "score",
        make("found.csv", found("a").replace("x", "groom")),
        "--truth",
        "frame_numbers.csv",
        "--json",
        "--time-unit",
        "frames",
    )
    shutil.copy(data / "reported/frame_numbers.csv", Path())
    assert "--videos" in ovpipe(*command)[2]
    for option in (("--videos", data / "reported"), ("--frame-rate", 30)):
        assert json.loads(ovpipe(*command, *option)[1])["average"] == 1


def test_one_video_to_exclude_needs_no_list(make):
    rows = "video,label,start,end,score\n1,x,0,1,1\n2,x,0,1,1\n"
    truth = make("labels.csv", rows + "12,x,0,1,1\n")
    assert score_detections(make("found.csv", rows), truth=truth, exclude="12").average == 1
