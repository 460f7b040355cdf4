"""Learn three classes with meaningless names from six examples each, and find them in new footage.

    python bench/detection_examples.py STORE [--draws 12]

STORE holds the features of trimmed clips, three in a folder for each class, as UCF101's are. Two clips of a
class give its examples. Its third is spliced between clips of classes that training never showed.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from ovpipe.pipeline import open_store, train_csp
from ovpipe.pipeline.datasets import OWN_PROTOCOL, Annotation, Dataset, Video
from ovpipe.pipeline.detection.finder import Finder, load_detector
from ovpipe.pipeline.detection.footage import Footage
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.scoring.precision import mean_average_precision
from ovpipe.pipeline.scoring.segments import Segments
from ovpipe.pipeline.storage import save_features

NAMES = ("drill A", "drill B", "drill C")
EXAMPLES, FILMS, GAP_SECONDS, EXAMPLE_SHARE = 6, 4, 4, 0.7


def splice(parts, fps):
    """The rows and times of (label, rows) parts, and their labels."""
    rows = np.concatenate([rows for _, rows in parts])
    edges = ((np.cumsum([0, *(len(rows) for _, rows in parts)]) - 0.5) / fps).clip(min=0)
    notes = [Annotation(label, *edges[n : n + 2].tolist()) for n, (label, _) in enumerate(parts) if label]
    return (rows, np.arange(len(rows)) / fps), tuple(notes)


def try_draw(classes, made_by, seed, folder):
    """The occurrences found, the false detections, and average mAP. Odd draws have trimmed examples."""
    rng, fps = np.random.default_rng([seed, 1]), made_by.fps
    order = [classes[number] for number in rng.permutation(len(classes))]
    shown = {name: clips[seed % 3 :] + clips[: seed % 3] for name, clips in zip(NAMES, order, strict=False)}

    def gap(among):
        clips = among[rng.integers(len(among))]
        return None, clips[rng.integers(len(clips))][: int(GAP_SECONDS * fps)]

    videos, features = [], {}
    for name, clips in shown.items():
        for number in range(EXAMPLES):
            clip = clips[number % 2]
            length = int(EXAMPLE_SHARE * len(clip))
            example = name, clip[(len(clip) - length) * (number // 2) // 2 :][:length]
            parts = [example] if seed % 2 else [gap(order[3:11]), example, gap(order[3:11])]
            features[f"{name} {number}"], notes = splice(parts, fps)
            videos.append(Video(f"{name} {number}", split="train", annotations=notes))
    save_features(folder / "store", Dataset("drills", tuple(videos)), made_by, features)
    detector = load_detector(train_csp(store=folder / "store", out=folder / "run").checkpoint, None)
    search, films, results, found, false = Finder(made_by, detector).ask(NAMES), [], {}, 0, 0
    for number in range(FILMS):
        parts = [part for name, clips in shown.items() for part in (gap(order[11:]), (name, clips[2]))]
        rows, notes = splice([*parts, gap(order[11:])], fps)
        footage = Footage(Timeline.of_rows(*rows, fps))
        films.append(Video(str(number), annotations=notes))
        results[str(number)] = search(footage)
        hits = np.array(
            [
                [
                    one.label == note.label and note.start < (one.start + one.end) / 2 < note.end
                    for note in notes
                ]
                for one in search(footage, threshold=None)
            ]
        ).reshape(-1, len(notes))
        found, false = found + hits.any(axis=0).sum(), false + len(hits) - hits.any(axis=1).sum()
    truth = Segments.from_videos(films)
    return (
        found,
        false,
        mean_average_precision(Segments.from_detections(results), truth, OWN_PROTOCOL.tiou).average,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--draws", type=int, default=12)
    options = parser.parse_args()
    store, clips, scores = open_store(options.store), defaultdict(list), []
    for video in store.dataset.videos:
        clips[Path(video.path).parent.name].append(store[video.id].features)
    for seed in range(options.draws):
        with tempfile.TemporaryDirectory() as folder:
            scores.append(try_draw(list(clips.values()), store.feature_set, seed, Path(folder)))
    (found, false, _), mean = np.sum(scores, axis=0), np.mean(scores, axis=0)[2]
    occurrences = options.draws * FILMS * len(NAMES)
    print(f"Found {found:.0f} of {occurrences}, with {false:.0f} false detections. Average mAP {mean:.1%}.")


if __name__ == "__main__":
    main()
