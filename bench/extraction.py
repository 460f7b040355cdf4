"""Extraction speed beside its rivals and its limits, on the GPU if there is one. See docs/performance.md.

The weights are seeded random numbers, which take as long as real ones and need no download.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import random_weights
import rivals
import torch
import workloads

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline.decoding.messages import SLOT_BYTES, Span, Task
from ovpipe.pipeline.decoding.pool import Frames
from ovpipe.pipeline.extraction.jobs import Machine

ENCODERS = {"clip": random_weights.save_clip, "vivit": random_weights.save_videomae}
COLUMNS = "encoder|workload|frames|ovpipe|serial loop|DataLoader|encoder alone|decoders alone"
COLUMNS += "|x serial|x DataLoader|x DataLoader, whole run|of limit|whole run, s|its reader"
READERS = [name for name in rivals.READERS if importlib.util.find_spec(name)]
LIMIT_SECONDS = 2
JOB_SECONDS = {"cuda": 6, "cpu": 30}  # A CPU takes seconds over one batch.


class Timing(NamedTuple):
    frames: int
    steady_seconds: float
    whole_seconds: float | None = None

    @property
    def rate(self):
        return self.frames / self.steady_seconds


def timed(*arguments):
    began = time.monotonic()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done, time.monotonic() - began


def time_loader(reader, encoder, clips):
    listing = Path(clips[0][0]).with_name("clips.json")
    listing.write_text(json.dumps(clips))
    done, whole = timed(rivals.__file__, reader, encoder, listing)
    frames, steady = done.stdout.split()
    return Timing(int(frames), float(steady), whole)


def time_ovpipe(encoder, workload, clips):
    folder = Path(clips[0][0]).parent
    source = [folder]
    if workload.windowed:
        rating = {"count": 2, "description": "x", "start_time": 0, "end_time": 1, "split": "test"}
        records = [
            {"video_id": Path(path).stem, "timestamp_sec": (start + end) / 2, "ovr_annotations": [rating]}
            for path, start, end in clips
        ]
        (folder / "ovr_ego4d.json").write_text(json.dumps(records))
        source = ["ovr-ego4d", "--videos", folder, "--annotations", folder / "ovr_ego4d.json"]
    with tempfile.TemporaryDirectory() as store:
        done, whole = timed("-m", "ovpipe.cli", "features", *source, "--encoder", encoder, "--store", store)
    print(*done.stderr.splitlines()[-2:], file=sys.stderr)
    frames, rate = re.search(
        r"Encoded ([\d]+) .* s, ([\d.]+) frames/s", re.sub(r"(?<=\d),", "", done.stderr)
    ).groups()
    return Timing(int(frames), int(frames) / float(rate), whole)


def decoders_alone(spec, workload, folder, nvdec):
    """Frames a second from ovpipe's own decoders, when nothing is done with the frames."""
    rate = spec.fps * spec.frames_per_row
    clips = workloads.make(workload, folder, 20_000)
    frames = []
    with Machine().decoders(spec, spec.fps) as pool:
        if nvdec:
            pool.add_nvdec(0)
            pool.most_frame_bytes = SLOT_BYTES
        for key, (path, start, end) in enumerate(clips):
            pool.submit([Task(path, (Span(key, start, 0, int((end - start) * rate)),))])
        while not pool.finished and (not frames or time.monotonic() < frames[0][0] + 1.5 * LIMIT_SECONDS):
            frames += [(time.monotonic(), len(each.data)) for each in pool.poll() if isinstance(each, Frames)]
    settled = frames[len(frames) // 3 :]  # The first part is the decoders starting.
    return sum(count for _, count in settled[1:]) / (settled[-1][0] - settled[0][0])


def compare(encoder, chosen, folder, seconds):
    """Yield the cells of each workload's row."""
    spec = find_encoder(str(encoder))
    model = spec.load().to(rivals.DEVICE)
    alone = Timing(*rivals.time_steps(rivals.encoder(spec, model, LIMIT_SECONDS))).rate
    for workload in chosen:
        decoders = decoders_alone(spec, workload, folder, nvdec=rivals.DEVICE.type == "cuda")
        limit = min(alone, decoders)
        clips = workloads.make(workload, folder, seconds * limit / spec.fps / spec.frames_per_row)
        ours = time_ovpipe(encoder, workload, clips)
        serial = Timing(*rivals.time_steps(rivals.serial(spec, model, clips, LIMIT_SECONDS)))
        loaders = {name: time_loader(name, encoder, clips) for name in READERS}
        reader, loader = max(loaders.items(), key=lambda item: item[1].rate)
        rates = [ours.rate, serial.rate, loader.rate, alone, decoders]
        ratios = [ours.rate / serial.rate, ours.rate / loader.rate, loader.whole_seconds / ours.whole_seconds]
        yield [
            workload.name,
            f"{ours.frames:,}",
            *(f"{rate:,.{int(rate < 100)}f}" for rate in rates),
            *(f"{ratio:.2f}" for ratio in ratios),
            f"{ours.rate / limit:.0%}",
            f"{ours.whole_seconds:.1f}",
            reader,
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=[*ENCODERS])
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS, default=[*workloads.WORKLOADS])
    parser.add_argument(
        "--seconds",
        type=float,
        default=JOB_SECONDS[rivals.DEVICE.type],
        help="how long each job would take at the limit",
    )
    options = parser.parse_args()
    chosen = [workloads.WORKLOADS[name] for name in options.workloads]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ThreadPoolExecutor() as pool:
            seeds = pool.map(workloads.seed, chosen, [folder] * len(chosen))
            weights = {name: ENCODERS[name](folder / name) for name in options.encoders}
            list(seeds)
        hardware = torch.cuda.get_device_name() if rivals.DEVICE.type == "cuda" else "the CPU"
        print(f"Frames a second on {hardware}, in {rivals.FASTEST_DTYPE}, torch {torch.__version__}\n")
        print(f"|{COLUMNS}|\n|{re.sub('[^|]+', '---', COLUMNS)}|", flush=True)
        for name, encoder in weights.items():
            for cells in compare(encoder, chosen, folder, options.seconds):
                print(f"|{name}|{'|'.join(cells)}|", flush=True)


if __name__ == "__main__":
    main()
