"""Tables and subtitles, and what `Outputs` refuses to write over."""

import csv
import re

import pytest
from footage import ffmpeg
from hypothesis import given
from hypothesis import strategies as st

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.reports.findings import Finding
from ovpipe.pipeline.reports.outputs import Outputs
from ovpipe.pipeline.reports.subtitles import WORD_JOINER
from ovpipe.pipeline.scoring.predictions import read_predictions

VIDEO = Video("-a", "/videos/-a.mp4")
DIVE = Finding(VIDEO, "dive", 1, 2.5, 0.9)
SUBTITLES = "1\n00:00:01,000 --> 00:00:02,000\nHello.\n\n"


def write(out, findings, videos=(VIDEO,), **options):
    Outputs(videos, out=out, **options).write(findings)
    return out


def cues_as_ffmpeg_shows_them(path):
    """In ffmpeg's own subtitle format, where styles are in braces and a literal brace is escaped."""
    return re.findall(
        r"Dialogue: 0,(.*?),(.*?),.*?,,0,0,0,,(.*)", ffmpeg("-i", path, "-f", "ass", "-").decode()
    )


def test_a_table_has_a_row_for_each_bout_and_for_a_count_of_zero(tmp_path):
    findings = [
        Finding(Video("a"), "squats", 0.1 + 0.2, 9, 2 / 3, 12),
        Finding(Video("b"), "squats", 0, 4, 0, 0),
    ]
    assert write(tmp_path / "new/a.csv", findings, counts=True).read_bytes() == (
        b'video,label,start,end,score,count,path\r\n"a","squats",0.3,9,0.6666667,12,""\r\n'
        b'"b","squats",0,4,0.0,0,""\r\n'
    )


def test_no_cell_is_a_formula_and_excel_is_told_the_encoding(tmp_path):
    labels = ["=1+1", "+a", "@a", "\t-2", "'=a", 'é, "b"\nc']
    path = write(tmp_path / "a.csv", [Finding(VIDEO, label, 1, 2, 0.5) for label in labels])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["video"], row["label"]) for row in csv.DictReader(file)]
    assert rows == [("'-a", label) for label in ["'=1+1", "'+a", "'@a", "'\t-2", "''=a", labels[-1]]]


@given(st.lists(st.text("'=+-@a1é,;\" ").map(str.strip).filter(bool), min_size=1, max_size=4))
def test_score_reads_back_the_names_and_numbers_of_a_table(tmp_path_factory, names):
    findings = [Finding(Video(name), name, 1.234, 1234.5, 1e-5) for name in names]
    read = read_predictions(write(tmp_path_factory.mktemp("out") / "a.csv", findings))
    assert list(read.videos) == list(read.labels) == names
    assert (read.bounds[0].tolist(), read.scores[0]) == ([1.234, 1234.5], 1e-5)


@pytest.mark.parametrize("name", ["a.srt", "a.VTT"])
def test_subtitles_keep_their_times_and_their_labels_stay_text(tmp_path, ffmpeg_installed, name):
    label = "<b>é</b> &\n\n00:00:01,000 --> 00:00:02,000"
    findings = [Finding(VIDEO, label, 3599.9996, 3661.25, 0.5), Finding(VIDEO, "squats", 1, 2.5, 1, 12)]
    path = write(tmp_path / name, [*findings, Finding(VIDEO, "dips", 0, 9, 0, 0)])
    cues = [
        (*times, text.replace(WORD_JOINER, "").strip()) for *times, text in cues_as_ffmpeg_shows_them(path)
    ]
    assert cues == [
        ("0:00:01.00", "0:00:02.50", "squats: 12 (score 1.00)"),
        ("1:00:00.00", "1:01:01.25", "<b>é</b> & 00:00:01,000 --> 00:00:02,000 (score 0.50)"),
    ]


def test_subtitles_of_a_window_are_timed_for_its_file(tmp_path):
    video = Video("a", "/a.mp4", window=(60, 70))
    path = write(tmp_path / "a.srt", [Finding(video, "dive", 1, 2, 1)], [video])
    assert "00:01:01,000 --> 00:01:02,000" in path.read_text()


def test_several_videos_get_subtitles_each_and_none_goes_stale(tmp_path):
    videos = [Video(id) for id in ("day 1/a", "day-1/A", "b", "c")]
    for some in (videos[2:3], videos[:2]):
        write(tmp_path / "found.srt", [Finding(video, video.id, 1, 2, 1) for video in some], videos)
    assert {path.name: path.read_text().split("\n")[2:3] for path in tmp_path.iterdir()} == {
        "found.day-1-a.srt": ["day 1/a (score 1.00)"],
        "found.day-1-A.2.srt": ["day-1/A (score 1.00)"],
        "found.b.srt": [],
    }


@given(st.sampled_from(["a.csv", "a.srt", "a.vtt"]), st.lists(st.text(st.characters()), max_size=3))
def test_an_earlier_result_is_replaced_whatever_its_labels(tmp_path_factory, name, labels):
    path = write(tmp_path_factory.mktemp("out") / name, [Finding(VIDEO, each, 1, 2, -0.1) for each in labels])
    assert write(path, [DIVE]).read_text().count("dive") == 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"out": "labels.csv"}, "not an earlier result"),
        ({"out": "corrected.csv"}, "not an earlier result"),
        ({"out": "a.srt"}, "not an earlier result"),
        ({"out": "film.srt"}, "film.b.srt, which is not an earlier result"),
        ({"report": "index.html"}, "not an earlier result"),
        ({"out": "found.csv", "in_use": ["link.csv"]}, "which this command uses"),
        ({"report": "a.html", "in_use": ["a.html"]}, "which this command uses"),
        ({"out": "folder.csv"}, "not a file"),
        ({"out": "a.json"}, "--json"),
        ({"report": "a.mp4"}, "ends in .html"),
        ({"out": "a.srt/b.csv"}, "Cannot write"),
        ({"clips": "a.srt"}, "not a folder"),
        ({"clips": "new.csv", "out": "new.csv"}, "which this command uses"),
    ],
)
def test_a_place_that_holds_something_of_the_users_is_refused(tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    own = {"labels.csv": "video,label,start,end,score\n", "a.srt": SUBTITLES, "film.b.srt": SUBTITLES}
    own |= {
        "index.html": "<title>Mine</title>",
        "corrected.csv": "video,label,start,end,score,path\na,b,1,2,1,",
    }
    for name, text in own.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to(write(tmp_path / "found.csv", [DIVE]))
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=complaint):
        Outputs([VIDEO, Video("b")] if options.get("out") == "film.srt" else [VIDEO], **options)
