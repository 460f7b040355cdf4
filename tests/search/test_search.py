import csv
import json
from dataclasses import replace

import av
import numpy as np
import pytest
from footage import numbered_frame, write_numbered
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.signal import find_peaks

from ovpipe.errors import InputError
from ovpipe.pipeline import Extractor, extract_features, open_store, search_store
from ovpipe.pipeline.datasets import Dataset, Video
from ovpipe.pipeline.search import scanning, whole_frames
from ovpipe.pipeline.search.peaks import DROP, best_peaks
from ovpipe.pipeline.storage import FeatureSet, save_features
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.vectors import unit

PLANTED = FeatureSet(encoder="planted", weights="0", fps=2, row_shape=(2,))
QUERY = np.array([1, 0], "f4")


def save(store, curves, name="set", made_by=PLANTED):
    """Rows with the given cosines to the query."""
    videos = {
        id: (3 * np.c_[curve, np.sqrt(1 - np.square(curve))], made_by.times(len(curve)))
        for id, curve in curves.items()
    }
    save_features(store, Dataset(name, tuple(map(Video, videos))), made_by, videos)


@pytest.fixture
def planted(monkeypatch):
    monkeypatch.setattr(Embedder, "_encoder", staticmethod(lambda texts: np.tile(QUERY, (len(texts), 1))))


def test_each_planted_moment_is_found_once_with_its_extent(tmp_path, planted):
    save(tmp_path, {"a": [0.1, 0.49, 0.5, 0.49, 0.5, 0.1, 0.1, 0.3], "b": [0.4], "c": [0.2, 0.2]})
    save(tmp_path, {"a": [0.1, 0.45, 0.1]}, name="other")
    save(
        tmp_path,
        {"a": [0.9]},
        made_by=FeatureSet(encoder="r", weights="1", fps=2, row_shape=(2,), family="resnet"),
    )
    found = search_store("x", store=tmp_path, top=4).results
    assert [(each.dataset, each.video, each.start, each.end) for each in found] == [
        ("set", "a", 0.25, 2.25),
        ("other", "a", 0.25, 0.75),
        ("set", "b", 0, 0.25),
        ("set", "a", 3.25, 3.75),
    ]
    assert [each.score for each in found] == pytest.approx([0.5, 0.45, 0.4, 0.3], abs=1e-3)
    assert found[0].best == 1


@settings(max_examples=12)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 16))
def test_any_blocks_give_the_moments_of_a_plain_scan(tmp_path_factory, lengths, block):
    folder, rng = tmp_path_factory.mktemp("store"), np.random.default_rng(lengths)
    save(folder, {str(number): rng.uniform(0, 0.1, rows) for number, rows in enumerate(lengths)})
    store = open_store(folder)
    curves = {id: unit(record.features) @ QUERY for id, record in store.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "BLOCK_ROWS", block)
        found = best_peaks([scanning.scan_store(store, QUERY)], top=3)
    leaders = sorted(curves, key=lambda id: -curves[id].max())
    assert found[0].video == leaders[0]
    assert all(id in {each.video for each in found} or curves[id].max() <= found[-1].score for id in leaders)
    for each in found:
        curve, times = curves[each.video], store[each.video].times
        inside = (each.start <= times) & (times < each.end)
        flanks = (np.convolve(inside, [1, 1, 1])[1:-1] > 0) & ~inside
        assert curve[inside].max() == pytest.approx(each.score)
        assert curve[inside].min() >= each.score - DROP > curve[flanks].max(initial=-1)


@pytest.mark.parametrize("seed", range(5))
def test_the_peaks_are_those_that_scipy_finds_prominent(seed):
    cosines = np.random.default_rng(seed).normal(0, 0.015, 200).cumsum()
    curve = scanning.Curve(np.arange(200.0), cosines)
    found = best_peaks([scanning.Scan(1, {"a": cosines.max()}, lambda _: curve)], top=200)
    expected, _ = find_peaks(np.pad(cosines, 1, constant_values=-2), prominence=DROP)
    assert sorted(each.best for each in found) == (expected - 1).tolist()


def test_every_finite_half_is_widened_exactly():
    halves = np.arange(2**16, dtype="u2").view("f2")
    finite = halves[np.isfinite(halves)]
    assert scanning.to_float32(finite).tobytes() == finite.astype("f4").tobytes()


def test_stored_rows_of_whole_frames_are_searched_too(tmp_path, planted):
    whole = replace(PLANTED, encoder="planted+whole", fps=1, settings={"framing": {"shortest_edge": None}})
    save(tmp_path, {"middle": [0.1, 0.4, 0.1, 0.1], "edge": [0.1] * 6})
    save(tmp_path, {"middle": [0.1, 0.1], "edge": [0.1, 0.5, 0.1]}, made_by=whole)
    save(tmp_path, {"only whole": [0.3]}, name="other", made_by=whole)
    save(tmp_path, {"edge": [0.9]}, made_by=replace(whole, weights="other", encoder="other"))
    found = search_store("x", store=tmp_path, encoder="planted", top=3).results
    assert [(each.video, each.best) for each in found] == [("edge", 1), ("middle", 0.5), ("only whole", 0)]


