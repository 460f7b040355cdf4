"""Score the counter that needs no training on one split of the hard set.

python bench/counting.py VIDEOS WORK_FOLDER val|test

VIDEOS is as for counting_hard_set.py. Choose settings on `val` alone.
"""

import argparse
import csv
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from counting_hard_set import SPLITS, build

from ovpipe.pipeline import Counter
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.scoring.counting import Answer, always, best_constant, score_counts, tabulate

CONFIDENCES = (0, 0.6, 0.8, 0.9, 1.01)


def report_hard_set(rows, counts):
    """`rows` are those of the set's CSV, and `counts` are by their `video`."""
    answers = defaultdict(list)
    for row in rows:
        answers[row["kind"]].append(Answer(row["video"], counts[row["video"]].count, int(row["count"])))
    nothing = answers.pop("nothing")
    hard = [answer for kind, each in answers.items() if kind != "plain" for answer in each]
    guess = best_constant(hard)
    table = {**answers, "all but plain": hard, f"always {guess}": always(guess, hard)}
    print(tabulate({f"{name} ({len(each)})": score_counts(each) for name, each in table.items()}))
    print(
        f"Nothing repeats, and the count is 0: {sum(not one.predicted for one in nothing)} of {len(nothing)}"
    )

    single = [(one, counts[one.video].bouts[0]) for one in hard if len(counts[one.video].bouts) == 1]
    print("Videos with one bout:")
    groups = {
        f"confidence {low} to {min(high, 1)}": [one for one, bout in single if low <= bout.confidence < high]
        for low, high in pairwise(CONFIDENCES)
    }
    groups["with an alternative"] = [one for one, bout in single if bout.alternative]
    print(tabulate({f"{name} ({len(each)})": score_counts(each) for name, each in groups.items() if each}))


def score_hard_set(videos, work, split):
    rows = list(csv.DictReader(build(videos, work, split).read_text().splitlines()))
    found = Counter().each(Video(row["video"], row["video"]) for row in rows)
    report_hard_set(rows, {video.id: count for video, count in found})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("split", choices=SPLITS)
    score_hard_set(**vars(parser.parse_args()))
