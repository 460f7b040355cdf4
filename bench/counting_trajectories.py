"""Generated feature rows with known repetitions, for the rhythm network to learn from. No video is used.

A few hidden numbers, such as a pose or a camera's place, move through time, and random waves of them stand in
for an encoder's channels. The network sees only self-similarity, in which this looks like real footage.
"""

import numpy as np
from counting_rhythms import POSE, awake, cycle_poses, label_rows, once, schedule, shown_rows
from scipy.ndimage import uniform_filter1d

from ovpipe.models.counter.rhythm import PERIODS

CHANNELS = 64  # In each of the two views.
UNSEEN, EVIDENT = 0.22, 0.3  # Less evidence is no rhythm, more is one, and what lies between is not used.
UNLIKE, ALIKE = 0.55, 0.7  # The same for whether the halves of a cycle count as two.
NOISE = np.random.default_rng(0).standard_normal((2**15, 2 * CHANNELS), np.float32)


def draw_trajectory(rows, rng):
    """A grid of features, and its `label_rows`."""
    if rng.often(0.06):
        features, labels = _loop(rows, rng)
    else:
        cut = int(rng.uniform(0.25, 0.75) * rows) if rng.often(0.1) else rows
        scenes = [_scene(length, rng) for length in (cut, rows - cut) if length]
        features, labels = (np.concatenate(parts) for parts in zip(*scenes, strict=True))
    features = features[shown_rows(rows, labels[:, 0].min(), rng)]
    return _as_grid(features, rng.uniform(0.4, 1) * rng.often(0.9)), labels.astype(np.float32)


def trajectory_for(labels, rng, *, sides, clutter):
    """Features that follow a drawn scene's labels. `sides` is as for `_features`."""
    nearest, repeats, shares = labels.T
    period = np.median(nearest) if repeats.any() else rng.scale(9, len(labels) / 2)
    features = _features(shares.cumsum(), nearest * repeats, period, clutter, sides, rng)
    return _as_grid(features, rng.uniform(0.4, 1))


def with_trajectory(looks, trajectory, strength, labels):
    """Adds channels to a grid, which change `strength` times as much as its own."""
    step = max(1, round(min(np.median(labels[:, 0]), len(labels) / 2) / 8))
    return _with_channels(looks, trajectory, strength, step)


def with_ripple(looks, rng):
    """A picture that slides over an encoder's grid makes its features ripple, often more than all else."""
    rows, period = len(looks), rng.scale(3, 24)
    cycles = np.cumsum(np.exp(rng.scale(0.005, 0.15) * rng.wander(rows, 1, 5 * period)[:, 0])) / period
    hidden = np.c_[cycle_poses(cycles, rng) * rng.scale(0.3, 1.5), cycles * rng.scale(0.02, 0.7)]
    return _with_channels(looks, _as_grid(_channels(hidden, rng)), rng.scale(0.1, 3), 1)


