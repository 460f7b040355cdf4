"""Detection with no training. The encoder says what is on screen, and movement says when it happens.

There are two kinds of candidate. Scenes are stretches that look alike, at every scale from a moment to the
whole video. Bursts are stretches where something moves more than just before and after. A candidate's score
is how well it shows the query, times the chance that it is one whole action.
"""

import numpy as np

from ovpipe.pipeline.detection.footage import Footage
from ovpipe.pipeline.detection.proposals import Candidates, best_of_each, soft_nms
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.scoring.segments import expand_ranges
from ovpipe.pipeline.text.vocabulary import PRESENCE_POWER, Vocabulary
from ovpipe.pipeline.vectors import sigmoid

DEFAULT_THRESHOLD = 0.2
FLANK_SHARE = 0.75
POOLING_POWER = 0.3

# A scene's wholeness is a logistic function of three cues. A cue stops counting at its full value.
CONTRAST_WEIGHT, FULL_CONTRAST = 0.5, 3.0
PERSISTENCE_WEIGHT = 0.8
DURATION_WEIGHT, FULL_SECONDS = 2.5, 5.5
FULL_SHARE = 0.5
"""In a short clip, a scene is long enough at this share of it."""
BIAS = -0.7

BURST_SHARPNESS, BURST_BIAS = 1.5, 1.0
EDITED_LENGTHS, EDITED_TRUST = 6, 0.8
"""A scene that stands out from its flanks, and is at most this many bursts long, was cut to the action."""
LEAST_COVER = 0.05
"""Bursts that fill less of a scene do not explain it: a long action has its livelier moments too."""
NMS_SIGMA = 0.5
CELLS_A_CHUNK = 2**21


def detect_untrained(footage: Footage, vocabulary: Vocabulary) -> Candidates:
    """Candidates in seconds."""
    each = [vocabulary.log_presence(steps) for steps in footage.views or [footage.looks.steps]]
    presence = np.logaddexp.reduce(each) - np.log(len(each))
    return find_stretches(footage, presence)


def find_stretches(footage: Footage, presence: np.ndarray, power: float = PRESENCE_POWER) -> Candidates:
    """In seconds, from the (steps, queries) log chances that a step shows a query.

    A score grows with those chances to this `power`.
    """
    width, found = max(1, CELLS_A_CHUNK // len(presence)), []
    for first in range(0, presence.shape[1], width):
        some = slice(first, first + width)
        bounds, scores = _score(footage, Timeline(presence[:, some], footage.edges), power)
        best = best_of_each(bounds, scores.T, 20 + int(footage.edges[-1] / 2))
        found.append(soft_nms(best._replace(queries=best.queries + first), NMS_SIGMA))
    return Candidates.join(found)


def _score(footage: Footage, presence: Timeline, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of the candidates, and their (candidates, queries) scores."""
    bounds, wholeness, contrast = _weigh_scenes(footage, presence)
    if footage.movement is not None:
        bursts, live_seconds = footage.movement.bursts, footage.movement.live_seconds
        # A shot that holds most of the footage was not cut in between others. Its flanks are titles or fades.
        elsewhere = live_seconds(footage.edges[-1:]) - np.diff(live_seconds(bounds))
        surrounded = (elsewhere / np.diff(bounds)).clip(0, 1) ** 2
        standing = np.nan_to_num(contrast / FULL_CONTRAST).clip(0, 1)
        chances, taken = _weigh_bursts(bursts, presence, bounds, standing, surrounded)
        # The parts of a setting are settings too, however far from its burst, unless they stand out.
        for scene, parent in reversed(list(enumerate(footage.scenes.parents))):
            np.maximum(taken[scene], taken[parent] * (1 - standing[scene]), out=taken[scene])
        wholeness *= 1 - taken
        bounds, wholeness = np.vstack([bounds, bursts.bounds]), np.vstack([wholeness, chances])
    # A mean of logarithms would let one frame that shows nothing sink its whole stretch.
    softened = Timeline(np.exp(POOLING_POWER * presence.steps.astype(float)), presence.edges)
    return bounds, wholeness * softened.means(bounds).clip(min=0) ** (power / POOLING_POWER)


def _weigh_scenes(footage: Footage, presence: Timeline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their bounds, the chance that each is one whole action, and how far it stands above its flanks."""
    bounds = footage.edges[footage.scenes.spans]
    bounds[:, 1] = np.maximum(bounds[:, 1], bounds[:, 0] + 1e-3)  # Two edges can fall on one cut.
    persistence = footage.scenes.persistence[:, None]
    contrast = presence.means(bounds) - np.fmax(*presence.flank_means(bounds, FLANK_SHARE))
    long_enough = min(FULL_SECONDS, FULL_SHARE * footage.edges[-1])
    wholeness = sigmoid(
        CONTRAST_WEIGHT * np.fmin(contrast, FULL_CONTRAST)  # The ends of the video count as clear edges.
        + PERSISTENCE_WEIGHT * persistence
        + DURATION_WEIGHT * np.log(np.diff(bounds) / long_enough).clip(max=0)
        + BIAS
    )
    return bounds, wholeness, contrast


def _weigh_bursts(
    bursts: Candidates, presence: Timeline, scenes: np.ndarray, standing: np.ndarray, surrounded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each burst is the action, and that each scene is only the setting of a burst.

    `standing` is how far each scene stands out from its flanks, and `surrounded` how far it lies amid other
    footage, both from 0 to 1.
    """
    odds = np.log(bursts.scores / (1 - bursts.scores))[:, None]
    rises = presence.means(bursts.bounds) - presence.flank_means(bursts.bounds, FLANK_SHARE)
    chances = sigmoid(BURST_SHARPNESS * odds + BURST_BIAS + np.nansum(np.tanh(rises / 2), axis=0) / 2)

    # Each scene with the bursts that lie in it or within its own length of it.
    middles = bursts.bounds.mean(axis=1)
    order = middles.argsort()
    scene, place = expand_ranges(*middles[order].searchsorted((scenes + np.diff(scenes) * [-1, 1]).T))
    burst = order[place]
    lengths = np.diff(scenes[scene]) / np.diff(bursts.bounds[burst])
    inside = (scenes[scene, :1] <= middles[burst, None]) & (middles[burst, None] < scenes[scene, 1:])
    holds = inside & (lengths > 4 / 3)

    edited, taken = np.zeros_like(chances), np.zeros_like(standing)
    np.maximum.at(edited, burst, (holds & (lengths < EDITED_LENGTHS)) * (standing * surrounded)[scene])
    chances *= 1 - EDITED_TRUST * edited
    # A scene next to a burst is probably just the wait for it, unless it stands out from its own flanks.
    np.maximum.at(taken, scene, chances[burst] * np.where(inside, holds, 1 - standing[scene]))
    covered = np.zeros_like(standing)
    np.add.at(covered, scene, chances[burst] / lengths)
    return chances, np.minimum(taken, covered / LEAST_COVER)
