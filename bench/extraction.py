"""Extraction speed beside its rivals and its limits, on the GPU if there is one. See docs/performance.md.

The weights are seeded random numbers, which take as long as real ones and need no download.
With --real, CLIP's published weights run on the given videos: how many frames are redone depends on both.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import feed
import random_weights
import rivals
import torch
import workloads

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline import extract_features
from ovpipe.pipeline.decoding.lanes import KEEP_FREED_MEMORY
from ovpipe.pipeline.extraction.device import load

ENCODERS = {"clip": random_weights.save_clip, "vivit": random_weights.save_videomae}
ROWS = {"clip": [*workloads.WORKLOADS], "vivit": ["kinetics-256"]}
WHOLE_RUN_WORKLOAD = "kinetics-256"
JOB_SECONDS = 12 if rivals.ON_GPU else 8


def print_row(cells, *, heading=False):
    print("|", " | ".join(cells), "|", flush=True)
    if heading:
        print("|---" * len(cells) + "|")


def rate_cell(rate):
    return f"{rate:,.{int(rate < 100)}f}"


def prepare(folder, encoders, names, *, small=False):
    """Make the seeds and the weights side by side. What is already in the folder is kept."""
    with ThreadPoolExecutor() as pool:
        seeds = [pool.submit(workloads.seed, workloads.WORKLOADS[name], folder) for name in names]
        for name in encoders:
            if not (folder / name).exists():
                ENCODERS[name](folder / name, *[random_weights.TINY_CLIP] * small)
        for seed in seeds:
            seed.result()


def as_source(workload, clips):
    """The arguments that name these clips to `extract_features`."""
    folder = Path(clips[0][0]).parent
    if not workload.windowed:
        return {"sources": folder}
    rating = {"count": 2, "description": "x", "start_time": 0, "end_time": 1, "split": "test"}
    records = [
        {"video_id": Path(path).stem, "timestamp_sec": (start + end) / 2, "ovr_annotations": [rating]}
        for path, start, end in clips
    ]
    (folder / "ovr_ego4d.json").write_text(json.dumps(records))
    return {"sources": "ovr-ego4d", "videos": folder, "annotations": folder / "ovr_ego4d.json"}


def run_ovpipe(encoder, workload, clips):
    """The meter of a whole job, from its first frame to its last, with the rows written to a store."""
    with tempfile.TemporaryDirectory() as store:
        return extract_features(**as_source(workload, clips), encoder=str(encoder), store=store).meter


def decoders_alone(spec, workload, clips, seconds):
    """Frames a second from ovpipe's own decoders, when nothing is done with the frames."""
    arrivals = []
    with closing(feed.decoded(spec, workload, clips)) as deliveries:
        for frames in deliveries:
            arrivals.append((time.monotonic(), len(frames.data)))
            if len(arrivals) > 4 * rivals.WORKERS and time.monotonic() > arrivals[0][0] + 2 * seconds:
                break
    settled = arrivals[len(arrivals) // 2 :]  # The first half is the decoders starting.
    return sum(count for _, count in settled[1:]) / (settled[-1][0] - settled[0][0])


def compare(name, encoder, chosen, folder, job_seconds, readers):
    """Print a row for each workload. Give ovpipe's rate, the best reader and its batch size for each.

    `readers` has the best reader of a workload, if the feed has shown it. Otherwise all are tried.
    """
    spec, seconds, best = find_encoder(str(encoder)), job_seconds / 6, {}
    loaded = load(spec, rivals.DEVICE)  # Held, so that every job finds it loaded.
    shape = loaded.encoder.batch_windows, spec.window, 3, spec.framing.size, spec.framing.size
    noise = torch.randint(256, shape, dtype=torch.uint8, device=rivals.DEVICE)
    plain, stock = rivals.StockModel(encoder, torch.float32), rivals.StockModel(encoder, rivals.DTYPE)
    alone = max(rivals.frames_a_second(loaded.encoder, noise, seconds / 2), stock.tune(seconds / 2))
    for workload in chosen:
        plenty = workloads.make(workload, folder, 60_000)
        decoders = decoders_alone(spec, workload, plenty, seconds)
        limit = min(alone, decoders)
        clips = workloads.make(workload, folder, job_seconds * limit / spec.fps / spec.frames_per_row)
        meter = run_ovpipe(encoder, workload, clips)
        ours, serial = meter.frames_a_second, rivals.serial(plain, plenty, seconds / 2)
        loaders = {
            reader: rivals.steady_rate(rivals.loader(stock, plenty, reader), seconds)
            for reader in ([readers[workload]] if workload in readers else rivals.installed_readers())
        }
        reader = max(loaders, key=loaders.get, default=None)
        best[workload] = ours, reader, stock.batch_windows
        print_row(
            [
                f"{name}, {workload.name}",
                *map(rate_cell, (ours, serial, loaders.get(reader, 0), alone, decoders)),
                f"{ours / serial:.1f}",
                f"{ours / loaders[reader]:.2f}" if reader else "no reader",
                f"{ours / limit:.0%}",
                meter.encoder,
                str(reader),
            ]
        )
    return best


def compare_whole_runs(encoder, workload, folder, seconds, rate, reader, batch_windows):
    """Both as commands, start-up included. The rival gets ovpipe's allocator settings."""

    def timed(*arguments, env=None):
        began = time.monotonic()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, env=env)
        return time.monotonic() - began

    clips = workloads.make(workload, folder, seconds * rate / 4)
    videos = Path(clips[0][0]).parent
    (listing := folder / "clips.json").write_text(json.dumps(clips))
    ours = timed("-m", "ovpipe.cli", "features", videos, "--encoder", encoder, "--store", f"{videos}-store")
    theirs = timed(
        rivals.__file__, encoder, reader, batch_windows, listing, env=os.environ | KEEP_FREED_MEMORY
    )
    print(
        f"\nA whole run on {len(clips):,} {workload.name} clips is {theirs / ours:.2f}x: {ours:.1f} s, "
        f"against {theirs:.1f} s for the DataLoader with {reader} in batches of {batch_windows}.",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=[*ENCODERS])
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS)
    parser.add_argument("--real", nargs="+", type=workloads.of_file, metavar="VIDEO")
    parser.add_argument("--seconds", type=float, default=JOB_SECONDS, help="of each job, at the limit")
    parser.add_argument(
        "--whole-run", type=float, default=0, metavar="SECONDS", help="time whole commands too"
    )
    parser.add_argument("--feed", action="store_true", help="time everything but the encoder too")
    parser.add_argument("--small", action="store_true", help="a tiny model, to check that this script works")
    parser.add_argument("--scratch", type=Path, help="keep the videos and weights here")
    options = parser.parse_args()
    rows = {name: options.workloads or ROWS[name] for name in options.encoders}
    if options.small:
        rows, options.seconds = {"clip": ["thumos"]}, 1
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.scratch or Path(temporary)
        if options.real:
            spec = find_encoder("clip")
            jobs = {"clip": (spec.source.path(spec.weights_file).parent, options.real)}
        else:
            prepare(folder, rows, {each for names in rows.values() for each in names}, small=options.small)
            jobs = {name: (folder / name, [*map(workloads.WORKLOADS.get, rows[name])]) for name in rows}
        hardware = f"{torch.cuda.get_device_name()} and " if rivals.ON_GPU else ""
        print(f"Frames a second on {hardware}{rivals.WORKERS} cores. The rivals run in {rivals.DTYPE}.\n")
        readers = feed.print_table(jobs["clip"][1], folder) if options.feed else {}
        print()
        rates = ["ovpipe", "serial loop", "best DataLoader", "encoder alone", "decoders alone"]
        print_row(["", *rates, "x serial", "x best DataLoader", "of limit", "route", "reader"], heading=True)
        best = {name: compare(name, *job, folder, options.seconds, readers) for name, job in jobs.items()}
        if options.whole_run:
            workload = options.real[0] if options.real else workloads.WORKLOADS[WHOLE_RUN_WORKLOAD]
            compare_whole_runs(jobs["clip"][0], workload, folder, options.whole_run, *best["clip"][workload])


if __name__ == "__main__":
    main()
