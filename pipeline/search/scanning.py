"""Compare every row of many videos with a query."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovpipe.models.imports import usable_cores
from ovpipe.pipeline.storage import Record, Store
from ovpipe.pipeline.storage.rows import Rows

BLOCK_ROWS = 2048
MOST_THREADS = 8


class Curve(NamedTuple):
    """One video's cosine with the query, row by row."""

    times: np.ndarray
    cosines: np.ndarray


@dataclass(frozen=True)
class Scan:
    """One kind of rows, compared with a query. Videos go by their ids."""

    fps: float
    best: Mapping[str, float]
    """The cosine of each video's best row."""
    curve: Callable[[str], Curve]


class _Part(NamedTuple):
    place: int
    record: Record
    first_row: int


def scan_store(store: Store, query: np.ndarray) -> Scan:
    """Rows are read a block at a time and not kept, so a curve is worked out again when it is asked for."""
    records = store.in_stored_order()
    best = np.full(len(records), -np.inf, np.float32)

    def scan(block: list[_Part]) -> tuple[list[int], np.ndarray]:
        parts = [part.record.read(part.first_row, part.first_row + BLOCK_ROWS) for part in block]
        firsts = np.cumsum([0, *map(len, parts[:-1])])
        return [part.place for part in block], np.maximum.reduceat(
            _cosines(np.concatenate(parts), query), firsts
        )

    def curve(video: str) -> Curve:
        record = store[video]
        blocks = (record.read(first, first + BLOCK_ROWS) for first in range(0, record.rows, BLOCK_ROWS))
        return Curve(record.times, np.concatenate([_cosines(block, query) for block in blocks]))

    with ThreadPoolExecutor(min(usable_cores(), MOST_THREADS)) as pool:
        for places, cosines in pool.map(scan, _blocks(records)):
            np.maximum.at(best, places, cosines)
    ids = (record.id for record in records)
    return Scan(store.feature_set.fps, dict(zip(ids, best.tolist(), strict=True)), curve)


def scan_rows(videos: Iterable[tuple[str, Rows]], fps: float, query: np.ndarray) -> Scan:
    curves = {id: Curve(rows.times, _cosines(rows.features, query)) for id, rows in videos}
    return Scan(fps, {id: float(curve.cosines.max()) for id, curve in curves.items()}, curves.__getitem__)


def _blocks(records: Sequence[Record]) -> Iterator[list[_Part]]:
    block, held = [], 0
    for place, record in enumerate(records):
        rows = record.rows
        for first in range(0, rows, BLOCK_ROWS):
            block.append(_Part(place, record, first))
            held += min(BLOCK_ROWS, rows - first)
            if held >= BLOCK_ROWS:
                yield block
                block, held = [], 0
    if block:
        yield block


def _cosines(halves: np.ndarray, query: np.ndarray) -> np.ndarray:
    rows = to_float32(halves)
    return np.vecdot(rows, query) / np.sqrt(np.vecdot(rows, rows)).clip(min=1e-12)


def to_float32(halves: np.ndarray) -> np.ndarray:
    """Exact for finite fp16. NumPy's own cast is five times slower, and torch takes seconds to import."""
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13  # Lines up the two mantissas.
    bits &= ~0x70000000  # Clears the copies of the sign that widening left in the exponent.
    floats = bits.view(np.float32)
    floats *= 2.0**112  # The difference between the two exponent biases.
    return floats
