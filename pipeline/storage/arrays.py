"""A shard's Zarr arrays: one file each, of Blosc chunks with checksums and a table of their places.

Zarr writes them. Reads go to its codecs directly, because Zarr spends milliseconds on each, in one thread
for the whole process, and that starves a GPU of training data.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from ovpipe.pipeline.storage.files import flush, is_local, read_json, read_range

CHUNK_BYTES = 1 << 19
PLACE_BYTES, CHECKSUM_BYTES = 16, 4


def write_arrays(group_path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    group = zarr.create_group(str(group_path))
    for name, values in arrays.items():
        rows, row_shape = max(len(values), 1), values.shape[1:]
        chunk = min(rows, max(1, CHUNK_BYTES // (values.itemsize * math.prod(row_shape))))
        array = group.create_array(
            name,
            shape=values.shape,
            dtype=values.dtype,
            chunks=(chunk, *row_shape),
            shards=(-(-rows // chunk) * chunk, *row_shape),  # One file an array.
            chunk_key_encoding={"name": "default", "separator": "."},
            compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle"), Crc32cCodec()],
            fill_value=np.nan,
            config={"write_empty_chunks": True},
        )
        array[:] = values
    if is_local(group_path):
        for written in [*group_path.rglob("*"), group_path]:  # Zarr does not fsync.
            flush(written)


class StoredArray:
    def __init__(self, folder: Path) -> None:
        metadata = read_json(folder / "zarr.json")
        self._dtype = np.dtype(metadata["data_type"])
        self._chunk_rows, *self._row_shape = metadata["codecs"][0]["configuration"]["chunk_shape"]
        self._file = folder / f"c{'.0' * len(metadata['shape'])}"
        if chunks := -(-metadata["shape"][0] // self._chunk_rows):
            size = chunks * PLACE_BYTES + CHECKSUM_BYTES
            table = _checked(read_range(self._file, max(0, self._file.stat().st_size - size), size))
            self._places = table.view("<u8").reshape(chunks, 2).tolist()

    def read(self, first: int, stop: int) -> np.ndarray:
        values, step = np.empty((stop - first, *self._row_shape), self._dtype), self._chunk_rows
        for number in range(first // step, -(-stop // step)) if stop > first else ():
            start = number * step
            wanted = values[max(0, start - first) : start + step - first]
            if len(wanted) == step:
                self._decode(number, wanted)
            else:
                wanted[:] = self._shared_chunk(number)[max(0, first - start) : stop - start]
        return values

    @lru_cache(maxsize=16)  # noqa: B019 (bounded, and short videos that are read in turn share their chunks)
    def _shared_chunk(self, number: int) -> np.ndarray:
        return self._decode(number, np.empty((self._chunk_rows, *self._row_shape), self._dtype))

    def _decode(self, number: int, out: np.ndarray) -> np.ndarray:
        from numcodecs import Blosc

        return Blosc().decode(_checked(read_range(self._file, *self._places[number])), out)


def _checked(content: bytes) -> np.ndarray:
    from numcodecs import CRC32C

    return CRC32C().decode(content)
