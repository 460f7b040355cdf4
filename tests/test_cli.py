"""The command as a user meets it: output, exit status, and no traceback."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from footage import numbered_frame, write_numbered
from PIL import Image

from ovpipe.cli.app import ORDER


@pytest.fixture
def clips(tmp_path):
    (tmp_path / "clips").mkdir()
    write_numbered(tmp_path / "clips/[bold]a.mp4", 30)
    return tmp_path / "clips"


def test_extracting_and_asking_for_the_status(ovpipe, clips, tiny_clip):
    (clips / "b.mp4").touch()
    code, out, err = ovpipe("features", clips, "--encoder", tiny_clip)
    assert (code, out) == (1, "1 extracted, 0 already stored, 1 failed, 0 missing.\n")
    assert err.index("Expecting about") < err.index("b.mp4 failed. empty") < err.index("The limit was")
    assert "failed b: empty" in ovpipe("status")[1]
    (status,) = json.loads(ovpipe("status", "--json")[1])
    assert (status["dataset"], status["videos"], status["rows"]) == ("clips", 1, 4)
    assert ovpipe("verify")[:2] == (0, "1 shards checked, 0 damaged.\nTo extract or import again: clips/b\n")


@pytest.mark.parametrize(
    ("name", "videos", "annotations", "missing"),
    [
        ("thumos", "thumos14", "thumos14/official", 411),
        ("activitynet", "activitynet", "activitynet/v1-3", 19_226),
    ],
)
def test_built_in_datasets_run_on_their_real_videos(
    ovpipe, data, tiny_clip, name, videos, annotations, missing
):
    places = ["--videos", data / "videos" / videos, "--annotations", data / "annotations" / annotations]
    code, out, _ = ovpipe("features", name, *places, "--encoder", tiny_clip)
    assert (code, out) == (0, f"2 extracted, 0 already stored, 0 failed, {missing:,} missing.\n")
    assert ovpipe("status", "--missing")[1].count("\n  missing ") == missing


def test_importing(ovpipe, tmp_path):
    (tmp_path / "i3d").mkdir()
    np.save(tmp_path / "i3d/a.npy", np.ones((3, 5)))
    assert ovpipe("import", "i3d", "--encoder", "i3d", "--fps", 2)[:2] == (
        0,
        "1 imported, 0 already stored, 0 failed.\n",
    )


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("features thumos", "crcv.ucf.edu"),
        ("features nowhere", "nowhere"),
        ("features clips --encoder clipp", "clip-b32"),
        ("features clips --encoder TINY --fps 0", "above 0"),
        ("features clips --encoder TINY --fps nan", "above 0"),
        ("features clips --encoder TINY --grid 7", "Leave --grid out"),
        ("features clips --encoder TINY --device cuda:99", "Choose among: cpu"),
        ("features clips --encoder TINY --workers 0", "1 to 64"),
        ("features clips --encoder TINY --store clips", "not a store"),
        ("status", "ovpipe features"),
        ("import clips --encoder x --fps 1", "no features in"),
    ],
)
def test_a_mistake_gets_advice(ovpipe, clips, tiny_clip, arguments, advice):
    code, out, err = ovpipe(*arguments.replace("TINY", tiny_clip).split())
    assert (code, out) == (2, "")
    assert advice in err


def test_help_and_an_idle_rerun_do_not_import_torch(ovpipe, clips, tiny_clip):
    ovpipe("features", clips, "--encoder", tiny_clip)
    for arguments in (["--help"], ["features", clips, "--encoder", tiny_clip], ["status"]):
        command = [sys.executable, "-X", "importtime", "-m", "ovpipe.cli", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert " typer\n" in imports
        assert " torch\n" not in imports


def test_help_lists_every_command_in_the_order_of_use(ovpipe):
    listed = re.findall(r"^  (\w+) ", ovpipe("--help")[1].partition("Commands:")[2], re.M)
    assert listed == list(ORDER)


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("search a --top 1 --top=2", "--top"),
        ("train csp --set a=1 --set b=2 --recipe paper --recipe quick", "--recipe"),
        ("detect a.mp4 -q a --query b --json --json --report a --report b", "--report"),
    ],
)
def test_a_repeated_option_that_takes_one_value_is_refused(ovpipe, arguments, option):
    code, _, err = ovpipe(*arguments.split())
    assert code == 2
    assert f"{option} takes one value, but is given 2 times" in err


def test_a_value_that_looks_like_an_option_is_no_repeat(ovpipe):
    assert "takes one value" not in ovpipe("search", "--dataset", "--dataset", "--", "--dataset")[2]


def test_terminal_escapes_in_names_print_as_text(ovpipe, tmp_path):
    name, shown = "é\x1b]0;a\x07\r\x9b2J", r"é\x1b]0;a\x07\x0d\x9b2J"
    (tmp_path / name).mkdir()
    np.save(tmp_path / name / "good.npy", np.ones((3, 5)))
    (tmp_path / name / f"{name}.npy").touch()
    warning = ovpipe("import", name, "--encoder", f"{name}\udce9", "--fps", 2)[2]
    for text in (warning, ovpipe("status")[1], ovpipe("status", "--store", name)[2]):
        assert shown in text
        assert not re.search(r"[\x07\x1b\r\x9b]", text)
    assert name in json.loads(ovpipe("status", "--json")[1])[0]["encoder"]


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(ovpipe, clips, tiny_clip, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(clips))
    (clips / "l.csv").write_text("video,label,start,end,score,split\n[bold]a,wave,0,1,1,test\n")
    (clips / "names.txt").write_text("wave")
    for command in (
        f"features ~/l.csv --encoder={tiny_clip} --store=~/store",
        "eval csp --untrained --store=~/store --predictions=~/found.json",
        "score ~/found.json --truth=~/l.csv --classes=~/names.txt",
    ):
        assert ovpipe(*command.split())[0] == 0
    assert not (tmp_path / "~").exists()


def test_a_name_that_only_starts_with_a_tilde_is_a_name(ovpipe):
    code, _, err = ovpipe("status", "--store", "~nobody-here")
    assert code == 2
    assert "There is no store" in err


def test_predictions_replace_only_earlier_ones(ovpipe, clips, tiny_clip):
    (labels := clips / "l.csv").write_text(text := "video,label,start,end,split\n[bold]a,wave,0,1,test\n")
    ovpipe("features", labels, "--encoder", tiny_clip)
    codes = [
        ovpipe("eval", "csp", "--untrained", "--predictions", to)[0] for to in ("a.json", "a.json", labels)
    ]
    assert codes == [0, 0, 2]
    assert labels.read_text() == text


def test_counting_refuses_a_mistyped_store(ovpipe, clips):
    code, _, err = ovpipe("count", clips, "--store", "stroe")
    assert code == 2
    assert "There is no store stroe" in err


def test_a_video_that_two_sources_name_is_searched_once(ovpipe, clips, tiny_clip, tmp_path):
    (clips / "l.csv").write_text("video,label\n[bold]a,wave\n")
    options = "-q", "wave", "--encoder", tiny_clip, "--threshold", 0, "--out"
    ovpipe("detect", clips, *options, "once.csv")
    ovpipe("detect", clips, clips / "l.csv", *options, "twice.csv")
    assert (tmp_path / "once.csv").read_text() == (tmp_path / "twice.csv").read_text()


def test_damage_is_named_once(ovpipe, tmp_path, tiny_clip):
    (tmp_path / "frames").mkdir()
    for number in {*range(12)} - {5, 6}:
        Image.fromarray(numbered_frame(number)).save(tmp_path / f"frames/{number}.png")
    source = "frames", "--frame-rate", 4
    assert ovpipe("count", *source)[2].count("is damaged") == 1
    ovpipe("features", *source, "--encoder", tiny_clip)
    assert ovpipe("detect", *source, "-q", "wave", "--encoder", tiny_clip)[2].count("is damaged") == 1


def test_a_dataset_whose_name_has_a_slash_stays_in_the_store(ovpipe, clips, tiny_clip):
    (clips / "set.toml").write_text('name = "gym/day 1"')
    ovpipe("features", clips / "set.toml", "--encoder", tiny_clip)
    assert ovpipe("status")[1].startswith("gym-day 1: ")


def test_two_feature_sets_of_one_encoder_and_rate_are_told_apart_by_name(ovpipe, tmp_path):
    (tmp_path / "i3d").mkdir()
    np.savez(tmp_path / "i3d/a.npz", rgb=np.ones((3, 5)), flow=np.zeros((3, 5)))
    for key in ("rgb", "flow"):
        ovpipe("import", "i3d", "--encoder", "i3d", "--fps", 2, "--key", key)
    code, _, err = ovpipe("export", "--format", "npy")
    assert code == 2
    sums = set()
    for name in re.findall(r"\((imported-\S+)\)", err):
        ovpipe("export", name, "--format", "npy", "--encoder", name)
        sums.add(np.load(tmp_path / name / "a.npy").sum())
    assert sums == {0, 15}


def test_an_option_that_changes_nothing_says_so(ovpipe, clips, small_models):
    (clips / "l.csv").write_text("video,label,start,end\n[bold]a,wave,0,1\n")
    ovpipe("features", clips / "l.csv")
    for command, notice in {
        "export --format npy --shards 4": "--shards changes nothing",
        "train csp --recipe quick --class-split 1": "--class-split changes nothing",
        "benchmark csp --untrained --recipe paper": "change nothing with --untrained",
    }.items():
        assert notice in ovpipe(*command.split())[2]
