"""The rows of drawn scenes, and cheap variations of them, so that each scene serves many times."""

from dataclasses import dataclass

import numpy as np
import torch
from counting_rhythms import label_rows, shown_rows
from counting_scenes import draw_scene

from ovpipe.models.encoders import find_encoder
from ovpipe.models.encoders.families.flow import CELLS, NAME, looks_and_maps
from ovpipe.models.encoders.optical_flow import flow_and_brightness
from ovpipe.pipeline.counting.regions import region_weights

FRAMES_AT_ONCE = 16
POSES_A_CYCLE = 6
VISIBLE = 0.2  # How well the flow must match a cycle later, in some region.
QUICKEST = 2.8  # Rows.


@dataclass(frozen=True)
class Clip:
    maps: np.ndarray
    looks: np.ndarray | None
    """Most clips go without, since the ResNet takes three times as long as all the rest."""
    phases: np.ndarray
    periods: np.ndarray


class Studio:
    def __init__(self):
        self._spec = find_encoder(NAME)
        self._model = self._spec.load().bfloat16()

    @torch.no_grad()
    def film(self, rows, rng, *, with_looks):
        """None if the subject's rhythm can't be seen, for it would teach the network to imagine one."""
        frames, phases, periods, style = draw_scene(rows, rng)
        filled = torch.from_numpy(np.pad(frames, [(0, 1 + -rows % FRAMES_AT_ONCE), (0, 0), (0, 0)], "edge"))
        steps = filled.unfold(0, 2, 1).movedim(-1, 1).split(FRAMES_AT_ONCE)
        if with_looks:
            looks, maps = looks_and_maps(
                _joined(self._spec.encode(self._model, step[:, :, None]) for step in steps)[:rows]
            )
        else:
            looks, maps = None, _joined(flow_and_brightness(step.float(), CELLS) for step in steps)[:rows]
        if periods.any() and style != "turns" and not _is_visible(maps, phases, 1 + (style == "steps")):
            return None
        return Clip(maps, looks, phases, periods)


def vary(clip, calm, rows, rng):
    """(looks, maps, labels), at another length and size, and perhaps with a `calm` clip's movement too."""
    source = len(clip.phases)
    rate = (source - 1) / rows * (rng.uniform(0.8, 1) if rng.often(0.4) else 1)
    rate = min(rate, clip.periods[clip.periods > 0].min(initial=source) / QUICKEST)
    times = (rng.random() * (source - 1 - rate * rows) + rate * np.arange(rows + 1))[:: rng.choice([1, -1])]
    periods = clip.periods[times[:-1].round().astype(int)] / rate
    periods *= np.sum(1 / periods[periods > 0]) > 1.6
    labels = label_rows(np.interp(times[:-1], np.arange(source), clip.phases), periods)
    quickest = labels[:, 0].min()
    times = (times.round() if quickest > 4 and rng.often(0.2) else times)[shown_rows(rows + 1, quickest, rng)]

    gain, other = rng.scale(0.6, 1.8), rng.scale(0.2, 1) * rng.often(0.3)
    maps = clip.maps.astype(np.float32)
    flow = gain * (maps[:, :2] + other * calm.maps[:, :2, :: rng.choice([1, -1]), :: rng.choice([1, -1])])
    maps[:, :2] = np.cumsum(flow, axis=0) - flow
    maps = _at(maps, times)
    maps[:-1, :2] = np.diff(maps[:, :2], axis=0)
    if rng.often(0.5):
        size = rng.uniform(0.7, 1)
        maps = _shrinking(size, rng) @ maps @ _shrinking(size, rng).T
    if clip.looks is None:
        return None, maps[:-1], labels
    channels = rng.permutation(clip.looks.shape[2])[: clip.looks.shape[2] // 2]
    looks, others = (one.looks.take(channels, axis=2).astype(np.float32) for one in (clip, calm))
    looks += (rng.scale(0.5, 2.5) - 1) * (looks - looks[0]) + other * (others - others[0])
    return _at(looks, times[:-1]), maps[:-1], labels


def _joined(steps):
    return torch.cat(list(steps)).half().numpy()


def _at(rows, times):
    earlier = times.astype(int).clip(0, len(rows) - 2)
    shares = (times - earlier).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    return rows[earlier] + shares * (rows[earlier + 1] - rows[earlier])


def _shrinking(size, rng):
    """(CELLS, CELLS): moves one axis of a map into a part of itself."""
    places = rng.random() * (1 - size) * CELLS + size * np.arange(CELLS)
    return size * (1 - np.abs(np.arange(CELLS)[:, None] - places)).clip(min=0).astype(np.float32)


def _is_visible(maps, phases, cycles_alike):
    """Whether some region's flow comes round again after so many cycles, and is different in between."""
    moving = np.flatnonzero(np.diff(phases, prepend=-1) > 0)
    times = np.interp(np.arange(phases[0], phases[-1], 1 / POSES_A_CYCLE), phases[moving], moving)
    moves = np.diff(_at(np.cumsum(maps[:, :2], axis=0, dtype=np.float32), times), axis=0)
    lag = POSES_A_CYCLE * (cycles_alike if np.ptp(phases) > 3 else 1)
    if len(moves) <= lag + 2:
        return False
    moves = (moves - moves.mean(axis=0)).reshape(len(moves), 2, -1)
    moves /= (np.square(moves).sum(axis=1, keepdims=True) + 1e-4) ** 0.25
    products = [
        (moves[apart:] * moves[: len(moves) - apart]).sum(axis=1).mean(axis=0) for apart in range(lag + 1)
    ]
    energy, *between, again = np.stack(products) @ region_weights(CELLS, (6,))
    return (np.minimum(again, again - np.min(between, axis=0)) / (energy + 1e-12)).max() > VISIBLE
