"""Time to write, open, plan against, search and read a store of many small videos.

Each video is a real file, so planning pays for every look at the disk. Arguments are numbers of videos.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from ovpipe.pipeline import open_store, store_status
from ovpipe.pipeline.datasets import load_dataset
from ovpipe.pipeline.extraction.planning import make_plan
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.lookup import RowFinder
from ovpipe.pipeline.storage.rows import Rows
from ovpipe.pipeline.storage.writing import Writer

FEATURES = FeatureSet(encoder="bench", weights="bench", fps=4, row_shape=(512,), family="bench")
ROWS = 4
CLASSES = 700


def name(number):
    return f"class{number % CLASSES}/{number:011}_000010_000020.mp4"


def content(number):
    """Sizes differ far less than those of real videos, so a look-up by content has more to read."""
    return b"%d" % number + bytes(number % 3000)


def make_files(root, videos):
    for number in range(videos):
        if number < CLASSES:
            (root / name(number)).parent.mkdir()
        (root / name(number)).write_bytes(content(number))
    rows = "".join(f"{name(number)},class {number % CLASSES}\n" for number in range(videos))
    (root / "labels.csv").write_text(f"video,label\n{rows}")


def plan(root):
    """From the CSV on, as `ovpipe features` does."""
    return make_plan(root / ".store", load_dataset(root / "labels.csv"), FEATURES)


def plan_and_write(root):
    todo = plan(root)
    rows = Rows(np.random.default_rng(0).random((ROWS, 512)).astype("f2"), np.arange(ROWS) / 4)
    with Writer(todo.folder) as writer:
        for origin in todo.work:
            writer.write(origin, rows)


def plan_with_nothing_changed(root):
    assert not plan(root).work


def plan_after_a_rename_and_a_deletion(root):
    (root / name(0)).rename(root / "renamed.mp4")
    (root / name(1)).unlink()
    labels = root / "labels.csv"
    labels.write_text(labels.read_text().replace(name(0), "renamed.mp4"))
    assert not plan(root).work


def open_only(root):
    open_store(root / ".store")


def open_with_labels(root):
    assert open_store(root / ".store").dataset


def open_and_read_all(root):
    for record in open_store(root / ".store").in_stored_order():
        _ = record.features


def status(root):
    store_status(root / ".store")


@cache
def finder(root):
    return RowFinder(root / ".store", FEATURES)


def find_by_content(root):
    (copy := root / "copy.mp4").write_bytes(content(5))
    assert finder(root).find(copy)


def find_again(root):
    find_by_content(root)


def measure(steps, root):
    for step in steps:
        began = time.process_time()
        step(root)
        seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"  {step.__name__:36} {seconds:6.2f} s of CPU {peak:6,.0f} MB", flush=True)


def main():
    for videos in map(int, sys.argv[1:] or (65_000, 650_000)):
        with tempfile.TemporaryDirectory() as scratch:
            make_files(root := Path(scratch), videos)
            print(f"{videos:,} videos", flush=True)
            for steps in (
                [plan],
                [plan_and_write],
                [plan_with_nothing_changed],
                [plan_after_a_rename_and_a_deletion],
                [open_only],
                [open_with_labels],
                [open_and_read_all],
                [status],
                [find_by_content, find_again],
            ):
                with ProcessPoolExecutor(1) as fresh:
                    fresh.submit(measure, steps, root).result()
            print(f"  files and folders in the store: {len(list(root.glob('.store/**/*')))}")


if __name__ == "__main__":
    main()
