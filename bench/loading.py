"""Time the loading of a Kinetics-shaped dataset: a CSV, and an empty file for nine clips in ten.

python bench/loading.py [CLIPS ...]
"""

import csv
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from ovpipe.pipeline.datasets import load_dataset

CLASSES = 700


def make_kinetics(root: Path, clips: int) -> None:
    for label in range(CLASSES):
        (root / f"class {label}").mkdir()
    with (root / "train.csv").open("w") as file:
        file.write("label,youtube_id,time_start,time_end,split\n")
        for clip in range(clips):
            label, youtube_id, start = f"class {clip % CLASSES}", f"{clip:011x}", clip % 300
            file.write(f"{label},{youtube_id},{start},{start + 10},train\n")
            if clip % 10:
                (root / label / f"{youtube_id}_{start:06}_{start + 10:06}.mp4").touch()


def walk_and_read(root: Path) -> int:
    """The least that any loader must do."""
    with (root / "train.csv").open() as file:
        return len(list(csv.reader(file))) + sum(len(names) for _, _, names in os.walk(root))


def main(sizes: list[int]) -> None:
    print("  clips    found  CPU s  x a bare walk and read  peak MB")
    for clips in sorted(sizes):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            make_kinetics(root, clips)
            started = time.process_time()
            walk_and_read(root)
            bare = time.process_time() - started
            dataset = load_dataset("kinetics", videos=root, annotations=root)
            loading = time.process_time() - started - bare
        found = sum(video.path is not None for video in dataset.videos)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{clips:7} {found:8} {loading:6.1f} {loading / bare:23.1f} {peak:8.0f}", flush=True)
        del dataset


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [65_000, 650_000])
