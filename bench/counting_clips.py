"""The rows of drawn scenes, and cheap variations of them, so that each scene serves many times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from counting_rhythms import label_rows, shown_rows
from counting_scenes import draw_scene
from counting_trajectories import trajectory_for, with_ripple, with_trajectory

from ovpipe.models.counter.rhythm import BANDS, REACH
from ovpipe.models.encoders import find_encoder
from ovpipe.models.encoders.families.flow import CELLS, NAME, looks_and_maps
from ovpipe.models.encoders.optical_flow import flow_and_brightness
from ovpipe.pipeline.counting.regions import measure_flow
from ovpipe.pipeline.frame_rate import between_rows
from ovpipe.pipeline.vectors import unit

FRAMES_AT_ONCE = 16
POSES_A_CYCLE = 8
VISIBLE = 0.16  # How well the flow must match a cycle later, in some region.
DRIFTING = 0.25  # The cosine of the picture's changes, eight rows apart.
QUICKEST = 2.8  # Rows.


@dataclass(frozen=True)
class Clip:
    maps: np.ndarray
    looks: np.ndarray | None
    """Most clips go without, since the ResNet takes twice as long as all the rest."""
    phases: np.ndarray
    periods: np.ndarray
    style: str

    @cached_property
    def is_faint(self):
        """Whether it repeats, but no region's flow both comes round again and is different in between."""
        if not self.periods.any():
            return False
        moving = np.flatnonzero(np.diff(self.phases, prepend=-1) > 0)
        moments = np.arange(self.phases[0], self.phases[-1], 1 / POSES_A_CYCLE)
        places = np.cumsum(self.maps[:, :2], axis=0, dtype=np.float32)
        moves = np.diff(between_rows(places, np.interp(moments, self.phases[moving], moving)), axis=0)
        if len(moves) <= POSES_A_CYCLE + 2:
            return True
        what, where = measure_flow(moves)[:, :-POSES_A_CYCLE].mean(axis=1).reshape(2, REACH + 1, -1)
        *between, again = np.c_[what[:, : sum(BANDS)], where][:POSES_A_CYCLE]
        return np.minimum(again, again - np.min(between, axis=0)).max() < VISIBLE


class Studio:
    def __init__(self):
        self._spec = find_encoder(NAME)
        self._model = self._spec.load().bfloat16()

    @torch.no_grad()
    def film(self, rows, rng, *, with_looks):
        frames, *truth = draw_scene(rows, rng)
        filled = torch.from_numpy(np.pad(frames, [(0, 1 + -rows % FRAMES_AT_ONCE), (0, 0), (0, 0)], "edge"))
        steps = filled.unfold(0, 2, 1).movedim(-1, 1).split(FRAMES_AT_ONCE)
        if with_looks:
            looks, maps = looks_and_maps(
                _joined(self._spec.encode(self._model, step[:, :, None]) for step in steps)[:rows]
            )
        else:
            looks, maps = None, _joined(flow_and_brightness(step.float(), CELLS) for step in steps)[:rows]
        return Clip(maps, looks, *truth)


def draw_example(clip, calm, rows, rng, *, with_flow):
    """(looks, maps, labels). Generated features join or replace the ResNet's, which sees little in drawings.

    They make sure that the rhythm can be seen. If it could not, the network would learn to imagine one.
    """
    looks, maps, labels = _vary(clip, calm, rows, rng)
    if outrun := rng.often(0.15):
        maps[:, :2] = _astray(maps[:, :2], rng)
    needed = clip.is_faint or outrun or not with_flow
    # To a ResNet, a real movement is little like its mirror image.
    sides = rng.uniform(0.35, 0.85) if needed else rng.scale(0.03, 0.6)
    sides *= rng.often(0.95 if clip.style in ("turns", "steps") else 0.06)
    if looks is None:
        looks = trajectory_for(labels, rng, sides=sides, clutter=rng.scale(0.05, 3 if needed else 60))
    elif needed or rng.often(0.6):
        trajectory = trajectory_for(labels, rng, sides=sides, clutter=rng.scale(0.05, 1))
        looks = with_trajectory(looks, trajectory, rng.scale(0.25 if needed else 0.06, 4), labels)
    if with_flow and _drifts(maps[:, 2]) and rng.often(0.6):
        looks = with_ripple(looks, rng)
    return looks, maps if with_flow else None, labels


def _vary(clip, calm, rows, rng):
    """At another length, tempo and size, and perhaps with a `calm` clip's movement too."""
    source = len(clip.phases)
    rates = np.exp(rng.scale(0.01, 0.2) * rng.wander(rows, 1, rng.scale(15, 80))[:, 0])
    rates *= (source - 1) / rates.sum() * (rng.uniform(0.8, 1) if rng.often(0.4) else 1)
    rates = rates.clip(max=clip.periods[clip.periods > 0].min(initial=source) / QUICKEST)
    times = (rng.random() * (source - 1 - rates.sum()) + np.r_[0, rates.cumsum()])[:: rng.choice([1, -1])]
    periods = clip.periods[times[:-1].round().astype(int)] / np.abs(np.diff(times))
    periods *= np.sum(1 / periods[periods > 0]) > 1.6
    labels = label_rows(np.interp(times[:-1], np.arange(source), clip.phases), periods)
    quickest = labels[:, 0].min()
    times = (times.round() if quickest > 4 and rng.often(0.2) else times)[shown_rows(rows + 1, quickest, rng)]

    gain, other = rng.scale(0.6, 2), rng.scale(0.2, 1) * rng.often(0.3)
    maps = clip.maps.astype(np.float32)
    flow = gain * (maps[:, :2] + other * calm.maps[:, :2, :: rng.choice([1, -1]), :: rng.choice([1, -1])])
    maps[:, :2] = np.cumsum(flow, axis=0) - flow
    maps = between_rows(maps, times)
    maps[:-1, :2] = np.diff(maps[:, :2], axis=0)
    if rng.often(0.5):
        size = rng.uniform(0.7, 1)
        maps = _shrinking(size, rng) @ maps @ _shrinking(size, rng).T
    if clip.looks is None:
        return None, maps[:-1], labels
    channels = rng.permutation(clip.looks.shape[2])[: clip.looks.shape[2] // 3]
    looks, others = (one.looks.take(channels, axis=2).astype(np.float32) for one in (clip, calm))
    looks += (rng.scale(0.5, 2.5) - 1) * (looks - looks[0]) + other * (others - others[0])
    return between_rows(looks, times[:-1]), maps[:-1], labels


def _astray(flow, rng):
    """A quick limb outruns the flow, which then has the right speed but points anywhere."""
    turns = np.exp(1j * rng.uniform(1, 3) * rng.wander(len(flow), 1, rng.scale(1, 4)))[..., None]
    turned = turns * (flow[:, 0] + 1j * flow[:, 1])
    return np.stack([turned.real, turned.imag], axis=1)


def _drifts(brightness):
    """Whether the picture goes on changing in the same way, as it does in a pan."""
    changes = unit(np.diff(brightness[::2], axis=0).reshape(-1, CELLS**2))
    return (changes[4:] * changes[:-4]).sum(axis=1).mean() > DRIFTING


def _joined(steps):
    return torch.cat(list(steps)).half().numpy()


def _shrinking(size, rng):
    """(CELLS, CELLS): moves one axis of a map into a part of itself."""
    places = rng.random() * (1 - size) * CELLS + size * np.arange(CELLS)
    return size * (1 - np.abs(np.arange(CELLS)[:, None] - places)).clip(min=0).astype(np.float32)
