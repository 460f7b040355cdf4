"""The readers on the datasets' real files, against counts made without them."""

import csv
import json
from collections import Counter

import pytest

from ovpipe.pipeline.datasets import (
    in_seconds,
    is_consistent,
    load_dataset,
    ratings_agree,
    read_annotations,
)


def by_id(videos):
    return {video.id: video for video in videos}


def videos_by_split(videos):
    return Counter(video.split for video in videos)


def instances_by_split(videos):
    return Counter(video.split for video in videos for _ in video.annotations)


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("place", ["thumos14/official", "thumos14"])
def test_official_thumos_wins_over_repackagings_beside_it(data, place):
    videos = read_annotations(data / "annotations" / place)
    assert instances_by_split(videos) == {"train": 3007, "test": 3358}
    assert videos_by_split(videos) == {"train": 200, "test": 213}
    assert len({action.label for video in videos for action in video.annotations}) == 20
    assert by_id(videos)["video_test_0001292"].annotations == ()  # It has only Ambiguous segments.


@pytest.mark.parametrize(("file", "test_videos"), [("opentad.json", 211), ("afsd.json", 210)])
def test_thumos_repackagings_keep_ids_and_roles(data, file, test_videos):
    official = by_id(read_annotations(data / "annotations/thumos14/official"))
    videos = by_id(read_annotations(data / "annotations/thumos14" / file))
    assert videos_by_split(videos.values()) == {"train": 200, "test": test_videos}
    assert all(video.split == official[id].split for id, video in videos.items())
    assert set(videos["video_test_0000896"].annotations) == set(official["video_test_0000896"].annotations)


def test_activitynet_has_the_same_ids_in_both_forms(data):
    official = read_annotations(data / "annotations/activitynet/v1-2.json")
    assert len(official) == 8907
    assert instances_by_split(official).total() == 9869
    bsn = read_annotations(data / "annotations/activitynet/v1-3")
    assert videos_by_split(bsn) == {"train": 9649, "test": 4728, None: 4851}
    assert {len(video.id) for video in (*official, *bsn)} == {11}
    assert "v_Vg4a8igc0" in by_id(official).keys() & by_id(bsn).keys()
    assert sum(action.end <= action.start for video in bsn for action in video.annotations) == 12


@pytest.mark.parametrize(
    ("name", "folder", "found"),
    [
        ("thumos", "thumos14", {"video_test_0000946": "test", "video_validation_0000949": "train"}),
        ("activitynet", "activitynet", {"GGSY1Qvo990": "test", "ZNVhz7ctTq0": "train"}),
    ],
)
def test_real_videos_are_found(data, name, folder, found):
    dataset = load_dataset(name, videos=data / "videos" / folder, annotations=data / "annotations" / folder)
    assert {video.id: video.split for video in dataset.videos if video.path} == found


def test_kinetics(data):
    videos = read_annotations(data / "annotations/kinetics")
    assert videos_by_split(videos) == {"val": 19906, "test": 200}
    assert instances_by_split(videos) == {"val": 19906}
    assert len({action.label for video in videos for action in video.annotations}) == 400
    assert by_id(videos)["--6bJUbfpnQ_000017_000027"].split == "test"


def test_countix_keeps_every_row_and_counts_from_the_clip(data):
    for split in ("train", "val", "test"):
        path = data / f"annotations/countix/countix_{split}.csv"
        videos = read_annotations(path)
        assert instances_by_split(videos) == {split: len(rows_of(path))}
        assert all(0 <= count.start < count.end < 10.001 for video in videos for count in video.annotations)


def test_countix_clips_in_two_splits_stay_in_test_alone(data):
    videos = read_annotations(data / "annotations/countix")
    assert instances_by_split(videos) == {"train": 4502, "val": 1427, "test": 2642}
    counts = by_id(videos)["4-YmQKoHYmw_000311_000321"].annotations
    assert [(c.count, c.start, c.end) for c in counts] == [(2, 0, 5.005005), (3, 6.039373, 9.726393)]


def test_repcount_dirt(data):
    videos = by_id(read_annotations(data / "annotations/repcount"))
    assert videos_by_split(videos.values()) == {"train": 758, "val": 131, "test": 152}
    assert [id for id, video in videos.items() if not video.annotations] == ["stu6_44"]
    counts = {id: video.annotations[0] for id, video in videos.items() if video.annotations}
    assert {id for id, count in counts.items() if count.count == 0} == {"stu9_67", "train143"}
    disagreeing = {id for id, count in counts.items() if len(count.cycle_frames) != count.count}
    assert disagreeing == {"stu6_5", "stu4_3", "test118", "stu4_5"}


def test_repcount_frames_become_the_seconds_in_the_sample_labels(data):
    frames = by_id(read_annotations(data / "annotations/repcount"))
    seconds = by_id(read_annotations(data / "videos/repetitions/labels.csv"))
    for id, frame_rate in {"stu1_40": 24, "test2021": 14, "test2315": 30}.items():
        (count,), (expected,) = in_seconds(frames[id], frame_rate).annotations, seconds[id].annotations
        assert len(count.cycles) == count.count == expected.count
        assert (count.start, count.end) == pytest.approx((expected.start, expected.end), abs=1e-3)


def test_the_agreement_rule_gives_the_released_agreements(data):
    path = data / "annotations/ovr/ovr_kinetics_excerpt.json"
    videos = read_annotations(path)
    assert videos_by_split(videos) == {"train": 14, "test": 6}
    assert all(is_consistent(video) for video in videos if video.split == "test")
    for video, record in zip(videos, json.loads(path.read_text()), strict=True):
        for rating, released in zip(video.annotations, record["ovr_annotations"], strict=True):
            others = [(k, other) for k, other in enumerate(video.annotations) if other is not rating]
            agreeing = [k for k, other in others if ratings_agree(rating, other)]
            assert agreeing == released["inter_rater_agreement"]


def test_truth_tables_are_read_exactly(data):
    path = data / "detections/0.truth.csv"
    read = [(v.id, a.start, a.end, a.label) for v in read_annotations(path) for a in v.annotations]
    written = [(r["video-id"], float(r["t-start"]), float(r["t-end"]), r["label"]) for r in rows_of(path)]
    assert sorted(read) == sorted(written)


def test_the_repetition_labels_load_as_a_users_csv(data):
    dataset = load_dataset(data / "videos/repetitions/labels.csv")
    assert len(dataset.videos) == 35
    assert instances_by_split(dataset.videos).total() == 36
    assert videos_by_split(dataset.videos).keys() == {"train", "test"}
    folder = load_dataset(data / "videos/repetitions")
    assert {(v.id, v.path) for v in dataset.videos} == {(v.id, v.path) for v in folder.videos}
