"""Part a bout where one movement gives way to another at much the same tempo, with no cut and no rest."""

from itertools import pairwise

import numpy as np

from ovpipe.pipeline.counting.records import Bout
from ovpipe.pipeline.counting.similarity import unit_rows

POSES = 8  # A repetition is described by this many rows.
STEADY, STEADY_SECONDS = 0.5, 3  # Repetitions that are this alike for this long are one movement.
CHANGED = 0.5  # Movements differ if they are less alike than this share of each one's likeness to itself.


def part_at_changes(bout: Bout, features: np.ndarray, fps: float) -> list[Bout]:
    """The total stays the same."""
    bounds = bout.bounds
    span = max(2, round(STEADY_SECONDS * bout.count / (bout.end - bout.start)))  # In repetitions.
    if bout.count <= 2 * span:
        return [bout]
    shapes = np.stack([_shape(features, start * fps, end * fps) for start, end in pairwise(bounds)])
    shares, pairs = np.ones(bout.count), np.triu_indices(span, 1)
    for middle in range(span, bout.count - span):  # This repetition may hold some of both movements.
        before, after = shapes[middle - span : middle], shapes[middle + 1 : middle + 1 + span]
        if (steady := min((side @ side.T)[pairs].mean() for side in (before, after))) > STEADY:
            shares[middle] = (before @ after.T).mean() / steady
    firsts = [0]
    for middle in np.flatnonzero(shares < CHANGED).tolist():
        if middle - firsts[-1] >= span and shares[middle] == shares[middle - span : middle + span + 1].min():
            goes_with_earlier = shapes[middle] @ shapes[middle - 1] > shapes[middle] @ shapes[middle + 1]
            firsts.append(int(middle + goes_with_earlier))
    return bout.parted(firsts)


def _shape(features: np.ndarray, first: float, stop: float) -> np.ndarray:
    """How the picture departs from its mean through one repetition, as a unit vector."""
    rows = np.linspace(first, stop, POSES, endpoint=False).round().astype(int).clip(max=len(features) - 1)
    poses = unit_rows(features[rows]).mean(axis=1)
    poses -= poses.mean(axis=0)
    return poses.ravel() / (np.linalg.norm(poses) + 1e-9)
