"""The chance of each period at each row, from the rhythm networks that ship with ovpipe."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from ovpipe.models.counter.rhythm import Level, RhythmNetwork
from ovpipe.pipeline.counting.regions import brightness_views, describe_regions
from ovpipe.pipeline.counting.similarity import describe_views, moves_by_level, two_views, unit_rows
from ovpipe.pipeline.frame_rate import evened, new_frames
from ovpipe.pipeline.vectors import softmax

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
        chances.append(softmax(np.pad(logits, ((0, 0), (0, 0), (0, 1)))).mean(axis=0))
        paces.append(pace.mean(axis=0))
    return np.concatenate(chances), np.concatenate(paces)


def describe_levels(looks: np.ndarray, maps: np.ndarray | None) -> list[Level]:
    """The network's input, as a batch of one: from any encoder's rows, and `resnet-flow`'s maps."""
    looks = unit_rows(looks)
    if maps is None:
        return [
            Level(measures[None]) for measures in describe_views(two_views(evened(looks, new_frames(looks))))
        ]
    maps = maps.astype(np.float32)
    new = new_frames(maps[:, 2])
    flow = moves_by_level(evened(np.cumsum(maps[:, :2], axis=0) - maps[:, :2], new))
    regions = map(describe_regions, flow, describe_views(brightness_views(evened(maps[:, 2], new))))
    return [
        Level(measures[None], *(part[None] for part in parts))
        for measures, parts in zip(describe_views(two_views(evened(looks, new))), regions, strict=True)
    ]


@cache
def _networks() -> list[RhythmNetwork]:
    """They were trained differently, so their mistakes differ. Each weight holds one for each."""
    weights = {name: stack.astype(np.float32) for name, stack in load_file(WEIGHTS).items()}
    return [
        RhythmNetwork(dict(zip(weights, own, strict=True))) for own in zip(*weights.values(), strict=True)
    ]
