"""Turning a checkpoint's scores into chances, and choosing its threshold."""

from dataclasses import dataclass

import numpy as np

from ovpipe.pipeline.detection.untrained import DEFAULT_THRESHOLD
from ovpipe.pipeline.vectors import sigmoid

IMAGINED_ERRORS = 5
"""Added to the real errors. A perfect score on a few videos would set a threshold too high for new ones."""


@dataclass(frozen=True)
class Calibration:
    """Platt scaling. It keeps the order of the scores, and so mAP. The defaults change nothing."""

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = DEFAULT_THRESHOLD

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if (self.slope, self.shift) == (1, 0):
            return scores
        return sigmoid(self.slope * _log_odds(scores) + self.shift)


def calibrate(scores: np.ndarray, hits: np.ndarray, positives: int) -> Calibration:
    """From detections that did or did not find one of `positives` true segments."""
    if not hits.any():
        return Calibration()
    inputs, unchanged = np.c_[_log_odds(scores), np.ones(len(scores))], np.array([1.0, 0.0])

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The log loss, and a pull towards no change that keeps a few lucky videos from deciding."""
        logits, pull = inputs @ weights, weights - unchanged
        loss = np.logaddexp(0, logits).sum() - logits @ hits + pull @ pull / 2
        return loss, (sigmoid(logits) - hits) @ inputs + pull

    from scipy.optimize import minimize  # Only training needs it.

    slope, shift = minimize(cost, unchanged, jac=True, bounds=[(0.25, None), (None, None)]).x.tolist()
    found = hits[np.argsort(-scores, kind="stable")].cumsum()
    best_f1 = (2 * found / (np.arange(1, len(found) + 1) + positives + IMAGINED_ERRORS)).max()
    # For calibrated chances, F1 is highest at a threshold of half its own best value.
    return Calibration(round(slope, 4), round(shift, 4), round(float(best_f1) / 2, 3))


def _log_odds(scores: np.ndarray) -> np.ndarray:
    scores = scores.clip(1e-30, 1 - 1e-9)
    return np.log(scores / (1 - scores))