def _with_channels(looks, more, strength, step):
    more = np.tile(more - more.mean(axis=0), (1, looks.shape[1] // more.shape[1], 1))
    return np.concatenate([looks, _sized(more, strength * _energy(looks, step), step)], axis=2)


def _loop(rows, rng):
    """A scene played again and again. Its own repetitions count, and if it has none, each playing does."""
    length = int(rng.scale(12, rows / 2))
    features, labels = _scene(length, rng)
    if not labels[:, 1].any():
        labels[:] = length, 1, 1 / length
    picks = np.arange(rows) % length
    noise = _sized(_noise(np.arange(rows), rng), rng.scale(0.01, 0.5) * _energy(features, 2), 2)
    return features[picks] + noise, labels[picks]


def _scene(rows, rng):
    """One shot. A rhythm is drawn again if it is a close call whether, or how, to count it."""
    repeats, quick = rng.often(0.8), rng.often(0.13)
    slowest = min(PERIODS[-2], rows / 2.05)
    while True:
        period = rng.scale(3.1, min(9, slowest)) if quick else rng.scale(min(9, slowest), slowest)
        phases, periods = schedule(rows, period, rng) if repeats else once(rows, period, rng)
        sides = rng.uniform(0.3, 0.85) * rng.often(0.4 if period < 6 else 0.22)
        features = _features(phases, periods, period, rng.scale(0.04, 7), sides, rng)
        if not periods.any():
            break
        half, whole, double = _matches(features, phases)
        evidence = whole[0] * np.sqrt(max(np.ptp(phases) - 1, 0))  # Chance matches average out as this root.
        if evidence < UNSEEN and rng.often(0.5):
            periods[:] = 0
            break
        seen = evidence > EVIDENT and whole[0] > (0.13 if quick else 0.07)
        cycles, halves = _likeness(whole, double), _likeness(half, whole)
        if seen and cycles > ALIKE and halves < UNLIKE:
            break
    if rng.often(0.15):
        features += _codec_pattern(features, rng)
    return features, label_rows(phases, periods)


def _features(phases, periods, period, clutter, sides, rng):
    """`clutter` is how much all else moves, for each of the subject's movement.

    `sides` is how alike the sides are that take turns, from 0 to 1. At 0 there are none.
    """
    rows = len(phases)
    step = max(1, round(period / 8))
    subject = _subject(phases, periods, period, sides, rng)
    active = periods[step:] > 0 if periods[step:].any() else slice(None)
    subject *= _energy(subject, step, active) ** -0.5
    features = subject + _disturbances(rows, period, clutter, rng)
    if periods.any() and rng.often(0.25):
        features += _second_rhythm(subject, periods, step, rng)
    if rng.often(0.45):
        features += _faint_rhythm(features, rng)
    features *= rng.scale(0.004, 0.12) * _energy(features, step, active) ** -0.5
    return features


def _matches(features, phases):
    """For each view, the mean cosine of movements that are half a cycle, one and two cycles apart."""
    moving = np.flatnonzero(np.diff(phases, prepend=phases[0]) > 0)
    span = max(1, round(len(moving) / np.ptp(phases) / 8))
    smooth = uniform_filter1d(features, span, axis=0, mode="nearest")
    moves = (smooth[(np.arange(len(smooth)) + span).clip(max=len(smooth) - 1)] - smooth).reshape(
        -1, 2, CHANNELS
    )
    moves /= np.linalg.norm(moves, axis=2, keepdims=True) + 1e-3
    for apart in (0.5, 1, 2):
        earlier = moving[phases[moving] + apart < phases[-1]]
        later = np.interp(phases[earlier] + apart, phases[moving], moving).round().astype(int)
        yield np.einsum("tvc,tvc->v", moves[earlier], moves[later]) / max(len(earlier), 1)


def _likeness(part, whole):
    """Of two halves of a cycle. The same movement in another place, as of the other arm, adds to it."""
    what, where = part
    elsewhere = 0.7 * np.clip(what - where, 0, 2 * max(what, 0)) if whole[1] else 0
    return float((what + elsewhere) / max(whole[0], what / 2, 1e-6))


def _as_grid(features, spread=1.0):
    """Two tokens whose two views are the two halves of the channels."""
    what, where = features[:, :CHANNELS], features[:, CHANNELS:] * spread
    return np.stack([what + where, what - where], axis=1)


def _energy(features, step, where=slice(None)):
    """How much the features change in `step` rows."""
    return float(np.square(features[step:] - features[:-step])[where].mean()) * features[0].size + 1e-9


def _sized(features, energy, step):
    return features * np.float32(np.sqrt(energy / _energy(features, step)))


def _codec_pattern(features, rng):
    """Frames of several qualities take turns."""
    time, length = np.arange(len(features)), int(rng.choice([2, 2, 3, 4, 4]))
    pattern = _noise(time % length + time // int(rng.scale(10, 300)) * length, rng)
    return _sized(pattern, rng.scale(0.05, 1.0 if length == 2 else 0.3) * _energy(features, 1), 1)


def _second_rhythm(subject, periods, step, rng):
    """Another person's or a machine's, during the bouts. It moves less than the subject."""
    other = _channels(cycle_poses(np.cumsum(periods > 0) / rng.scale(2.1, 70), rng) * rng.scale(0.3, 2), rng)
    size = subject.var(axis=0).sum() / (other.var(axis=0).sum() + 1e-9)
    return other * np.float32(
        np.sqrt(rng.scale(0.05, 0.5) * min(size, _energy(subject, step) / _energy(other, step)))
    )


def _faint_rhythm(features, rng):
    """Real footage is full of these: footsteps, ripples, a picture sliding over the encoder's grid."""
    rows, period = len(features), rng.scale(2, 12) if rng.often(0.6) else rng.scale(8, 50)
    cycles = np.cumsum(np.exp(rng.scale(0.01, 0.3) * rng.wander(rows, 1, 3 * period)[:, 0])) / period
    other = _channels(np.c_[cycle_poses(cycles, rng) * rng.scale(0.3, 1.5), cycles * rng.scale(0.02, 1)], rng)
    step = min(max(1, round(period / 4)), rows - 1)
    speeds = np.square(features[step:] - features[:-step]).sum(axis=1)
    envelope = np.sqrt(uniform_filter1d(np.pad(speeds, (0, step), "edge"), round(2 * period)).clip(0))[
        :, None
    ]
    return _sized(other, rng.uniform(0.02, 0.25 if period < 9 else 0.12), step) * envelope


def _subject(phases, periods, period, sides, rng):
    rows, reach, step = len(phases), rng.scale(0.5, 3.5), max(1, round(period / 8))
    cycles = np.arange(phases[-1] + 2)
    uneven = phases + rng.scale(0.005, 0.05) * np.interp(
        phases * 3, np.arange(3 * len(cycles)), rng.normal(size=3 * len(cycles))
    )
    depth = 1 + rng.scale(0.02, 0.2) * np.interp(phases, cycles, rng.normal(size=len(cycles)))
    pose = reach * cycle_poses(uneven, rng) * depth[:, None]
    pose += rng.scale(0.02, 0.3) * rng.wander(rows, POSE, period * rng.scale(0.2, 1.5)) * awake(phases, rng)
    if rng.often(0.6):  # The subject travels or turns, so that a cycle is less like those far from it.
        drift = rng.scale(0.05, 0.8) * np.cumsum(1 + 0.7 * rng.wander(rows, 1, 2 * period), axis=0) / period
        pose = np.c_[pose, drift]
    if rng.often(0.55 if periods.any() else 0.85):  # Other movements, before and after.
        idle = uniform_filter1d((periods == 0).astype(float), max(1, round(period / 4)))[:, None]
        strokes = rng.wander(rows, pose.shape[1], period * rng.scale(0.15, 2)) * rng.scale(0.3, 1.5) * reach
        bursts = np.exp(rng.uniform(0, 1.2) * rng.wander(rows, 1, period))
        pose += np.cumsum(np.diff(strokes, axis=0, prepend=strokes[:1]) * idle * bursts.clip(0, 3), axis=0)
    features = _sized(_channels(pose, rng), 1, step)
    if sides:  # Or a pattern of several cycles.
        group = 2 if rng.often(0.75) else int(rng.integers(3, 9))
        side = (
            _side(uneven, group, rng) if rng.often(0.5) else cycle_poses(uneven / group, rng)[:, :2] * reach
        )
        unlike = _sized(_channels(np.c_[pose * rng.uniform(0, 0.7), side], rng), 1, step)
        share = np.repeat([sides, sides * rng.random() ** 2], CHANNELS).astype(np.float32)
        return np.sqrt(share) * features + np.sqrt(1 - share) * unlike
    if rng.often(0.6) and period > 11:  # Faintly alike halves make one cycle, unless they are quick steps.
        features += _sized(
            _channels(cycle_poses(2 * uneven, rng) * rng.scale(0.5, 2), rng), rng.uniform(0, 1.3), step
        )
    return features


def _side(phases, group, rng):
    """Where each cycle of a group goes from the pose that they all start in."""
    places = rng.normal(size=(group, 3))
    places *= rng.uniform(2, 5) / np.linalg.norm(places, axis=1, keepdims=True)
    return places[np.floor(phases).astype(int) % group] * np.abs(np.sin(np.pi * phases))[:, None] ** 0.5


def _disturbances(rows, period, energy, rng):
    """Sensor noise, and any of: codec noise, a shaking camera, and things that move in the background."""
    time = np.arange(rows)
    parts = [_noise(time, rng)]
    if rng.often(0.4):
        parts.append(_noise(time // int(rng.scale(2, 60)), rng))
    if rng.often(0.5):
        shake = rng.wander(rows, 3, rng.scale(1, 6)) + rng.scale(0.5, 5) * rng.wander(
            rows, 3, rng.scale(6, 40)
        )
        parts.append(_channels(shake * rng.scale(0.1, 1), rng))
    for _ in range(rng.integers(3)):
        pace = np.exp(rng.uniform(0, 1) * rng.wander(rows, 1, period * rng.scale(0.5, 4)))
        heading = rng.wander(rows, 6, period * rng.scale(0.1, 3)) + rng.often(0.5) * rng.normal(size=6)
        parts.append(_channels(np.cumsum(pace * heading, axis=0) * rng.scale(0.3, 8) / period, rng))
    shares = energy * rng.dirichlet(np.full(len(parts), 0.7))
    return sum(
        _sized(part, share, max(1, round(period / 8))) for part, share in zip(parts, shares, strict=True)
    )


def _noise(picks, rng):
    return NOISE[rng.integers(len(NOISE) - picks.max()) + picks] * _spectrum(rng)


def _spectrum(rng):
    """A few channels carry most of a real movement."""
    sizes = (rng.permutation(2 * CHANNELS) + rng.scale(1, 20)) ** -rng.uniform(0.2, 0.6)
    return (sizes / np.linalg.norm(sizes)).astype(np.float32)


def _channels(hidden, rng):
    """Some waves are broad and some fine, and the fine ones are weaker."""
    fineness = rng.lognormal(0, 0.7, 2 * CHANNELS)
    waves = rng.normal(size=(hidden.shape[1], 2 * CHANNELS)) * fineness
    angles = hidden.astype(np.float32) @ waves.astype(np.float32)
    angles += rng.uniform(0, 2 * np.pi, 2 * CHANNELS).astype(np.float32)
    return np.cos(angles) * (_spectrum(rng) / fineness ** rng.uniform(0.2, 0.8)).astype(np.float32)
