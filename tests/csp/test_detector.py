"""`Detector` and `ovpipe detect`, from files to segments."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from footage import write_numbered
from PIL import Image

from ovpipe.errors import InputError
from ovpipe.pipeline import Detector, detect_actions, evaluate_csp, extract_features, train_csp
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.extraction import as_video
from ovpipe.pipeline.extraction.engine import Engine

QUERIES = ["waving", "clapping"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("video") / "a.mp4", 120)


@pytest.fixture(scope="module")
def detector(tiny_clip):
    return Detector(tiny_clip, concepts=["scenes"])


def test_every_form_of_a_video_gives_one_answer(detector, video):
    expected = detector(video, QUERIES, threshold=0)
    assert {each.label for each in expected} == set(QUERIES)
    for form in (video.read_bytes(), io.BytesIO(video.read_bytes())):
        assert detector(form, QUERIES, threshold=0) == expected
    frames = np.stack([frame for _, frame in read_frames(video, fps=8)])
    assert max(each.end for each in detector(frames, QUERIES, threshold=0, frame_rate=8)) == max(
        each.end for each in expected
    )
    with pytest.raises(InputError, match="failed"):
        detector(b"not a video", QUERIES)


@pytest.mark.parametrize(
    ("shape", "suffix", "views"),
    [
        ((4, 32, 64), "", 2),
        ((4, 64, 32), "", 2),
        ((4, 32, 32), "", 1),
        ((4, 32, 96), "", 1),
        ((60, 32, 64), "", 1),
        ((4, 32, 64), "+whole", 1),
    ],
)
def test_both_ends_of_the_frame_are_seen_in_a_short_oblong_video(tiny_clip, shape, suffix, views):
    detector = Detector(tiny_clip + suffix, concepts=["scenes"])
    frames = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    with as_video(frames, 1) as video:
        for _ in ("encoded", "cached"):
            ((_, searched),) = detector.each([video], detector.ask(QUERIES))
            assert (len(searched.footage.views) or 1) == views


def test_an_encoder_that_squashes_its_frames_has_no_ends(tiny_clip, tmp_path):
    squashing = shutil.copytree(tiny_clip, tmp_path / "squashing")
    config = json.loads((squashing / "open_clip_config.json").read_text())
    config.setdefault("preprocess_cfg", {})["resize_mode"] = "squash"
    (squashing / "open_clip_config.json").write_text(json.dumps(config))
    detector = Detector(str(squashing), concepts=["scenes"])
    with as_video(np.zeros((4, 32, 64, 3), np.uint8), 1) as video:
        ((_, searched),) = detector.each([video], detector.ask(QUERIES))
    assert not searched.footage.views
    with pytest.raises(InputError, match="whole frame already"):
        Detector(f"{squashing}+start")


def test_an_example_is_compared_with_whole_frames(detector, tmp_path):
    frames = np.random.default_rng(1).integers(256, size=(4, 32, 64, 3), dtype=np.uint8)
    Image.fromarray(frames[0]).save(tmp_path / "photo.png")
    with as_video(frames, 1) as video:
        for like, views in (([], 2), ([tmp_path / "photo.png"], 0)):
            ((_, searched),) = detector.each([video], detector.ask(QUERIES, like))
            assert len(searched.footage.views) == views


def test_mistakes_in_training_are_named_before_torch_loads(tmp_path):
    program = """
import sys
from ovpipe import errors, pipeline
for command in (pipeline.train_csp, pipeline.evaluate_csp, pipeline.benchmark_csp):
    try:
        command()
    except errors.InputError:
        print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=tmp_path) == "False\n" * 3


