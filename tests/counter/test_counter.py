import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from counting_workouts import join
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import gaussian_filter

from ovpipe.errors import InputError
from ovpipe.pipeline import Counter, count_repetitions, extract_features, filter_clips
from ovpipe.pipeline.counting.naming import choose_texts
from ovpipe.pipeline.counting.records import Bout, Count
from ovpipe.pipeline.counting.staging import FPS, Camera, write_video
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.extraction import extractor
from ovpipe.pipeline.storage.tasks import open_for_counting


def bouncing(count, period=12):
    for frame in range(count * period):
        picture = Image.new("RGB", (96, 96), "grey")
        ImageDraw.Draw(picture).circle((48, 48 + 25 * np.cos(2 * np.pi * frame / period)), 12, "red")
        yield picture


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "ball.mp4"
    write_video(path, bouncing(5))
    return path


def test_a_path_bytes_a_file_and_frames_count_alike(ball):
    counter, frames = Counter(), np.stack([frame for _, frame in read_frames(ball, fps=FPS)])
    found = counter(ball)
    assert (found.count, found.seconds) == (5, 2)
    with ball.open("rb") as file:
        assert counter(ball.read_bytes()) == counter(file) == found
    assert counter(frames, frame_rate=FPS).repetitions == pytest.approx(found.repetitions, abs=0.02)
    with pytest.raises(InputError, match="failed"):
        counter(b"no video")


@pytest.mark.parametrize(("period", "reach"), [(12, 0.3), (20, 0.6), (60, 0.9)])
def test_a_pendulum_whose_two_ends_look_alike_is_not_counted_double(period, reach):
    frames = []
    for angle in reach * np.cos(2 * np.pi * np.arange(6 * period) / period):
        picture = Image.new("RGB", (96, 96), "grey")
        ImageDraw.Draw(picture).circle((48 + 60 * np.sin(angle), 5 + 60 * np.cos(angle)), 8, "gold")
        frames.append(np.asarray(picture))
    assert Counter()(np.stack(frames), frame_rate=FPS).count == 6


def test_a_small_subject_is_counted_while_the_scene_goes_by():
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(160, 640)), 3)
    scene, frames = (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8), []
    for number in range(7 * 25):
        picture = Image.fromarray(scene[:, 2 * number : 2 * number + 160]).convert("RGB")
        ImageDraw.Draw(picture).circle((50, 100 + 6 * np.cos(2 * np.pi * number / 25)), 8, "white", "black")
        frames.append(np.asarray(picture))
    assert Counter()(np.stack(frames), frame_rate=FPS).count == 7


