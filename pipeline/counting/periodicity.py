"""The chance of each period at each row, from the rhythm networks that ship with ovpipe."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from ovpipe.models.counter.rhythm import LEVELS, Level, RhythmNetwork
from ovpipe.pipeline.counting.frame_rate import evened, new_frames
from ovpipe.pipeline.counting.regions import brightness_views, describe_regions
from ovpipe.pipeline.counting.similarity import describe_views, moves_by_level, two_views, unit_rows

WEIGHTS = Path(__file__).parents[2] / "manifests" / "weights" / "rhythm.safetensors"
BLOCK, MARGIN = 6144, 1024  # In rows. Working in blocks keeps memory from growing with the video.


def read_periods(looks: np.ndarray, maps: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """(rows, PERIODS + 1) chances, of which the last is that nothing repeats, and (rows, LEVELS) paces."""
    chances, paces = [], []
    for first in range(0, len(looks), BLOCK):
        before = min(first, MARGIN)
        rows = slice(first - before, first + BLOCK + MARGIN)
        levels = describe_levels(looks[rows], None if maps is None else maps[rows])
        answers = zip(*(network(levels) for network in _networks()), strict=True)
        logits, pace = (np.concatenate(parts)[:, before : before + BLOCK] for parts in answers)
        logits = np.pad(logits, ((0, 0), (0, 0), (0, 1)))
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        chances.append((odds / odds.sum(axis=2, keepdims=True)).mean(axis=0))
        paces.append(pace.mean(axis=0))
    return np.concatenate(chances), np.concatenate(paces)


def describe_levels(looks: np.ndarray | None, maps: np.ndarray | None) -> list[Level]:
    """The network's input, as a batch of one: from any encoder's rows, `resnet-flow`'s maps, or both."""
    looks = None if looks is None else unit_rows(looks)
    maps = None if maps is None else maps.astype(np.float32)
    pictures = looks if maps is None else maps[:, 2]
    assert pictures is not None
    new = new_frames(pictures)
    levels = [Level(-(-len(pictures) // 2**level)) for level in range(LEVELS)]
    if looks is not None:
        for level, measures in enumerate(describe_views(two_views(evened(looks, new)))):
            levels[level] = levels[level]._replace(looks=measures[None])
    if maps is not None:
        flow = moves_by_level(evened(np.cumsum(maps[:, :2], axis=0) - maps[:, :2], new))
        brightness = describe_views(brightness_views(evened(pictures, new)))
        for level, (regions, surveys) in enumerate(map(describe_regions, flow, brightness)):
            levels[level] = levels[level]._replace(regions=regions[None], surveys=surveys[None])
    return levels


@cache
def _networks() -> list[RhythmNetwork]:
    """They were trained differently, so their mistakes differ. Each weight holds one for each."""
    weights = {name: stack.astype(np.float32) for name, stack in load_file(WEIGHTS).items()}
    return [
        RhythmNetwork(dict(zip(weights, own, strict=True))) for own in zip(*weights.values(), strict=True)
    ]