def test_a_second_question_loads_no_model_and_no_decoder(detector, video, tiny_clip):
    expected = len(detector(video, QUERIES, threshold=0))
    program = f"""
import sys
from ovpipe.pipeline import detect_actions
options = dict(encoder={tiny_clip!r}, concepts=["scenes"], threshold=0)
found = detect_actions([{str(video)!r}], queries={QUERIES}, **options)
print(len(found.results["a"]), [name for name in ("torch", "av", "scipy") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{expected} []\n"


@pytest.mark.parametrize("trained", [False, True])
def test_eval_scores_what_detect_finds_in_stored_rows(tiny_clip, tmp_path, monkeypatch, trained):
    monkeypatch.chdir(tmp_path)
    for name, frames in (("a", 90), ("b", 100)):
        write_numbered(tmp_path / f"{name}.mp4", frames)
    (tmp_path / "l.csv").write_text(
        "video,label,start,end,split\na.mp4,waving,1,2,train\nb.mp4,waving,0,2,test\n"
    )
    extract_features("l.csv", encoder=tiny_clip)
    checkpoint = train_csp(recipe="quick", changes=["schedule.steps=2"]).checkpoint.path if trained else None
    evaluate_csp(untrained=not trained, predictions="found.json")
    monkeypatch.setattr(Engine, "__init__", lambda *_: pytest.fail("Nothing should be decoded."))
    options = {"checkpoint": checkpoint} if trained else {"queries": ["waving"], "encoder": tiny_clip}
    found = detect_actions(["b.mp4"], threshold=0, **options).to_json()["results"]["b"]
    scored = json.loads((tmp_path / "found.json").read_text())["results"]["b"]
    assert sorted(found, key=str) == sorted(scored, key=str) != []


def test_real_clips_are_told_apart_by_text_and_by_example(data, tmp_path):
    clips = data / "videos" / "ucf101"
    for name, clip in (
        ("pitch", "BaseballPitch/v_BaseballPitch_g07_c07"),
        ("table", "Billiards/v_Billiards_g03_c04"),
    ):
        shutil.copy(clips / f"{clip}.avi", tmp_path / f"{name}.avi")
    (tmp_path / "broken.mp4").write_text("not a video")
    _, picture = next(read_frames(max((clips / "Billiards").iterdir()), fps=1))
    Image.fromarray(picture).save(tmp_path / "photo.png")
    found = detect_actions(
        [tmp_path / name for name in ("pitch.avi", "table.avi", "broken.mp4")],
        queries=["baseball pitch", "billiards", "Billiards", "knitting"],
        like=[str(tmp_path / "photo.png")],
        encoder="clip-b32",
        concepts=["scenes"],
        out=tmp_path / "found.csv",
        report=tmp_path / "found.html",
    )
    labels = {id: {each.label for each in found} for id, found in found.results.items()}
    assert labels == {"pitch": {"baseball pitch"}, "table": {"billiards", "photo"}}
    assert [failure.video.id for failure in found.failures] == ["broken"]
    with (tmp_path / "found.csv").open(encoding="utf-8-sig") as table:
        assert len(list(csv.DictReader(table))) == sum(map(len, found.results.values()))
    assert "baseball pitch" in (tmp_path / "found.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": []}, "Say what"),
        ({"queries": [" "]}, "empty"),
        ({"queries": ["a"], "threshold": 50}, "0 and 1"),
    ],
)
def test_mistakes_are_named(detector, video, options, message):
    with pytest.raises(InputError, match=message):
        detector(video, **options)


def test_a_mistyped_store_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="no store"):
        Detector(store=tmp_path / "stoer")


def test_a_picture_that_stalls_each_second_still_shows_the_swing(data):
    frames = np.stack([frame for _, frame in read_frames(data / "videos/golf/45.mp4", fps=30)])
    numbers = np.arange(len(frames))
    stalling = frames[np.minimum(numbers, numbers // 30 * 30 + 18)]
    best = max(Detector("clip-b32")(stalling, ["golf swing"], frame_rate=30), key=lambda one: one.score)
    assert (best.start, best.end) == pytest.approx((4.4, 6.3), abs=0.6)