def test_two_sides_that_take_turns_count_each():
    frames = []
    for number in range(8 * 20):
        picture = Image.new("RGB", (160, 160), "grey")
        for side, (shoulder, outward) in enumerate([(65, -1), (95, 1)]):
            angle = (1 - np.cos(2 * np.pi * number / 20)) * (number // 20 % 2 == side)
            hand = shoulder + outward * 45 * np.sin(angle), 80 + 45 * np.cos(angle)
            ImageDraw.Draw(picture).line([(shoulder, 80), hand], "white", 9)
        frames.append(np.asarray(picture))
    assert Counter()(np.stack(frames), frame_rate=FPS).count == 8


def test_stored_rows_are_not_encoded_again(ball, tmp_path, monkeypatch):
    extract_features(ball, encoder="resnet-flow", store=tmp_path)
    monkeypatch.delattr(extractor, "encode_and_answer")
    assert Counter(store=tmp_path, cache=False)(ball).count == 5


def test_scoring_takes_the_rows_with_flow_where_a_store_has_older_ones_too(ball, tmp_path):
    (tmp_path / "counts.csv").write_text(f"video,count,split\n{ball},5,test\n")
    for encoder in ("resnet-smooth", "resnet-flow"):
        extract_features(tmp_path / "counts.csv", encoder=encoder, store=tmp_path / "store")
    assert open_for_counting(tmp_path / "store", None, None, None).feature_set.encoder == "resnet-flow"


def test_a_second_count_needs_neither_torch_nor_a_decoder(ball):
    count_repetitions(ball)
    script = (
        "import sys; from ovpipe.pipeline import count_repetitions as count\n"
        "print(count(sys.argv[1]).results['ball'].count, *{'torch', 'av', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, ball], text=True) == "5\n"


def test_json_and_a_table_hold_the_bouts_and_a_failure_loses_neither(ball, ovpipe, tmp_path):
    (tmp_path / "empty.mp4").touch()
    write_video(tmp_path / "still.mp4", [next(bouncing(1))] * 30)
    status, out, _ = ovpipe("count", ball, "empty.mp4", "still.mp4", "--json", "--out", "counts.csv")
    (bout,) = json.loads(out)["results"]["ball"]["bouts"]
    assert (status, bout["count"], bout["label"]) == (1, 5, None)
    assert 0.5 < bout["confidence"] <= 1
    rows = csv.DictReader((tmp_path / "counts.csv").read_text("utf-8-sig").splitlines())
    assert [(row["video"], row["count"]) for row in rows] == [("ball", "5"), ("still", "0")]


@pytest.mark.parametrize(
    ("logits", "texts"),
    [
        ([[-2], [-6], [-3]], [0, -1, 0]),
        ([[-2.3], [-4.3]], [0, 0]),
        ([[-12]], [-1]),
        ([[-2, -6], [-4, -5]], [0, 1]),
        ([[-2, -8], [-3, -7]], [0, 0]),
    ],
    ids=["two sets among others", "in two settings", "absent", "each text is expected", "but not forced"],
)
def test_choosing_each_bouts_text(logits, texts):
    assert choose_texts(np.array(logits)).tolist() == texts


def test_a_real_video_against_its_labels(data):
    found = Counter()(data / "videos/repetitions/023_fitness.mp4")
    ends = np.array([17, 34, 51, 68, 86, 102, 120]) / 29
    assert found.repetitions == pytest.approx((np.r_[0, ends[:-1]] + ends) / 2, abs=4 / FPS)


def test_a_pan_across_a_still_picture_is_no_rhythm(data, tmp_path):
    _, frame = next(read_frames(data / "videos/repetitions/023_fitness.mp4", fps=1))
    camera = Camera.moving(90, np.random.default_rng(0), pan=1, shake=0.3)
    write_video(tmp_path / "pan.mp4", camera.film([Image.fromarray(frame)] * 90))
    assert Counter()(tmp_path / "pan.mp4").count == 0


def test_a_workout_is_counted_by_exercise(data, tmp_path):
    names = ("022_fitness", "000_rope_beach", "086_kitchen")
    frames = (
        frame for name in names for _, frame in read_frames(data / f"videos/repetitions/{name}.mp4", fps=FPS)
    )
    write_video(
        tmp_path / "workout.mp4", (ImageOps.pad(Image.fromarray(frame), (400, 224)) for frame in frames)
    )
    texts = ["skipping rope", "pull-ups", "Pull-ups", "swimming"]
    found = count_repetitions(tmp_path / "workout.mp4", text=texts).results["workout"]
    assert found.counts == {"skipping rope": 17, "pull-ups": 5, "swimming": 0}
    assert [bout.label for bout in found.bouts] == ["pull-ups", "skipping rope"]


def test_the_clip_filter_keeps_spins_and_drops_a_pitch(data):
    videos = [
        data / "videos/repetitions/005_bmx.mp4",
        data / "videos/ucf101/BaseballPitch/v_BaseballPitch_g08_c05.avi",
    ]
    assert list(filter_clips(videos).scores) == ["005_bmx"]


def test_a_doubtful_name_is_not_given_with_confidence(data):
    counter, video = Counter(), data / "videos/repetitions/022_fitness.mp4"
    right, wrong = (counter(video, [text]).bouts for text in ("pull-ups", "squats"))
    assert right[0].confidence > 0.6 > max((bout.confidence for bout in wrong), default=0)


@pytest.mark.parametrize("dip", [False, True], ids=["dissolve", "dip to black"])
def test_exercises_that_fade_into_each_other_are_bouts_of_their_own(data, tmp_path, dip):
    paths = [next(data.glob(f"videos/repetitions/{number}_*")) for number in ("007", "022", "020")]
    frames, ends = join(paths, 8, dip)
    write_video(tmp_path / "workout.mp4", frames)
    bouts = Counter()(tmp_path / "workout.mp4").bouts
    assert [bout.count for bout in bouts] == pytest.approx([5, 5, 5], abs=1)
    assert [bout.end for bout in bouts] == pytest.approx(ends[1:], abs=0.8)


def test_the_summary_says_how_much_of_the_total_is_in_doubt():
    sure, unsure = Bout(0, 2, (0.5, 1.5), 0.9, label="squats"), Bout(3, 4, (3.5,), 0.7, label="squats")
    assert Count((sure,), texts=("squats",)).describe().startswith("2 repetitions (squats 2)\n")
    assert Count((sure, unsure)).describe().startswith("3 repetitions, 1 of them in doubt\n")


@pytest.mark.parametrize("hertz", [5, 10])
def test_a_flickering_lamp_changes_no_count(data, hertz):
    times, frames = map(
        np.stack, zip(*read_frames(data / "videos/repetitions/028_bar_lift.mp4", fps=FPS), strict=True)
    )
    gains = 0.95 + 0.05 * np.sin(2 * np.pi * hertz * times, dtype=np.float32)
    assert Counter()((frames * gains[:, None, None, None]).astype(np.uint8), frame_rate=FPS).count == 7
