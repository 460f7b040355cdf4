"""The loaded Extractor: what it takes, and that it encodes nothing twice."""

import gc
import io
import shutil
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import psutil
import pytest
from footage import numbered_frame, write_numbered
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from stand_in import replace_in_secret

from ovpipe.errors import InputError
from ovpipe.pipeline import Extractor, extract_features, open_store
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.decoding.pool import DecoderPool
from ovpipe.pipeline.extraction import as_video, extract_together, remembering
from ovpipe.pipeline.extraction.batching import Batcher
from ovpipe.pipeline.extraction.patchwork import Patchwork
from ovpipe.pipeline.storage import fingerprints
from ovpipe.pipeline.storage.rows import Rows


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/ovpipe/rows"


@pytest.fixture
def clip(tmp_path):
    """Ten seconds."""
    return write_numbered(tmp_path / "clip.mp4", 100, rate=10)


@pytest.fixture(scope="module")
def uncached(tiny_clip):
    return Extractor(tiny_clip, cache=False)


@pytest.fixture
def frames_encoded(monkeypatch):
    """Gives the count since it was last called."""
    counts, real = [], Batcher.add
    monkeypatch.setattr(
        Batcher, "add", lambda *arguments: counts.append(len(arguments[-1])) or real(*arguments)
    )
    return lambda: sum(counts.pop() for _ in counts[:])


def same(ours, theirs):
    return np.array_equal(ours.times, theirs.times) and np.array_equal(ours.features, theirs.features)


def test_every_form_of_a_video_gives_the_same_rows(uncached, clip, tmp_path):
    expected = uncached(clip)
    frames = np.stack([frame for _, frame in read_frames(clip, fps=10)])
    (folder := tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{number}.png")
    with clip.open("rb") as file:
        file.read(100)
        assert same(uncached(file), expected)
        assert file.tell() == 100
    assert same(uncached(clip.read_bytes()), expected)
    assert same(uncached(frames, frame_rate=10), expected)
    assert same(uncached(folder, frame_rate=10), expected)
    assert len(uncached(frames, frame_rate=20).times) == len(expected.times) // 2 == 20


@given(
    st.integers(1, 5), st.integers(1, 40), st.integers(1, 70), st.sampled_from([0.3, 25, 30000 / 1001, 240])
)
def test_an_array_of_frames_reaches_the_decoders_unchanged(count, height, width, frame_rate):
    frames = np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)[..., ::-1]
    with as_video(frames, frame_rate) as video:
        assert np.array_equal([frame for _, frame in read_frames(video.path, fps=frame_rate)], frames)


@pytest.mark.parametrize(
    ("video", "frame_rate", "message"),
    [
        (np.zeros((2, 8, 8, 3), np.uint8), None, "needs a frame_rate"),
        (np.zeros((2, 3, 8, 8), np.uint8), 30, r"not uint8 \(2, 3, 8, 8\)"),
        (np.zeros((2, 8, 8, 3)), 30, "not float64"),
        ("clip.mp4", 30, "states its own"),
        ("absent.mp4", None, "absent failed.*No such file"),
        (b"", None, "empty"),
        (io.StringIO(), None, "binary mode"),
    ],
)
def test_what_cannot_be_used_is_named(uncached, video, frame_rate, message):
    with pytest.raises(InputError, match=message):
        uncached(video, frame_rate=frame_rate)


def test_a_video_is_known_by_its_content(tiny_clip, clip, tmp_path, frames_encoded):
    first = Extractor(tiny_clip)(clip)
    assert frames_encoded() == 40
    extractor = Extractor(tiny_clip)
    for again in (clip, shutil.copy(clip, tmp_path / "copy.mov"), clip.read_bytes()):
        assert np.array_equal(extractor(again).features, first.features)
    assert frames_encoded() == 0
    write_numbered(clip, 20, rate=10)
    assert len(extractor(clip).times) == frames_encoded() == 8
    assert len(Extractor(tiny_clip, fps=2)(clip).times) == frames_encoded() == 4


def test_rows_of_a_file_that_changed_under_the_decoder_are_not_cached(tiny_clip, clip, cache, monkeypatch):
    def replace_and_submit(pool, tasks, real=DecoderPool.submit):
        write_numbered(clip, 20, rate=10)
        real(pool, tasks)

    monkeypatch.setattr(DecoderPool, "submit", replace_and_submit)
    list(Extractor(tiny_clip).each([Video("clip", str(clip))]))
    assert not cache.exists()


