"""Score the detector's ablations on validation data, with three seeds each.

    python bench/detection_ablations.py STORE RUNS [--unseen] [--other-concepts FILE] [--set NAME=VALUE ...]

It trains on all classes and scores the validation videos. With --unseen it scores a quarter of the classes,
held out of the training videos. No test video is read. The runs are kept in RUNS, so it can be resumed.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from ovpipe.pipeline import benchmark_csp, train_csp

SEEDS = 3
SHORT_SCHEDULE = ("epochs=0", "schedule.steps=400", "windows.speeds=[1]", "model.blind_members=1")
ABLATIONS = (
    "model.projection=none",
    "model.projection=dot",
    "losses.contrastive=none",
    "losses.contrastive=cross-entropy",
    "losses.contrastive=infonce",
    "model.transformer_layers=0",
    "concepts.count=500",
    "concepts.count=1000",
)
CLASS_BLIND_ABLATIONS = ("classifier.pooling=mean",)
QUERY_ABLATIONS = ("model.vote=false", "model.query_width=0")


def score(store: Path, changes: list[str], out: Path, unseen: bool) -> float:
    if unseen:
        # Nearly every class is seen, so that the quarter which validation holds out is as large as can be.
        scores = benchmark_csp(store=store, changes=changes, out=out, seen=95, count=1, validate=True)
        return scores.splits[0].holding_videos.average
    return train_csp(store=store, changes=changes, out=out, seen=100).checkpoint.header.validation["trained"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--unseen", action="store_true")
    parser.add_argument("--other-concepts", help="a list of concepts to try in place of the bank")
    parser.add_argument("--set", nargs="*", default=SHORT_SCHEDULE, help="in place of the short schedule")
    options = parser.parse_args()
    ablations = [*ABLATIONS, *(CLASS_BLIND_ABLATIONS if options.unseen else QUERY_ABLATIONS)]
    if options.other_concepts:
        ablations.append(f"concepts.sources={json.dumps([options.other_concepts])}")
    for number, change in enumerate([[], *([each] for each in ablations)]):
        scores = [
            score(
                options.store,
                [*options.set, *change, f"schedule.seed={seed}"],
                options.runs / f"{number}-{seed}",
                options.unseen,
            )
            for seed in range(SEEDS)
        ]
        print(*change or ["none"], f"{np.mean(scores):.1%} ± {np.std(scores, ddof=1):.1%}", flush=True)


if __name__ == "__main__":
    main()
