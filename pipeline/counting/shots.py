"""Where a video cuts to something new. Each shot is counted alone, so the rest cannot change its count."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovpipe.pipeline.counting.similarity import changes, unit_rows

NEARBY_ROWS = 8
REMEMBERED_ROWS = 90
SUDDEN = 2.0  # A cut changes the picture by this many times more than the steps nearby.
SMALLEST_CUT = 0.02  # Between unit rows. A key frame changes a still picture by less.
BEYOND_SPREAD = 2.0  # It also goes this many times further than a shot strays by itself. A jump cut does not.


def find_shots(features: np.ndarray) -> list[slice]:
    """A jump that comes back to what was shown just before, as a blinking light does, is not a cut."""
    steps = changes(features)
    if not len(steps):
        return [slice(0, len(features))]
    nearby = sliding_window_view(np.pad(steps, NEARBY_ROWS, mode="reflect"), 2 * NEARBY_ROWS + 1)
    enough = np.maximum(SUDDEN * np.percentile(nearby, 80, axis=1), SMALLEST_CUT)
    cuts = [
        row + 1 for row in np.flatnonzero(steps > enough).tolist() if _is_new(features, row + 1, enough[row])
    ]
    return [slice(*ends) for ends in pairwise([0, *cuts, len(features)])]


def _is_new(features: np.ndarray, row: int, enough: float) -> bool:
    """Whether all that comes from a row on is far from all that comes before it."""
    before, after = (
        unit_rows(part).reshape(len(part), -1) / np.sqrt(part[0].size / part.shape[-1])
        for part in (features[max(0, row - REMEMBERED_ROWS) : row], features[row : row + REMEMBERED_ROWS])
    )
    gap = np.sqrt(max(0, 2 - 2 * (before @ after.T).max()))
    spread = min(np.sqrt(side.var(axis=0).sum()) for side in (before, after))
    return bool(gap > max(enough, BEYOND_SPREAD * spread))
