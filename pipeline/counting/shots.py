"""Where a video goes on to something new. Each shot is counted alone, so the rest cannot change its count."""

from itertools import groupby, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovpipe.pipeline.counting.similarity import changes
from ovpipe.pipeline.vectors import unit

NEARBY_ROWS = 8
REMEMBERED_ROWS = 90
SUDDEN = 2.0  # A cut changes the picture by this many times more than the steps nearby.
SMALLEST_CUT = 0.02  # Between unit rows. A key frame changes a still picture by less.
BEYOND_SPREAD = 2.0  # It also goes this many times further than a shot strays by itself. A jump cut does not.
FADE_ROWS, SIDE_ROWS = 48, 60  # A fade is looked for between two sides that lie so far apart.
OTHER_SCENE = 0.18  # Between the unit looks of `resnet-flow`. Two poses in one scene lie nearer.


def find_shots(looks: np.ndarray, maps: np.ndarray | None = None) -> list[slice]:
    """Shots end at cuts and, if there are maps of the brightness, in the middle of fades."""
    borders = [0, *_find_cuts(looks), len(looks)]
    if maps is not None:
        for first, stop in pairwise(borders.copy()):
            borders += [first + row for row in _find_fades(looks[first:stop], maps[first:stop, 2])]
    return [slice(*ends) for ends in pairwise(sorted(set(borders)))]


def _find_cuts(looks: np.ndarray) -> list[int]:
    """A jump that comes back to what was shown just before, as a blinking light does, is not a cut."""
    steps, cuts = changes(looks), []
    if not len(steps):
        return []
    nearby = sliding_window_view(np.pad(steps, NEARBY_ROWS, mode="reflect"), 2 * NEARBY_ROWS + 1)
    enough = np.maximum(SUDDEN * np.percentile(nearby, 80, axis=1), SMALLEST_CUT)
    for row in (np.flatnonzero(steps > enough) + 1).tolist():
        gap, spreads = _compare(
            looks[max(0, row - REMEMBERED_ROWS) : row], looks[row : row + REMEMBERED_ROWS]
        )
        if gap > max(enough[row - 1], BEYOND_SPREAD * min(spreads)):
            cuts.append(row)
    return cuts


def _find_fades(looks: np.ndarray, brightness: np.ndarray) -> list[int]:
    """Between two steady scenes, the picture is faintest in the middle of a dissolve or a dip to black."""

    def parts_scenes(first: int) -> bool:
        stop = first + FADE_ROWS
        gap, spreads = _compare(looks[first - SIDE_ROWS : first : 3], looks[stop : stop + SIDE_ROWS : 3])
        return gap > max(OTHER_SCENE, BEYOND_SPREAD * max(spreads))

    fades, trials = [], range(SIDE_ROWS, len(looks) - FADE_ROWS - SIDE_ROWS, NEARBY_ROWS)
    for firsts in (list(run) for parted, run in groupby(trials, parts_scenes) if parted):
        first = (firsts[0] + firsts[-1]) // 2 + FADE_ROWS // 4
        contrasts = brightness[first : first + FADE_ROWS // 2].std(axis=(1, 2), dtype=np.float32)
        fades.append(first + int(contrasts.argmin()))
    return fades


def _compare(before: np.ndarray, after: np.ndarray) -> tuple[float, list[float]]:
    """How near the two sides come to each other, and how far each strays from its own mean."""
    before, after = (unit(side.reshape(len(side), -1)) for side in (before, after))
    gap = float(np.sqrt(max(0, 2 - 2 * (before @ after.T).max())))
    return gap, [float(np.sqrt(side.var(axis=0).sum())) for side in (before, after)]
