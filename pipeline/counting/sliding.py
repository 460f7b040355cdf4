"""A pan across an encoder's grid makes its features ripple. Without flow, that looks like a rhythm."""

import numpy as np

from ovpipe.pipeline.counting.similarity import unit_rows
from ovpipe.pipeline.counting.tracking import Track

DRIFTING = 1.3  # How much further the picture is after a cycle than after half of one. A swing has under 1.
GRID_RIPPLE = 0.008  # The most that a pan over a still scene makes unit rows swing.
MEASURED_ROWS = 2048


def is_sliding(track: Track, looks: np.ndarray) -> bool:
    """Whether the track is only a faint ripple on a steady drift."""
    phases = track.rates[:MEASURED_ROWS].cumsum()
    starts = phases[phases + 2 < phases[-1]]
    if not len(starts):
        return False
    rows = unit_rows(looks[track.first : track.first + len(phases)])
    places = np.interp(starts + np.arange(5)[:, None] / 2, phases, np.arange(len(phases))).round().astype(int)
    now, half, whole, later, double = rows.reshape(len(rows), -1)[places] / rows.shape[1] ** 0.5
    drift = np.linalg.norm(whole - now, axis=1).sum() / (np.linalg.norm(half - now, axis=1).sum() + 1e-9)
    ripple = np.vdot(now - 2 * half + whole, whole - 2 * later + double) / 16 / len(starts)
    return bool(drift > DRIFTING and ripple < GRID_RIPPLE**2)
