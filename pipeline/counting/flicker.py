"""Lamps beat against a camera's frame rate. The light then pulses everywhere, and would pass for a rhythm."""

import numpy as np

from ovpipe.pipeline.counting.regions import mean_around

BLOCK_ROWS, QUICK_ROWS = 64, 8
DARK = 0.03  # Of full brightness. The ratio of two darker cells is mostly noise.
FAINTEST = 0.002  # As a share of the light.


def steady_light(looks: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without all that goes with a flicker. Where the light is steady, the rows stay as they are."""
    steadied = None
    for rows in np.array_split(np.arange(len(maps)), max(1, len(maps) // BLOCK_ROWS)):
        if (causes := _flicker(maps[rows, 2])) is not None:
            steadied = steadied or (looks.copy(), maps.copy())
            for array in steadied:
                values = array[rows].reshape(len(rows), -1).astype(np.float32)
                values -= causes @ np.linalg.lstsq(_quick(causes), _quick(values))[0]
                array[rows] = values.reshape(-1, *array.shape[1:])
    return steadied or (looks, maps)


def _flicker(brightness: np.ndarray) -> np.ndarray | None:
    """The light, its change and their products, if the cells share more than a usual one does by itself."""
    cells = _quick(np.log(brightness.reshape(len(brightness), -1).astype(np.float32) + DARK))
    light = np.median(cells, axis=1)
    if np.median(np.abs(light)) < FAINTEST + np.median(np.abs(cells - light[:, None])):
        return None
    change = np.diff(light, append=light[-1])  # Flow follows this.
    causes = np.c_[light, change, light**2, change**2, light * change]
    return causes - causes.mean(axis=0)


def _quick(rows: np.ndarray) -> np.ndarray:
    return rows - mean_around(rows, QUICK_ROWS)
