"""The steps between the matrix products, each as one pass over the tokens.

As torch operations they would take as long as the products. Numba compiles them once, with no C++ compiler.
"""

import numpy as np
from numba import njit
from numpy import float32, int32, uint32

from ovpipe.models.encoders.int8.onednn import ZERO
from ovpipe.models.encoders.layers import LOG2_E

LEVELS = 127
FINE_LEVELS = 126  # In one step. Two remainders then add up to no more than LEVELS.
MOST_EXPONENT = 120

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@kernel
def quantise(
    values: np.ndarray,
    centres: np.ndarray,
    gain: np.ndarray,
    levels: np.ndarray,
    remainders: np.ndarray,
    steps: np.ndarray,
    paired: bool,
) -> None:
    """Fill two arrays so that each row of `(levels - ZERO) * steps` is `(values - centre) * gain`, rotated.

    `remainders`, unless it is empty, gets what the rounding lost, in levels FINE_LEVELS times as fine.
    `paired` keeps the sum of each two neighbours in range too.
    """
    windows, tokens, width = values.shape
    row, spare = _aligned(width), _aligned(width)
    magnitudes = row.view(np.int32)  # Less its sign, a float sorts as an integer, which is quicker.
    for number in range(windows * tokens):
        given, centre, out = (
            values[number // tokens, number % tokens],
            centres[number // tokens],
            levels[number],
        )
        for i in range(width):
            row[i] = (given[i] - centre[i]) * gain[i]
        for _ in range(2):  # Four passes mix 256 channels.
            _mix(row, spare)
            _mix(spare, row)
        bits = int32(0)
        for i in range(width):
            bits = max(bits, int32(magnitudes[i] & 0x7FFFFFFF))
        largest = max(np.int32(bits).view(np.float32), float32(1e-20))
        if paired:
            for i in range(width // 2):
                largest = max(largest, abs(row[2 * i] + row[2 * i + 1]))
        steps[number] = largest / (16 * LEVELS)  # Each pass has doubled the row's length.
        inverse = float32(LEVELS) / largest
        for i in range(width):
            out[i] = int32(row[i] * inverse + float32(ZERO + 0.5))
        if len(remainders):
            fine = remainders[number]
            for i in range(width):
                lost = row[i] * inverse + float32(ZERO) - float32(out[i])
                fine[i] = int32(lost * float32(FINE_LEVELS) + float32(ZERO + 0.5))


@kernel
def settle(
    rows: np.ndarray, scales: np.ndarray, offsets: np.ndarray, gate: tuple[float, float], sums: np.ndarray
) -> None:
    """Make `rows` x = `rows * scales + offsets`, and add them up for each window.

    A `gate` (a, b) other than zeros makes them x sigmoid(ax + bx³).
    """
    windows, tokens, width = rows.shape
    linear, cubic = float32(-LOG2_E * gate[0]), float32(-LOG2_E * gate[1])
    for window in range(windows):
        offset, total = offsets[window], sums[window]
        for token in range(tokens):
            row, scale = rows[window, token], scales[window, token]
            for i in range(width):
                x = row[i] * scale + offset[i]
                if linear:
                    x /= float32(1) + _exp2(x * (linear + cubic * x * x))
                row[i] = x
                total[i] += x


@kernel
def add_and_normalise(
    stream: np.ndarray,
    residual: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    eps: float,
    sums: np.ndarray,
) -> None:
    """Add `residual` to `stream`, overwrite it with the layer norm of that, and add it up for each window."""
    windows, tokens, width = stream.shape
    for window in range(windows):
        total = sums[window]
        for token in range(tokens):
            row, out = stream[window, token], residual[window, token]
            mean = spread = float32(0)
            for i in range(width):
                row[i] += out[i]
                mean += row[i]
            mean /= float32(width)
            for i in range(width):
                spread += (row[i] - mean) * (row[i] - mean)
            inverse = float32(1 / np.sqrt(spread / width + eps))
            for i in range(width):
                out[i] = (row[i] - mean) * inverse * weight[i] + bias[i]
                total[i] += out[i]


@kernel
def split_heads(rows: np.ndarray, scales: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Write (tokens, heads, channels) `rows * scales + offsets` in bfloat16, as (heads, tokens, channels)."""
    tokens, heads, channels = rows.shape
    for token in range(tokens):
        scale = scales[token]
        for head in range(heads):
            for i in range(channels):
                out[head, token, i] = _to_bfloat16(rows[token, head, i] * scale + offsets[head, i])


@kernel
def weigh(scores: np.ndarray, scale: float, totals: np.ndarray) -> None:
    """Make the bfloat16 (heads, queries, keys) `scores` 2 ** (scores * scale), and add up each query's."""
    flat = scores.reshape(-1)  # One query's scores would end in a part of a vector, which is slow.
    for i in range(len(flat)):
        flat[i] = _to_bfloat16(_exp2(_from_bfloat16(flat[i]) * float32(scale)))
    heads, queries, keys = scores.shape
    for head in range(heads):
        for query in range(queries):
            total = float32(0)
            for key in range(keys):
                total += _from_bfloat16(scores[head, query, key])
            totals[head, query] = total


@kernel
def join_heads(mixed: np.ndarray, totals: np.ndarray, out: np.ndarray) -> None:
    """Divide the bfloat16 (heads, tokens, channels) `mixed` by `totals`, into (tokens, heads, channels)."""
    heads, tokens, channels = mixed.shape
    for token in range(tokens):
        for head in range(heads):
            inverse = float32(1) / totals[head, token]
            for i in range(channels):
                out[token, head, i] = _from_bfloat16(mixed[head, token, i]) * inverse


@kernel
def _aligned(length: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector of them straddles two."""
    floats = np.empty(length + 16, np.float32)
    first = -np.int64(floats.ctypes.data) % 64 // 4
    return floats[first : first + length]


@kernel
def _mix(row: np.ndarray, out: np.ndarray) -> None:
    """One pass of a Hadamard transform: four channels, a quarter of the row apart, become neighbours."""
    quarter = len(row) // 4
    first, second, third, fourth = row[:quarter], row[quarter:], row[2 * quarter :], row[3 * quarter :]
    for i in range(quarter):
        a, b, c, d = first[i] + second[i], first[i] - second[i], third[i] + fourth[i], third[i] - fourth[i]
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = a + c, b + d, a - c, b - d


@kernel
def _exp2(x: float32) -> float32:
    """To within 0.0004%, between limits. Unlike the library's, it runs on whole vectors."""
    x = min(max(x, float32(-MOST_EXPONENT)), float32(MOST_EXPONENT))
    whole = np.floor(x)
    t = x - whole
    power = float32(0.0520128) + t * float32(0.0135340)
    power = float32(1.0000026) + t * (float32(0.6930039) + t * (float32(0.2414425) + t * power))
    return int32(float32(power).view(np.int32) + (int32(whole) << 23)).view(np.float32)


@kernel
def _to_bfloat16(x: float32) -> uint32:
    return uint32(float32(x).view(np.uint32) + 0x8000) >> 16


@kernel
def _from_bfloat16(bits: np.uint16) -> float32:
    return uint32(uint32(bits) << 16).view(np.float32)
