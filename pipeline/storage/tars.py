"""WebDataset shards: plain tar files, with an index that lets ovpipe read any video without a scan."""

import io
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ovpipe.pipeline.storage.damage import reporting_damage
from ovpipe.pipeline.storage.entries import Entry
from ovpipe.pipeline.storage.files import flush, is_local, read_range
from ovpipe.pipeline.storage.pieces import ARRAYS, PIECE_BYTES, Piece, checksum
from ovpipe.pipeline.storage.rows import Rows, Stretches


@contextmanager
def writing_tar(path: Path) -> Iterator[tarfile.TarFile]:
    """The same samples always give the same bytes."""
    with (
        path.open("wb") as file,
        tarfile.TarFile(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT, copybufsize=PIECE_BYTES) as tar,
    ):
        yield tar
    if is_local(path):
        flush(path)


def npy_bytes(values: np.ndarray) -> bytes:
    np.save(content := io.BytesIO(), values, allow_pickle=False)
    return content.getvalue()


def add_sample(tar: tarfile.TarFile, key: str, rows: Rows, others: Mapping[str, bytes]) -> list[Any]:
    """Returns the sample's row of the index: where each array's values start, and its pieces."""
    features, times, starts = rows.features, rows.times, []
    for name, values in zip(ARRAYS, (features, times), strict=True):
        starts.append(_add_file(tar, f"{key}.{name}.npy", npy_bytes(values)) - values.nbytes)
    for name, content in others.items():
        _add_file(tar, f"{key}.{name}", content)
    step = max(1, PIECE_BYTES // features[0].nbytes)
    parts = [slice(first, first + step) for first in range(0, len(times), step)]
    return [*starts, [[len(times[part]), checksum(features[part]), checksum(times[part])] for part in parts]]


def _add_file(tar: tarfile.TarFile, name: str, content: bytes) -> int:
    """Returns where the file ends."""
    info = tarfile.TarInfo(name)
    info.size = len(content)
    end = tar.offset + tarfile.BLOCKSIZE + info.size
    tar.addfile(info, io.BytesIO(content))
    return end


@dataclass(frozen=True, slots=True)
class TarSample:
    """One video in a tar file, as a place that pieces are read from."""

    path: Path
    features_start: int
    times_start: int
    row_shape: tuple[int, ...]

    def read(self, array: str, first: int, stop: int) -> np.ndarray:
        if array == "features":
            start, values = self.features_start, np.empty((stop - first, *self.row_shape), "<f2")
        else:
            start, values = self.times_start, np.empty(stop - first, "<f8")
        with reporting_damage(self.path):
            content = read_range(self.path, start + first * values[:1].nbytes, values.nbytes)
            values.reshape(-1)[:] = np.frombuffer(content, values.dtype)
        return values

    def was_merged(self) -> bool:
        return False


def tar_entry(video: str, tar: Path, row: list[Any], row_shape: tuple[int, ...], damaged: Stretches) -> Entry:
    """From a row that `add_sample` gave."""
    features_start, times_start, parts = row
    sample, pieces, first = TarSample(tar, features_start, times_start, row_shape), [], 0
    for number, (rows, features_crc, times_crc) in enumerate(parts, 1):
        last = number == len(parts)
        pieces.append(
            Piece(video, "", "", first, rows, last, features_crc, times_crc, "", 0, first, sample, damaged)
        )
        first += rows
    return Entry("", "", "", 0, pieces)
