"""Random rhythms with their labels, which both the drawn scenes and the generated trajectories follow."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ovpipe.models.counter.rhythm import PERIODS

POSE = 5  # The numbers in a pose.
FRAME_RATES = (29, 25, 25, 24, 24, 20, 15, 15, 12, 10, 6)


class Chance(np.random.Generator):
    def scale(self, low, high):
        return low * (high / low) ** self.random()

    def often(self, share):
        return self.random() < share

    def pick(self, items):
        return items[self.integers(len(items))]

    def wander(self, rows, dimensions, smoothness):
        """Smooth noise with a deviation of about one."""
        width = max(1, round(smoothness))
        noise = self.standard_normal((rows + 3 * width, dimensions), np.float32)
        for _ in range(3):
            noise = uniform_filter1d(noise, width, axis=0)
        return noise[3 * width // 2 :][:rows] * np.sqrt(2 * width - 1)


def schedule(rows, period, rng):
    """The cycles done by each row, and the period under way. A bout may fill the rows, and may pause."""
    most = int(rows / period * 1.7) + 4
    tempo = (
        rng.scale(0.02, 0.26) * rng.normal(size=most) + rng.scale(0.02, 0.25) * rng.wander(most, 1, 5)[:, 0]
    )
    lengths = (period * np.exp(tempo)).clip(PERIODS[2], PERIODS[-1])
    resting = rng.uniform(0.1, 0.6) if period > 15 and rng.often(0.2 if period < 45 else 0.45) else 0
    pausing = rng.scale(0.03, 0.4) if rng.often(0.25) else 0
    whole = rng.often(0.45)
    time = -rng.random() * period * rng.often(0.5) if whole else rng.random() ** 2 * (rows - 2 * period)
    stop = rows + period if whole or rng.often(0.3) else rng.uniform(time + 2 * period, rows + 1)
    if whole and rng.often(0.3):  # Trimmed loosely.
        time, stop = rng.uniform(0, 0.8) * period, rows - rng.uniform(0.5, 1.2) * period
    times, cycles, periods = [], [], np.zeros(rows, np.float32)
    for number, usual in enumerate(lengths):
        moving = usual * (1 - resting)
        length = min(moving + usual * resting * rng.lognormal(0, 0.35), PERIODS[-1])
        if time >= rows or (number >= 2 and time + length > stop + period / 2):
            break
        times += [time, time + moving]
        cycles += [number, number + 1]
        periods[max(0, round(time)) : round(time + length)] = length
        time += length + (rng.scale(0.5, 6) * period if number and rng.often(pausing) else 0)
    periods *= np.sum(1 / periods[periods > 0]) > 1.6
    return np.interp(np.arange(rows), times, cycles), periods


def once(rows, period, rng):
    """One swing, or none: it goes out and back, but does not come round again."""
    start = rng.uniform(-0.3, 1) * (rows - period)
    done = rng.choice([0, 0.5, 1, 1, 1.2])
    return ((np.arange(rows) - start) / period).clip(0, done), np.zeros(rows, np.float32)


def cycle_poses(phases, rng):
    """(rows, POSE): between a swing to and fro along one line and a round trip, at an uneven speed."""
    angles = 2 * np.pi * phases
    angles = angles + rng.uniform(0, 0.9) * (np.sin(angles + (lead := rng.uniform(0, 7))) - np.sin(lead))
    swing = -np.cos(angles + rng.often(0.3) * rng.uniform(0, 7))
    orders = np.arange(1, POSE) // 2 + 1
    loops = np.sin(angles[:, None] * orders + np.r_[0, rng.uniform(0, 7, POSE - 2)]) / orders**1.5
    return np.c_[swing, loops * (rng.scale(0.03, 0.4) if rng.often(0.5) else rng.uniform(0.4, 1))]


def awake(phases, rng):
    """1 where the subject fidgets: all the time, or only as it moves."""
    return 1.0 if rng.often(0.5) else uniform_filter1d(0.05 + (np.gradient(phases) > 0), 5)[:, None]


def label_rows(phases, periods):
    """For each row: the nearest period, whether it repeats, and its share of a cycle."""
    rows, repeats = np.arange(len(phases)), periods > 0
    if not repeats.any():
        return np.tile(np.float32([PERIODS[-1], 0, 0]), (len(rows), 1))
    nearest = np.interp(rows, rows[repeats], periods[repeats])
    return np.c_[nearest, repeats, np.abs(np.gradient(phases))].astype(np.float32)


def shown_rows(rows, period, rng):
    """A video of fewer than 30 frames a second shows some frames again."""
    held = 30 / rng.choice(FRAME_RATES)
    held = held if rng.often(0.4) and period > 3.2 * held else 1
    return (np.floor(np.arange(rows) / held) * held).astype(int)
