"""Seconds until `detect` and `count` answer, as whole commands with real weights.

With --against, another checkout is timed too. The first two rows start from empty caches, as after an
install: they embed the concept bank, check the encoder and compile its kernels.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workloads

SMALL = workloads.WORKLOADS["kinetics-256"]
FULL_HD = workloads.Workload("1080p", 1920, 1080, 8000, 60, 2)
VIDEOS = {"warm-up": (SMALL, 5), "short": (SMALL, 10), "long": (SMALL, 600), "1080p": (FULL_HD, 60)}
# In this order, since a second question needs the first.
QUESTIONS = {
    "the very first `detect`, 5 seconds": ["detect", "warm-up.mp4", "-q", "waving"],
    "the very first `count`, 5 seconds": ["count", "warm-up.mp4"],
    "`detect`, 10 seconds": ["detect", "short.mp4", "-q", "golf swing"],
    "a second query on it": ["detect", "short.mp4", "-q", "diving"],
    "`detect`, 10 minutes": ["detect", "long.mp4", "-q", "high jump"],
    "`count`, 10 seconds": ["count", "short.mp4"],
    "a second count of it": ["count", "short.mp4"],
    "`count`, a minute of 1080p": ["count", "1080p.mp4"],
}


def time_checkout(checkout, folder):
    """Each checkout starts with a cache of its own, but shares the downloaded weights."""
    from huggingface_hub.constants import HF_HOME

    with tempfile.TemporaryDirectory() as home:
        Path(home, "ovpipe").symlink_to(checkout.resolve())
        caches = {"XDG_CACHE_HOME": f"{home}/cache", "NUMBA_CACHE_DIR": f"{home}/numba", "HF_HOME": HF_HOME}
        settings = os.environ | caches | {"PYTHONPATH": home}
        times = {}
        for name, arguments in QUESTIONS.items():
            began, command = time.monotonic(), [sys.executable, "-m", "ovpipe.cli", *arguments]
            subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
            times[name] = time.monotonic() - began
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, (workload, seconds) in VIDEOS.items():
            seed = workloads.seed(workload, folder)
            workloads.repeat(seed, Path(folder, f"{name}.mp4"), seconds // workload.keyframe_seconds)
        ours = time_checkout(Path(__file__).parents[1], folder)
        theirs = time_checkout(options.against, folder) if options.against else {}
    for name, seconds in ours.items():
        beside = f" {theirs[name]:.1f} | {theirs[name] / seconds:.1f}x |" if theirs else ""
        print(f"| {name} | {seconds:.1f} |{beside}")


if __name__ == "__main__":
    main()
