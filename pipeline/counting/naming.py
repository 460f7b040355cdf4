"""Which of some texts names each bout, by an image-text encoder and with no training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ovpipe.pipeline.counting.records import Count
from ovpipe.pipeline.extraction import Extractor
from ovpipe.pipeline.storage.rows import Rows
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.vectors import sigmoid, unit

# CLIP goes by the gym more than by the pose. SigLIP's logits also have a scale, so texts need no rivals.
ENCODER, FPS = "timm/ViT-B-16-SigLIP2+whole", 1.0
# These are logits.
PLAUSIBLE = -9.0  # A low bar, since a bout is known to hold some action.
EXPECTED = 3.0  # How much better a text may seem for one bout, for having been asked for.
NEARLY = 2.5  # One exercise scores about this much less in another setting.
DOUBTFUL, DOUBT_SPREAD = -6.5, 1.5  # Right and wrong names are about as common at the first.


class BoutLabeller:
    def __init__(
        self, *, store: str | Path | None = None, cache: bool = True, device: str | None = None
    ) -> None:
        self.extractor = Extractor(ENCODER, fps=FPS, store=store, cache=cache, device=device)
        self._embed = Embedder(self.extractor.feature_set, cache=cache, device=device)

    def keep_named(self, count: Count, looks: Rows, texts: Sequence[str]) -> Count:
        """The bouts that a text fits, from `extractor`'s rows. A doubtful fit lowers the confidence."""
        if not count.bouts:
            return count
        spans = (looks.times.searchsorted([bout.start, bout.end]) for bout in count.bouts)
        means = [unit(looks.features[min(first, stop - 1) : stop]).mean(axis=0) for first, stop in spans]
        logits = self._embed.logit_scale * np.stack(means) @ self._embed(texts).T + self._embed.logit_bias
        chances = sigmoid((logits - DOUBTFUL) / DOUBT_SPREAD)
        bouts = (
            replace(bout, label=texts[text], confidence=bout.confidence * float(chance[text]))
            for bout, text, chance in zip(count.bouts, choose_texts(logits), chances, strict=True)
            if text >= 0
        )
        return replace(count, bouts=tuple(bouts))


def choose_texts(logits: np.ndarray) -> np.ndarray:
    """From how well each of the (bouts, texts) fit, to the number of each bout's text, or -1 for none.

    An encoder takes one exercise for another in the same gym. It helps that people ask for what they expect
    to find: each text is favoured for one bout, and a bout must fit nearly as well as the best of its name.
    """
    chosen = logits.argmax(axis=1)
    if logits.shape[1] > 1:
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        gains = (EXPECTED + logits - logits.max(axis=1, keepdims=True)).clip(min=0)
        for bout, text in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            chosen[bout] = text if gains[bout, text] else chosen[bout]
    fits = logits[np.arange(len(logits)), chosen]
    best = np.array([fits[chosen == text].max() for text in chosen])
    return np.where(fits >= np.maximum(PLAUSIBLE, best - NEARLY), chosen, -1)
