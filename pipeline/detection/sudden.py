"""Placing a sudden act, such as a kick, within a short clip.

Frames cannot tell it from its build-up, and movement seldom can. But the query's verb says that it is over
in a moment, and people tend to end a clip just after that moment.
"""

import re

import numpy as np

from ovpipe.pipeline.datasets import as_phrase
from ovpipe.pipeline.detection.movement import Movement
from ovpipe.pipeline.detection.proposals import sigmoid

VERBS = (
    *("hit", "strike", "kick", "punch", "slap", "smash", "slam", "spike", "dunk", "swing", "serve", "tackle"),
    *("throw", "toss", "fling", "hurl", "pitch", "bowl", "shoot", "shot", "catch"),
    *("sneeze", "cough", "wink", "trip", "slip", "crash"),
)
"""Of striking, of throwing and catching, and of reflexes and mishaps. Jumps and dives last longer."""
ANY_FORM = re.compile("|".join(rf"\b{verb.removesuffix('e')}{verb[-1]}?(e?s|ed|ing)?\b" for verb in VERBS))
ACT_SECONDS = 1.5
SURE_SECONDS = 2 * ACT_SECONDS
"""A clip this short is taken to end with the act. Longer ones leave more and more doubt."""
LONGEST_CLIP_SECONDS = 15
STRIDE_SECONDS = 0.125


def is_sudden(query: str) -> bool:
    return bool(ANY_FORM.search(as_phrase(query)))


def place_sudden_act(end: float, movement: Movement) -> tuple[np.ndarray, np.ndarray, float]:
    """In a clip of `end` seconds: where the act may lie, each place's chance, and that of the whole clip."""
    if not ACT_SECONDS < end <= LONGEST_CLIP_SECONDS:
        return np.empty((0, 2)), np.empty(0), 1.0
    bounds = np.arange(end - ACT_SECONDS, 0, -STRIDE_SECONDS)[:, None] + [0, ACT_SECONDS]
    ending = min(1.0, SURE_SECONDS / end) ** 2
    chances = (1 - ending) * sigmoid(2 * movement.liveliness(bounds)) / 2
    chances[0] += ending
    return bounds, chances, 1 - ending