@pytest.fixture
def wide_videos(tmp_path, tiny_clip, monkeypatch):
    """Two videos with the same middle. Any text stands for the red edge of `b`, from 1 to 2 s."""
    frames = np.full((2, 3, 64, 256, 3), 128, np.uint8)
    frames[1, 1, :, :64] = 255, 0, 0
    (tmp_path / "clips").mkdir()
    for name, each in zip("ab", frames, strict=True):
        with av.open(tmp_path / f"clips/{name}.mov", "w") as file:
            stream = file.add_stream("png", 1, width=256, height=64, pix_fmt="rgb24")
            for frame in [*map(av.VideoFrame.from_ndarray, each), None]:
                file.mux(stream.encode(frame))
    extract_features(tmp_path / "clips", encoder=tiny_clip, store=tmp_path / "store")
    plain, red, _ = unit(
        Extractor(f"{tiny_clip}+whole", fps=1, cache=False)(frames[1], frame_rate=1).features
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(Embedder, "__call__", lambda *_: unit(red - plain)[None])


def test_the_edges_of_own_videos_are_encoded_once(ovpipe, wide_videos, tmp_path):
    for first_time in (True, False):
        _, out, err = ovpipe("search", "red", "--top", 1, "--json")
        assert [(each["video"], each["best"]) for each in json.loads(out)["results"]] == [("b", 1)]
        assert ("encoding whole frames" in err) == first_time
    (tmp_path / "clips/b.mov").unlink()
    code, out, err = ovpipe("search", "red")
    assert (code, len(out.splitlines())) == (0, 2)
    assert "only the middle" in err


def test_the_edges_of_a_large_dataset_wait_to_be_asked_for(ovpipe, wide_videos, monkeypatch):
    monkeypatch.setattr(whole_frames, "MOST_SECONDS_UNASKED", 5)
    _, middles, err = ovpipe("search", "red", "--top", 1)
    assert "--whole-frames adds the edges" in err
    assert ovpipe("search", "red", "--top", 1, "--no-whole-frames")[1:] == (middles, "")
    assert float(ovpipe("search", "red", "--top", 1, "--whole-frames")[1].split()[0]) > float(
        middles.split()[0]
    )


def test_an_image_or_a_stretch_finds_its_own_frames(tmp_path, tiny_clip):
    path = write_numbered(tmp_path / "a.mp4", 40, rate=4)
    Image.fromarray(numbered_frame(13)).save(tmp_path / "frame.png")
    extract_features(path, encoder=tiny_clip, store=tmp_path / "store")
    for like, seconds in ((tmp_path / "frame.png", 3.25), (f"{path}@6-6.25", 6)):
        (found,) = search_store(like=like, top=1, store=tmp_path / "store", whole_frames=False).results
        assert (found.best, found.score) == (seconds, pytest.approx(1, abs=0.01))


def test_hits_go_to_a_table_subtitles_and_clips(ovpipe, tmp_path, planted):
    for name, curve in (("set", [0.1, 0.5, 0.1]), ("other", [0.4])):
        video = Video("a", str(write_numbered(tmp_path / f"{name}.mp4", 120)), window=(2, 4))
        rows = np.c_[curve, np.sqrt(1 - np.square(curve))], PLANTED.times(len(curve))
        save_features(tmp_path / "store", Dataset(name, (video,)), PLANTED, {"a": rows})
    (tmp_path / "other.mp4").unlink()
    code, _, err = ovpipe("search", "a dive", "--out", "hits.csv", "--clips", "hits")
    assert (code, "Cannot cut clips" in err) == (1, True)
    rows = list(csv.reader((tmp_path / "hits.csv").read_text().splitlines()))[1:]
    assert [row[:4] for row in rows] == [
        ["set/a", "a dive", "0.25", "0.75"],
        ["other/a", "a dive", "0.0", "0.25"],
    ]
    assert [path.name for path in (tmp_path / "hits").iterdir()] == ["set-a_0000.25-0000.75_a-dive.mp4"]
    ovpipe("search", "a dive", "--top", 1, "--out", "hits.srt")
    assert "00:00:02,250 --> 00:00:02,750" in (tmp_path / "hits.srt").read_text()


def test_a_bad_place_is_refused_before_the_search(tmp_path):
    save(tmp_path / "store", {"a": [0]})  # Its encoder does not exist, so a search would fail otherwise.
    (tmp_path / "mine.srt").write_text("My own subtitles")
    with pytest.raises(InputError, match="not an earlier result"):
        search_store("x", store=tmp_path / "store", out=tmp_path / "mine.srt")


def test_a_file_in_two_datasets_is_found_once(tmp_path, tiny_clip):
    (tmp_path / "clips").mkdir()
    path = write_numbered(tmp_path / "clips/a.mp4", 3)
    (tmp_path / "labels.csv").write_text("video,label\nclips/a.mp4,wave\n")
    for source in ("clips", "labels.csv"):
        extract_features(tmp_path / source, encoder=tiny_clip, store=tmp_path / "store")
    assert [each.path for each in search_store("stripes", store=tmp_path / "store").results] == [str(path)]


@pytest.mark.parametrize(
    ("text", "top", "advice"),
    [
        (" ", 1, "Say what"),
        ("x", 0, "--top"),
        ("x", 1, "--encoder clip"),
        ("my photo.JPG", 1, "--like 'my photo.JPG'"),
        ("a.mp4@1.5-2", 1, "--like a.mp4@1.5-2"),
    ],
)
def test_a_mistake_gets_advice(tmp_path, text, top, advice):
    save(
        tmp_path,
        {"a": [0]},
        made_by=FeatureSet(encoder="r", weights="1", fps=2, row_shape=(2,), family="resnet"),
    )
    with pytest.raises(InputError, match=advice):
        search_store(text, top=top, store=tmp_path)
