import base64

import av
import numpy as np
import pytest
from footage import read_number, write_numbered

from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.reports import preview
from ovpipe.pipeline.reports.preview import make_preview


@pytest.fixture
def play(tmp_path):
    """The times and pictures that a browser would show."""

    def play(made):
        (tmp_path / "preview.mp4").write_bytes(base64.b64decode(made.url.partition(",")[2]))
        with av.open(tmp_path / "preview.mp4") as container:
            assert container.streams.video[0].codec_context.name == "h264"
            return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]

    return play


def test_a_window_starts_at_zero_and_ends_where_it_should(tmp_path, play):
    video = Video("a", str(write_numbered(tmp_path / "a.mp4", 120)), window=(2, 3))
    shown = play(make_preview(video, 0.5, 9, among=1))
    assert [read_number(rgb) for _, rgb in shown] == list(range(75, 90))
    assert [time for time, _ in shown] == pytest.approx(np.arange(15) / 30)


def test_a_long_video_keeps_its_length_with_fewer_frames(tmp_path, play, monkeypatch):
    monkeypatch.setattr(preview, "FRAMES_A_PAGE", 20)
    made = make_preview(Video("a", str(write_numbered(tmp_path / "a.mp4", 120))), 0, 4, among=10)
    assert made.thinned
    assert [(time, read_number(rgb)) for time, rgb in play(made)] == [(0, 0), (2, 60)]


@pytest.mark.parametrize(
    "name", ["made/rot.mp4", "made/sar.mp4", "made/c709full.mp4", "torchcodec/testsrc2_12bit_hdr.mp4"]
)
def test_it_shows_what_the_encoders_see(data, play, monkeypatch, name):
    monkeypatch.setattr(preview, "LONGEST_SIDE", 240)
    path = data / "videos/odd" / name
    _, expected = next(read_frames(path, fps=1))
    _, shown = play(make_preview(Video("a", str(path)), 0, 0.1, among=1))[0]
    assert shown.shape[1] / shown.shape[0] == pytest.approx(expected.shape[1] / expected.shape[0], rel=0.04)
    halves = [
        [half.mean(axis=(0, 1)) for half in np.array_split(rgb, 2, axis=1)] for rgb in (shown, expected)
    ]
    np.testing.assert_allclose(*halves, atol=6)


def test_a_video_that_is_gone_or_too_short_has_none(tmp_path):
    assert make_preview(Video("a", str(tmp_path / "gone.mp4")), 0, 1, among=1) is None
    assert make_preview(Video("a", str(write_numbered(tmp_path / "a.mp4", 3))), 5, 6, among=1) is None
