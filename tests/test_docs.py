"""Each page's commands and Python are run in order, on small files of the names that the manual uses."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from footage import write_numbered

from ovpipe import cli, pipeline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a GPU, a cluster, a server, a large model or a whole dataset, so only their syntax is checked.
OUT_OF_REACH = re.compile(
    r'kinetics|s3://|--url|narrations|\$data|dataset activitynet|"activitynet"|ovpipe demo'
)
CLASSES = ("Diving", "GolfSwing", "HighJump", "Shotput")
THUMOS = [f"video_{split}_{278 + n:07}" for split in ("validation", "test") for n in range(len(CLASSES))]
FOUND = {"label": "Diving", "segment": [0.5, 1.5], "score": 0.9}
FILES = {
    "labels.csv": "video,label,start,end,count\nclips/a,Diving,0,1,2\nmatch,Diving,0,1,3\n",
    "counts.csv": "video,count,split\nclips/a.mp4,2,train\nclips/b.mp4,3,test\n",
    "found.csv": "video,label,start,end,score\nclips/a,Diving,0.5,1.5,0.9\n",
    "found.json": json.dumps({"results": {"a": [FOUND]}}),
    "activity_net.v1-3.json": json.dumps(
        {"database": {"a": {"subset": "validation", "annotations": [FOUND]}}}
    ),
    "gym.toml": 'videos = "clips"\n',
    "bank.txt": "waving\nclapping\n",
    **{f"splits/75_25/test/split_{n}.list": CLASSES[n % 4] for n in range(10)},
    **{
        f"thumos/{label}_{split}.txt": f"{THUMOS[first + n]}  0.5 1.5\n"
        for split, first in (("val", 0), ("test", len(CLASSES)))
        for n, label in enumerate(CLASSES)
    },
}
VIDEOS = ["match", "workout", "clips/a", "clips/b", "videos/a", *(f"thumos/{name}" for name in THUMOS)]
NEED_THUMOS_FEATURES = {"detection", "export", "reports", "scoring", "store", "training"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    video = write_numbered(tmp_path_factory.mktemp("video") / "video.mp4", 60).read_bytes()
    contents = {name: text.encode() for name, text in FILES.items()} | {
        f"{name}.mp4": video for name in VIDEOS
    }
    for name, content in contents.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)
    for place in ("data/thumos", "mnt/thumos14", "mnt/labels/thumos14"):
        shutil.copytree(home / "thumos", home / place)
    (home / "i3d").mkdir()
    np.save(home / f"i3d/{THUMOS[0]}.npy", np.ones((15, 8)))
    return home


def examples(page):
    """(language, text) of each `ovpipe` command and each block of Python."""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            yield language, block
        elif language == "sh":
            commands = re.findall(r"^ *(ovpipe .*)", block.replace("\\\n", " "), re.M)
            yield from ((language, command) for command in commands)


def check_syntax(arguments):
    command = typer.main.get_command(cli.app)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    command.make_context(command.name, ["50" if word == "$seen" else word for word in arguments])


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.stem)
def test_a_page_can_be_followed(page, ovpipe, home, small_models, tmp_path):
    shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    if page.stem in NEED_THUMOS_FEATURES:
        pipeline.extract_features("thumos")
    for language, text in examples(page):
        local = text.replace("~/", "./").replace("/mnt/", "mnt/")
        if language == "python":
            code = compile(local, page.name, "exec")
            if not OUT_OF_REACH.search(text):
                exec(code, {})
        elif OUT_OF_REACH.search(text):
            check_syntax(shlex.split(local, comments=True)[1:])
        else:
            status, _, messages = ovpipe(*shlex.split(local, comments=True)[1:])
            assert status == 0, f"{text}\n{messages}"


def leaves(command):
    below = getattr(command, "commands", {}).values()
    return [leaf for each in below for leaf in leaves(each)] or [command]


def test_every_command_has_help_with_a_valid_example():
    for command in leaves(typer.main.get_command(cli.app)):
        assert command.help and command.epilog.startswith("Example: ovpipe ")
        check_syntax(shlex.split(command.epilog.partition(" > ")[0])[2:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_tables_name_functions_that_exist():
    rows = re.findall(r"\| `(\S+\.py)` \| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text())
    assert rows
    for file, name in rows:
        assert re.search(rf"^(def|class) {name}\b", (ROOT / file).read_text(), re.M), name
    assert all(f"`{name}`" in (ROOT / "docs/python.md").read_text() for name in pipeline.__all__)
