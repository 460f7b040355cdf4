"""Score the counter that needs no training on joined workouts, and its names.

python bench/counting_workouts.py VIDEOS WORK_FOLDER cuts|fades|alone

VIDEOS is as for counting_hard_set.py. `alone` asks each video for one name at a time.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ovpipe.pipeline import Counter
from ovpipe.pipeline.counting.records import SURE
from ovpipe.pipeline.counting.staging import FPS, write_video
from ovpipe.pipeline.decoding import read_frames

WORKOUTS, SIZE, FADE_FRAMES = 20, (320, 240), 15
# Model-written names, each with the start of its files' names.
EXERCISES = {
    "skipping rope": ("000", "023", "hiro", "jp_2"),
    "pommel horse": ("007", "008", "009", "010"),
    "lunges": ("020",),
    "pull-ups": ("022", "stu1"),
    "lifting a barbell": ("028", "029", "030", "031"),
    "push-ups": ("032",),
    "swimming": ("048", "049", "064", "eEG7"),
    "riding an exercise bike": ("072", "073", "074"),
    "dribbling a basketball": ("092",),
    "bench press": ("4-Ym",),
    "squats": ("U7b4", "upVO", "test2315"),
    "sit-ups": ("test2021",),
}


def join(paths, fade, dip):
    """The frames, and the seconds at which the clips meet. Each fades through black, or into the next."""
    frames, ends = [], [0.0]
    for path in paths:
        pictures = (Image.fromarray(frame) for _, frame in read_frames(path, fps=FPS))
        new = [ImageOps.pad(picture, SIZE, Image.BILINEAR) for picture in pictures]
        shares = (np.arange(fade if frames else 0) + 0.5) / max(1, fade)
        black = Image.new("RGB", SIZE)
        for place, share in enumerate(shares):
            earlier = frames[place - fade]
            frames[place - fade] = Image.blend(earlier, black if dip else new[place], share)
            new[place] = Image.blend(black, new[place], share)
        overlap = 0 if dip else len(shares)
        ends[-1] -= overlap / 2 / FPS
        frames += new[overlap:]
        ends.append(len(frames) / FPS)
    return frames, ends


def score_workouts(folder, work, fade):
    counter, rng = Counter(), np.random.default_rng(0)
    work.mkdir(parents=True, exist_ok=True)
    same, named, right = [], [], []
    for number in range(WORKOUTS):
        names = rng.choice(list(EXERCISES), rng.integers(4, 6), replace=False).tolist()
        paths = [next(folder.glob(f"{rng.choice(EXERCISES[name])}*.mp4")) for name in names]
        workout = work / f"workout-{number}-{fade}.mp4"
        frames, ends = join(paths, fade, dip=number % 2)
        if not workout.exists():
            write_video(workout, frames)
        by_name, joined = counter(workout, names), counter(workout)
        for name, path, (start, end) in zip(names, paths, pairwise(ends), strict=True):
            alone, inside = counter(path).count, sum(start <= time < end for time in joined.repetitions)
            labels = [
                bout.label for bout in by_name.bouts for time in bout.repetitions if start <= time < end
            ]
            same.append(abs(inside - alone) <= 1)
            named.append(labels.count(name) > inside / 2)
            right.append(abs(by_name.counts[name] - alone) <= 1)
            if not (same[-1] and named[-1]):
                print(f"{workout.name}, {path.name}: {alone} alone, {inside} joined, named {set(labels)}")
    print(
        f"Of {len(same)} exercises: {np.mean(same):.0%} are within one of their count alone, "
        f"{np.mean(named):.0%} get the right name, and {np.mean(right):.0%} its total within one."
    )


def score_names_alone(folder):
    counter, confidences = Counter(), {"right": [], "wrong": []}
    for own, starts in EXERCISES.items():
        for path in (path for path in sorted(folder.glob("*.mp4")) if path.name.startswith(starts)):
            for name in EXERCISES:
                best = max((bout.confidence for bout in counter(path, [name]).bouts), default=0)
                confidences["right" if name == own else "wrong"].append(best)
    for kind, each in confidences.items():
        accepted, sure = np.mean(np.array(each) > 0), np.mean(np.array(each) >= SURE)
        print(f"Of {len(each)} {kind} names: {accepted:.0%} get a count, {sure:.0%} beyond doubt.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("part", choices=["cuts", "fades", "alone"])
    arguments = parser.parse_args()
    repetitions = arguments.videos.resolve() / "repetitions"
    if arguments.part == "alone":
        score_names_alone(repetitions)
    else:
        score_workouts(repetitions, arguments.work, FADE_FRAMES * (arguments.part == "fades"))
