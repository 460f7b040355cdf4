"""Training's check of itself: calibrating a new checkpoint, and comparing it with no training."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.detection.calibration import Calibration, calibrate
from ovpipe.pipeline.detection.evaluation import try_out
from ovpipe.pipeline.detection.finder import Finder
from ovpipe.pipeline.detection.footage import StoredFootage
from ovpipe.pipeline.scoring.class_splits import holds_any
from ovpipe.pipeline.scoring.precision import rank_by_class
from ovpipe.pipeline.scoring.segments import actions_of
from ovpipe.pipeline.text.bank import pick

if TYPE_CHECKING:
    from ovpipe.pipeline.detection.trained import TrainedDetector

logger = logging.getLogger(__name__)

FEWEST_TO_JUDGE, MOST_VIDEOS = 5, 200
HELD_OUT_SHARE, FEWEST_VIDEOS_A_CLASS = 0.1, 10
RIGHT_TIOU = 0.5


def set_aside(
    training: list[Video], videos: Sequence[Video], stored: StoredFootage, seen: Sequence[str]
) -> tuple[list[Video], list[Video]]:
    """Videos to train on and to validate on: the `val` split, or else a tenth of the training videos.

    A video is set aside only if its classes have examples to spare.
    """
    usable = [video for video in videos if video.id in stored and holds_any(video, seen)]
    if validation := [video for video in usable if video.split == "val"]:
        return training, validation
    classes = {
        v.id: {label for label, _, _ in actions_of(v)} & set(seen) for v in usable if v.split == "train"
    }
    counts = Counter(label for labels in classes.values() for label in labels)
    spare = [
        id for id, labels in classes.items() if min(map(counts.__getitem__, labels)) >= FEWEST_VIDEOS_A_CLASS
    ]
    held = {spare[place] for place in pick(spare, min(MOST_VIDEOS, int(HELD_OUT_SHARE * len(spare))))}
    return [video for video in training if video.id not in held], [v for v in training if v.id in held]


def validate(
    detector: "TrainedDetector",
    stored: StoredFootage,
    videos: Sequence[Video],
    *,
    held_out: bool,
    device: str | None,
) -> dict[str, Any]:
    """What the checkpoint's header keeps. Only the classes that it was trained on are asked for."""
    videos = [videos[place] for place in pick([video.id for video in videos], MOST_VIDEOS)]
    logger.info("Checking the result.")
    finder = Finder(stored.store.feature_set, detector, device=device)
    trial = try_out(finder, stored, videos, detector.classes)
    hits = np.zeros(len(trial.found), bool)
    for ranking in rank_by_class(trial.found, trial.truth, [RIGHT_TIOU]).values():
        hits[ranking.predictions] = ranking.hits[0]
    calibration = calibrate(trial.found.scores, hits, len(trial.truth))
    if not held_out:  # New footage will score lower than the videos that were learned.
        calibration = Calibration(threshold=min(calibration.threshold, Calibration.threshold))
    untrained = None
    if finder.embed is not None:
        plain = Finder(stored.store.feature_set, device=device)
        untrained = try_out(plain, stored, videos, detector.classes).scores.holding_videos.average
    return {
        "videos": len(videos),
        "held_out": held_out,
        "trained": round(trial.scores.holding_videos.average, 4),
        "untrained": None if untrained is None else round(untrained, 4),
        "calibration": asdict(calibration),
    }


def report_validation(found: Mapping[str, Any]) -> None:
    if not found:
        return
    kind = "validation videos ({})" if found["held_out"] else "training videos ({}, too few to hold any out)"
    rival = "" if found["untrained"] is None else f", and {100 * found['untrained']:.1f} with no training"
    logger.info(
        "On the %s, average mAP is %.1f%s. The threshold is %.2f.",
        *(kind.format(found["videos"]), 100 * found["trained"], rival, found["calibration"]["threshold"]),
    )
    if found["trained"] < (found["untrained"] or 0):
        advice = "Detect without this checkpoint, or label more videos."
        if found["videos"] < FEWEST_TO_JUDGE:
            advice = "On so few videos that may be chance: compare the two with `ovpipe eval csp`."
        logger.warning("Training lost to no training. %s", advice)
