"""Compare every stored row with a query, a block of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from ovpipe.models.devices import single_threaded_pool
from ovpipe.pipeline.storage import Record

BLOCK_ROWS = 2048
MOST_THREADS = 8


class Part(NamedTuple):
    place: int
    record: Record
    first_row: int


def best_cosines(records: Sequence[Record], query: np.ndarray) -> np.ndarray:
    """The cosine of each video's best row."""
    best = np.full(len(records), -np.inf, np.float32)

    def scan(block: list[Part]) -> tuple[list[int], np.ndarray]:
        parts = [part.record.read(part.first_row, part.first_row + BLOCK_ROWS) for part in block]
        firsts = np.cumsum([0, *map(len, parts[:-1])])
        return [part.place for part in block], np.maximum.reduceat(_cosines(parts, query), firsts)

    with single_threaded_pool(min(torch.get_num_threads(), MOST_THREADS)) as pool:
        for places, cosines in pool.map(scan, _blocks(records)):
            np.maximum.at(best, places, cosines)
    return best


def cosine_curve(record: Record, query: np.ndarray) -> np.ndarray:
    firsts = range(0, record.rows, BLOCK_ROWS)
    return np.concatenate([_cosines([record.read(first, first + BLOCK_ROWS)], query) for first in firsts])


def _blocks(records: Sequence[Record]) -> Iterator[list[Part]]:
    block, held = [], 0
    for place, record in enumerate(records):
        rows = record.rows
        for first in range(0, rows, BLOCK_ROWS):
            block.append(Part(place, record, first))
            held += min(BLOCK_ROWS, rows - first)
            if held >= BLOCK_ROWS:
                yield block
                block, held = [], 0
    if block:
        yield block


def _cosines(parts: list[np.ndarray], query: np.ndarray) -> np.ndarray:
    rows = torch.from_numpy(np.concatenate(parts)).float()  # NumPy converts fp16 many times slower.
    return (rows @ torch.from_numpy(query) / rows.norm(dim=1).clamp(min=1e-12)).numpy()
