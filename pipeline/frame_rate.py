"""Rows can outrun a video's frames. Some then show a frame again, at a beat that would pass for movement."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HELD_ROWS = 4  # A frame that stays for longer than this is a pause.
HELD_CHANGE = 0.1  # A row shows a frame again if it changes by under this share of rows before and after it.


def new_frames(rows: np.ndarray) -> np.ndarray:
    """The numbers of the rows that show a new frame."""
    changes = np.abs(np.diff(rows, axis=0, prepend=rows[:1])).reshape(len(rows), -1).mean(axis=1)
    nearby = sliding_window_view(np.pad(changes, HELD_ROWS), HELD_ROWS).max(axis=1)
    return np.flatnonzero(changes >= HELD_CHANGE * np.minimum(nearby[: len(rows)], nearby[HELD_ROWS + 1 :]))


def evened(rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The other rows are put on straight lines between the `new` ones."""
    if len(new) == len(rows):
        return rows
    return between_rows(rows[new], np.interp(np.arange(len(rows)), new, np.arange(len(new))))


def between_rows(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """At fractional row numbers."""
    earlier = places.astype(int).clip(0, len(rows) - 2)
    shares = (places - earlier).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    return rows[earlier] + shares * (rows[earlier + 1] - rows[earlier])
