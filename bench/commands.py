"""CPU seconds of the other commands, at a usual size and at ten times that.

The rows and labels are random. The weights are the real ones, and each run has a cache of its own.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import workloads
from huggingface_hub.constants import HF_HOME

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline.datasets import Annotation, Dataset, Video
from ovpipe.pipeline.storage import FeatureSet, save_features
from ovpipe.pipeline.text.bank import read_concepts

SCALES = (1, 10)
VIDEOS, LABELLED_VIDEOS, ROWS, CLASSES, DETECTIONS_A_VIDEO = 400, 40, 200, 20, 100
IMPORT = ["files", "--encoder", "clip", "--fps", 4, "--dataset", "labels.csv"]
COUNTED_CLIPS, COUNTED_ROWS = 20, 300
CANDIDATE_SECONDS, CONCEPTS, NARRATIONS = 10, 200, 100
SMALL_LANGUAGE_MODEL = ["--model", "google/flan-t5-small"]  # The default is a download of 3 GB.
FEW_STEPS = ["--set", "schedule.steps=5"]  # Each further step adds the same time at any size.


def cpu_seconds(work, *arguments):
    """Of this process and all that it has started."""

    def so_far():
        own = psutil.Process()
        return sum(sum(each.cpu_times()[:4]) for each in [own, *own.children(recursive=True)])

    began = so_far()
    work(*arguments)
    return so_far() - began


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=f"{folder}/cache", HF_HOME=HF_HOME)
        yield Path(folder)


def ovpipe(folder, *arguments):
    command = [sys.executable, "-m", "ovpipe.cli", *map(str, arguments)]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode:
        sys.exit(run.stderr)


def split_of(number):
    return "train" if number % 5 else "test"


def drifting_rows(rng, rows, shape):
    """Each is like the one before, as a video's are."""
    return (5 + rng.normal(size=(rows, *shape)).cumsum(axis=0) / rows**0.5).astype("f2")


def write_features(folder, videos):
    """Files for `IMPORT`, and detections of their classes."""
    rng, classes = np.random.default_rng(0), read_concepts()[:CLASSES]
    labels, found = ["video,label,start,end,split"], ["video,label,start,end,score"]
    (folder / "files").mkdir()
    for number in range(videos):
        np.save(folder / f"files/{number}.npy", drifting_rows(rng, ROWS, [512]))
        label = classes[number // 5 % CLASSES]
        labels += (f"{number},{label},{start},{start + 5},{split_of(number)}" for start in (5, 30))
        starts = rng.uniform(0, 45, DETECTIONS_A_VIDEO)
        found += (f"{number},{label},{start:.1f},{start + 5:.1f},{rng.random():.3f}" for start in starts)
    (folder / "labels.csv").write_text("\n".join(labels))
    (folder / "found.csv").write_text("\n".join(found))


def store_commands(folder, scale):
    write_features(folder, scale * VIDEOS)
    videos = f"{VIDEOS} videos of {ROWS} rows"
    yield "import", videos, IMPORT
    for name in ("status", "verify", "reclaim", "export --format npy", "export --format webdataset"):
        yield name, videos, []
    yield "search", videos, [f"{scale} dogs"]
    yield "score", f"{VIDEOS * DETECTIONS_A_VIDEO:,} detections", ["found.csv", "--truth", "labels.csv"]
    bank = (f"{concept}, {scale} times" for concept in read_concepts()[: scale * CONCEPTS])
    (folder / "bank.txt").write_text("\n".join(bank))
    yield "concepts embed", f"{CONCEPTS} concepts", ["bank.txt"]


def detector_commands(folder, scale):
    write_features(folder, scale * LABELLED_VIDEOS)
    ovpipe(folder, "import", *IMPORT)
    ovpipe(folder, "eval", "csp", "--untrained")  # Only the first such command embeds the bank.
    videos = f"{LABELLED_VIDEOS} videos of {ROWS} rows"
    yield "eval csp --untrained", videos, []
    yield "benchmark csp --untrained", videos, []
    yield "train csp", f"{videos}, 6 epochs", FEW_STEPS  # Its epochs outlast the steps.
    yield "eval csp", videos, []


def counter_commands(folder, scale):
    rng, made_by = np.random.default_rng(0), FeatureSet.of(find_encoder("resnet-flow"))
    videos = tuple(
        Video(str(number), split=split_of(number), annotations=(Annotation(None, 1, 9, 2 + number % 9),))
        for number in range(scale * COUNTED_CLIPS)
    )
    rows = drifting_rows(rng, COUNTED_ROWS, made_by.row_shape), made_by.times(COUNTED_ROWS)
    save_features(folder / "store", Dataset("clips", videos), made_by, {video.id: rows for video in videos})
    clips = f"{COUNTED_CLIPS} clips of {COUNTED_ROWS} rows"
    yield "eval counter --untrained", clips, []
    yield "train counter", f"{clips}, 5 steps", ["--recipe", "small", *FEW_STEPS]
    yield "eval counter", clips, []


def candidate_commands(folder, scale):
    ((video, *_),) = workloads.make(workloads.WORKLOADS["thumos"], folder, scale * CANDIDATE_SECONDS)
    yield "candidates clips", f"{CANDIDATE_SECONDS} s of video", [video]
    (folder / "narrations.txt").write_text("\n".join(read_concepts()[: scale * NARRATIONS]))
    yield (
        "candidates narrations",
        f"{NARRATIONS} lines, Flan-T5 small",
        ["narrations.txt", *SMALL_LANGUAGE_MODEL],
    )


def time_commands(commands, folder, scale):
    """`commands` prepares each one's files, and yields its name, its usual size and its other arguments."""
    folder.mkdir()
    return {
        (name, size): cpu_seconds(ovpipe, folder, *name.split(), *arguments)
        for name, size, arguments in commands(folder, scale)
    }


def main():
    with scratch_folder() as scratch:
        video = workloads.seed(workloads.WORKLOADS["thumos"], scratch)
        features = "features", video, "--encoder", "motion"
        ovpipe(scratch, *features)
        print(f"--help: {cpu_seconds(ovpipe, scratch, '--help'):.2f} s")
        print(f"A rerun of features with nothing to do: {cpu_seconds(ovpipe, scratch, *features):.2f} s")
        print("\n| | usual size | seconds | at ten times the size |\n|---|---|---|---|")
        for commands in (store_commands, detector_commands, counter_commands, candidate_commands):
            usual, tenfold = (
                time_commands(commands, scratch / f"{commands.__name__}-{scale}", scale) for scale in SCALES
            )
            for (name, size), seconds in usual.items():
                print(f"| `{name}` | {size} | {seconds:.1f} | {tenfold[name, size]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