def test_a_large_file_is_read_once_to_know_it(tiny_clip, clip, monkeypatch):
    monkeypatch.setattr(remembering, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(fingerprints, "SETTLED_NS", 0)
    expected = Extractor(tiny_clip)(clip)
    monkeypatch.delattr(remembering, "fingerprint")
    assert same(Extractor(tiny_clip).known(Video("clip", str(clip))), expected)


def test_no_file_is_read_to_know_it_before_decoding_starts(tiny_clip, clip, tmp_path, monkeypatch):
    events, read, submit = [], remembering.fingerprint, DecoderPool.submit
    monkeypatch.setattr(remembering, "fingerprint", lambda path: events.append("read") or read(path))
    monkeypatch.setattr(DecoderPool, "submit", lambda *given: events.append("decode") or submit(*given))
    list(Extractor(tiny_clip).each([clip, write_numbered(tmp_path / "other.mp4", 20)]))
    assert events == ["decode", "read", "read"]


def test_a_window_of_a_large_file_is_cached_without_reading_it(tiny_clip, clip, monkeypatch, frames_encoded):
    monkeypatch.setattr(remembering, "LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(fingerprints, "SETTLED_NS", 0)
    monkeypatch.delattr(remembering, "fingerprint")
    extractor, window = Extractor(tiny_clip), Video("part", str(clip), (2, 4))
    assert same(extractor(window), extractor(window))
    assert frames_encoded() == 8
    replace_in_secret(clip, clip.read_bytes())
    assert extractor.known(window) is None


def test_features_takes_whole_videos_from_the_cache(tiny_clip, clip, tmp_path, frames_encoded):
    extractor, partly = Extractor(tiny_clip), write_numbered(tmp_path / "partly.mp4", 20, rate=10)
    expected = extractor(clip)
    extractor(Video("partly", str(partly), (0, 1)))
    frames_encoded()
    outcome = extract_features([clip, partly], encoder=tiny_clip, store=tmp_path / "store")
    assert (outcome.extracted, outcome.already_stored, frames_encoded()) == (2, 0, 8)
    assert same(open_store(tmp_path / "store")["clip"], expected)


def test_known_rows_need_no_torch_no_ffmpeg_and_no_process(tiny_clip, clip):
    Extractor(tiny_clip)(clip)
    script = (
        "import sys; from ovpipe.pipeline import Extractor; rows = Extractor(sys.argv[1])(sys.argv[2]); "
        "print(len(rows.times), *{'torch', 'av', 'ovpipe.pipeline.decoding.pool'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tiny_clip, clip], text=True) == "40\n"


def test_stored_rows_are_used_and_not_cached(tiny_clip, clip, tmp_path, cache, frames_encoded):
    extract_features(clip, encoder=tiny_clip, store=tmp_path / "store")
    assert frames_encoded() == 40
    extractor = Extractor(tiny_clip, store=tmp_path / "store")
    whole, part = extractor(clip), extractor(Video("part", str(clip), (2, 3)))
    assert np.array_equal(part.features, whole.features[8:12])
    assert (frames_encoded(), cache.exists()) == (0, False)


def test_the_cache_can_be_turned_off(tiny_clip, uncached, clip, cache, monkeypatch):
    uncached(clip)
    monkeypatch.setenv("OVPIPE_CACHE_GB", "0")
    Extractor(tiny_clip)(clip)
    assert not cache.exists()
    monkeypatch.setenv("OVPIPE_CACHE_GB", "lots")
    with pytest.raises(InputError, match="OVPIPE_CACHE_GB must be a number"):
        Extractor(tiny_clip)


def test_a_damaged_cache_file_is_made_again(tiny_clip, clip, cache):
    extractor = Extractor(tiny_clip)
    expected = extractor(clip)
    (file,) = (path for path in cache.iterdir() if path.stat().st_size)
    content = file.read_bytes()
    for damaged in (content[:-50], content[:1000] + bytes(20) + content[1020:]):
        file.write_bytes(damaged)
        assert extractor.known(Video("clip", str(clip))) is None
        assert same(extractor(clip), expected)


def test_windows_share_their_rows_with_each_other_and_the_whole(tiny_clip, uncached, clip, frames_encoded):
    whole, extractor, video = uncached(clip), Extractor(tiny_clip), Video("clip", str(clip))
    frames_encoded()
    steps = [([(1, 3), (2, 4)], 12), ([(0.5, 1.5), (8, 12)], 10), ([(3, 4), (11, 12)], 0), ([(0, 10)], 18)]
    for windows, new_frames in steps:
        for part, rows in extractor.each(replace(video, window=window) for window in windows):
            features = whole.features[int(4 * part.window[0]) : int(4 * part.window[1])]
            if len(features):
                assert same(rows, Rows(features, np.arange(len(features)) / 4))
            else:
                assert rows.cause == "no video: the file ends before the window starts at 11 s"
        assert frames_encoded() == new_frames
    assert same(extractor.known(video), whole)
    between_rows = replace(video, window=(0.1, 1.1))
    assert same(extractor(between_rows), extractor(between_rows))
    assert frames_encoded() == 4


ranges = st.lists(st.tuples(st.integers(0, 40), st.none() | st.integers(0, 40)), max_size=4)


@given(st.sets(st.integers(0, 29)), st.sampled_from([None, 30]), ranges)
def test_gaps_are_the_wanted_rows_that_are_not_known(known, end, wanted):
    def rows_in(each):
        return [row for first, stop in each for row in range(first, 99 if stop is None else stop)]

    patchwork = Patchwork(np.array(sorted(known), int), np.zeros((len(known), 1)), end=end)
    assert rows_in(patchwork.gaps(wanted)) == sorted({*rows_in(wanted)} & {*range(end or 99)} - known)


def test_known_rows_can_be_asked_for_by_path(tiny_clip, tmp_path):
    write_numbered(path := tmp_path / "a.mp4", 23)
    extractor = Extractor(tiny_clip)
    assert extractor.known(path) is None
    assert np.array_equal(extractor(path).features, extractor.known(str(path)).features)


def test_damage_is_named_and_cached_with_the_rows(tiny_clip, tmp_path, caplog):
    (folder := tmp_path / "frames").mkdir()
    for number in {*range(12)} - {5, 6}:
        Image.fromarray(numbered_frame(number)).save(folder / f"{number}.png")
    extractor = Extractor(tiny_clip)
    assert (
        extractor(folder, frame_rate=4).damaged == extractor(folder, frame_rate=4).damaged == ((1.25, 1.75),)
    )
    assert caplog.text.count("frames is damaged at 1.2 to 1.8 s") == 2
    assert extractor(Video("part", str(folder), (1.5, 3), frame_rate=4)).damaged == ((0, 0.25),)


def test_several_extractors_share_a_decode_and_each_uses_its_own_cache(
    tiny_clip, uncached, clip, monkeypatch
):
    rates, tasks, real = (1, 4, 7), [], DecoderPool.submit
    expected = [Extractor(tiny_clip, fps=fps, cache=fps == 1)(clip) for fps in rates]
    monkeypatch.setattr(DecoderPool, "submit", lambda pool, more: tasks.extend(more) or real(pool, more))
    videos = [Video("clip", str(clip)), Video("absent")]
    results = dict(extract_together([Extractor(tiny_clip, fps=fps) for fps in rates], videos))
    assert all(same(ours, theirs) for ours, theirs in zip(results[videos[0]], expected, strict=True))
    assert results[videos[1]].cause.startswith("missing")
    assert [[span.sampling.rate for span in task.spans] for task in tasks] == [[4, 7]]


def test_relative_paths_follow_the_working_folder(uncached, tmp_path, monkeypatch):
    for seconds in (1, 2):
        (tmp_path / str(seconds)).mkdir()
        monkeypatch.chdir(tmp_path / str(seconds))
        write_numbered("a.mp4", 30 * seconds)
        results = uncached.each(["a.mp4", Video("a", "a.mp4")])
        assert [(video.id, len(rows.times)) for video, rows in results] == [("a", 4 * seconds)] * 2


def test_a_call_may_come_during_another_or_after_one_that_was_dropped(uncached, clip, tmp_path):
    expected = uncached(clip)
    videos = [Video(str(number), str(write_numbered(tmp_path / f"{number}.mp4", 150))) for number in range(6)]
    for _ in uncached.each(videos):
        assert same(uncached(clip), expected)
        break
    assert same(uncached(clip), expected)


def test_it_loads_once_and_is_freed_without_the_cycle_collector(tiny_clip, clip, tmp_path):
    own_model = shutil.copytree(tiny_clip, tmp_path / "model")
    config = own_model / "open_clip_config.json"
    config.write_text(config.read_text().replace('"quick_gelu": true', '"quick_gelu": false'))
    gc.disable()
    try:
        before = {*psutil.Process().children()}
        extractor = Extractor(str(own_model), cache=False)
        extractor(clip)
        encoder = weakref.ref(extractor._memory.target.loaded.encoder)
        decoders = {*psutil.Process().children()} - before
        gc.collect()
        for _ in range(3):
            extractor(clip)
        assert gc.collect() == 0
        assert extractor._memory.target.loaded.encoder is encoder()
        assert {*psutil.Process().children()} - before == decoders != set()
        del extractor
        assert not any(decoder.is_running() for decoder in decoders)
        assert encoder() is None
    finally:
        gc.enable()
