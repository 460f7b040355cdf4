"""Tone-map PQ and HLG frames to SDR, as one colour look-up table.

Light is decoded as in ITU-R BT.2100 and compressed with the knee of BT.2390. SDR white is the 203 nits
of BT.2408. Every video is taken to peak at 1,000 nits, so that a frame's result depends on that frame alone.
"""

from functools import cache

import numpy as np
from PIL import ImageFilter

PQ, HLG = 16, 18  # FFmpeg's numbers for the transfer functions.
HDR_PEAK_NITS = 1000.0
SDR_WHITE_NITS = 203.0
SDR_GAMMA = 2.4
TABLE_SIZE = 65

M1, M2 = 2610 / 16384, 2523 / 32
C1, C2, C3 = 3424 / 4096, 2413 / 128, 2392 / 128
HLG_A, HLG_B, HLG_C = 0.17883277, 0.28466892, 0.55991073
HLG_SYSTEM_GAMMA = 1.2
BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


@cache
def tone_map(transfer: int, wide_gamut: bool) -> ImageFilter.Color3DLUT:
    levels = np.linspace(0, 1, TABLE_SIZE)
    signal = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=-1)
    nits = _pq_to_nits(signal) if transfer == PQ else _hlg_to_nits(signal)
    if wide_gamut:
        nits = (nits @ BT2020_TO_BT709.T).clip(0)
    brightest = nits.max(axis=-1, keepdims=True).clip(1e-9)  # Scaling all three channels alike keeps the hue.
    light = nits * _compress(brightest) / brightest / SDR_WHITE_NITS
    return ImageFilter.Color3DLUT(TABLE_SIZE, (light.clip(0, 1) ** (1 / SDR_GAMMA)).astype(np.float32))


def _compress(nits: np.ndarray) -> np.ndarray:
    source_peak, target_peak = _nits_to_pq(np.array([HDR_PEAK_NITS, SDR_WHITE_NITS]))
    level, ceiling = (_nits_to_pq(nits) / source_peak).clip(0, 1), target_peak / source_peak
    knee = 1.5 * ceiling - 0.5
    t = (level - knee) / (1 - knee)
    spline = (
        (2 * t**3 - 3 * t**2 + 1) * knee
        + (t**3 - 2 * t**2 + t) * (1 - knee)
        + (3 * t**2 - 2 * t**3) * ceiling
    )
    return _pq_to_nits(np.where(level < knee, level, spline) * source_peak)


def _pq_to_nits(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / M2)
    return 10_000 * ((power - C1).clip(0) / (C2 - C3 * power)) ** (1 / M1)


def _nits_to_pq(nits: np.ndarray) -> np.ndarray:
    power = (nits / 10_000) ** M1
    return ((C1 + C2 * power) / (1 + C3 * power)) ** M2


def _hlg_to_nits(signal: np.ndarray) -> np.ndarray:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - HLG_C) / HLG_A) + HLG_B) / 12)
    return HDR_PEAK_NITS * scene * (scene @ BT2020_LUMA)[..., None] ** (HLG_SYSTEM_GAMMA - 1)
