"""Texts in the space of an encoder's rows. Each is embedded once and kept in the user's cache."""

import hashlib
import json
import logging
import math
import textwrap
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec, find_encoder
from ovpipe.pipeline.datasets import as_phrase
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.storage.cache import cache_limit, user_cache
from ovpipe.pipeline.text.bank import pick
from ovpipe.pipeline.text.cache import Embedding, TextCache
from ovpipe.pipeline.vectors import unit

if TYPE_CHECKING:
    from ovpipe.models.encoders.text import TextEncoder

logger = logging.getLogger(__name__)

PROMPTS = ("{}", "a photo of {}.", "a video of a person doing {}.")
RIVAL_PROMPT, SAMPLED_RIVALS = "a photo of {}.", 100
TEXTS_A_STEP = 512
PROGRESS_SECONDS = 3
CUT_NAMES_SHOWN = 3
CALIBRATION = "\0logit scale and bias"  # Its key in the cache, which no text has.
UNCUT_BYTES = 60  # A token holds a byte or more, and text towers take 64 tokens or more.


class Embedder:
    """Embeds names in the space of a feature set. The text tower loads only if the cache lacks some."""

    def __init__(self, feature_set: FeatureSet, cache: bool = True, device: str | None = None) -> None:
        if not feature_set.may_be_clip:
            raise InputError(
                f"Finding actions from text needs CLIP features, not {feature_set.encoder}. "
                "Run `ovpipe features` on the same videos with --encoder clip."
            )
        self.feature_set, self._device = feature_set, device
        self._cache = TextCache(self._cache_path()) if cache and cache_limit() else None

    def __call__(self, names: Sequence[str], prompts: Sequence[str] = PROMPTS) -> np.ndarray:
        """(names, D): the mean over the prompts, at unit length."""
        # A command line can hold bytes that are no text, which SQLite would refuse.
        phrases = [as_phrase(name).encode(errors="replace").decode() for name in names]
        texts = [[prompt.replace("{}", phrase) for prompt in prompts] for phrase in phrases]
        found = self._look_up(sorted({text for each in texts for text in each}))
        _warn_of_cut(
            [name for name, each in zip(names, texts, strict=True) if any(found[t].cut for t in each)]
        )
        vectors = np.array([[found[text].vector for text in each] for each in texts], np.float32)
        return unit(vectors.reshape(len(names), len(prompts), *self.feature_set.row_shape).mean(axis=1))

    def rivals(self, names: Sequence[str]) -> np.ndarray:
        """As a call. But a slow tower, such as SigLIP's, embeds a long list with only one prompt.

        The other prompts move every name in much the same way, so that shift is measured on a sample.
        """
        reads_padding = self._model[1].get("text_cfg", {}).get("no_causal_mask")
        if not reads_padding or len(names) <= SAMPLED_RIVALS:
            return self(names)
        vectors, sample = self(names, [RIVAL_PROMPT]), pick(names, SAMPLED_RIVALS)
        shifts = self([names[place] for place in sample]) - vectors[sample]
        return unit(vectors + shifts.mean(axis=0))

    @property
    def logit_scale(self) -> float:
        """One over the temperature. The encoder's own logit is `logit_scale * cosine + logit_bias`."""
        return self._calibration[0]

    @property
    def logit_bias(self) -> float:
        """Zero for CLIP, whose logits mean something only beside each other."""
        return self._calibration[1]

    @cached_property
    def spec(self) -> EncoderSpec:
        """The encoder that made the feature set."""
        made_by = self.feature_set
        spec = find_encoder(made_by.encoder)
        if spec.row_shape != made_by.row_shape or (
            made_by.family != "imported" and spec.weights != made_by.weights
        ):
            raise InputError(
                f"{made_by.encoder} is not the model that made these features. Extract them again."
            )
        return spec

    @cached_property
    def _model(self) -> tuple[str, dict[str, Any]]:
        """The encoder's weights and architecture, whether its features were extracted or imported."""
        if self.feature_set.family == "imported":
            with suppress(InputError):  # Raised again when a text needs the encoder.
                return self.spec.weights, self.spec.architecture
        return self.feature_set.weights, self.feature_set.settings.get("architecture", {})

    def _cache_path(self) -> Path:
        identity = hashlib.sha256(json.dumps(self._model, sort_keys=True).encode()).hexdigest()[:24]
        return user_cache() / "texts" / f"{identity}.sqlite"

    def _look_up(self, texts: Sequence[str]) -> dict[str, Embedding]:
        found = self._cache.read(texts) if self._cache else {}
        missing = [text for text in texts if text not in found]
        next_report = 0.0
        steps = math.ceil(len(missing) / TEXTS_A_STEP)
        for number in range(steps):  # All of one size, since a short last step would take the slow route.
            done, stop = number * len(missing) // steps, (number + 1) * len(missing) // steps
            if steps > 1 and time.monotonic() > next_report:
                logger.info("Embedding texts, once for this encoder: %s/%s", f"{done:,}", f"{len(missing):,}")
                next_report = time.monotonic() + PROGRESS_SECONDS
            step = missing[done:stop]
            vectors = self._encoder(step).astype(np.float32)
            fresh = {
                text: Embedding(vector, len(text.encode()) > UNCUT_BYTES and self._encoder.cuts(text))
                for text, vector in zip(step, vectors, strict=True)
            }
            if self._cache:
                self._cache.write(fresh)  # At each step, so that Ctrl-C loses little.
            found |= fresh
        return found

    @cached_property
    def _calibration(self) -> tuple[float, float]:
        found = self._cache.read([CALIBRATION]) if self._cache else {}
        if not found:
            values = np.array([self._encoder.logit_scale, self._encoder.logit_bias], np.float32)
            found = {CALIBRATION: Embedding(values)}
            if self._cache:
                self._cache.write(found)
        scale, bias = found[CALIBRATION].vector.tolist()
        return scale, bias

    @cached_property
    def _encoder(self) -> "TextEncoder":
        from ovpipe.models.encoders.text import TextEncoder

        return TextEncoder(self.spec, self._device)


def _warn_of_cut(names: Sequence[str]) -> None:
    for name in names[:CUT_NAMES_SHOWN]:
        logger.warning("The encoder reads only the start of %r. Shorten it.", textwrap.shorten(name, 80))
    if len(names) > CUT_NAMES_SHOWN:
        logger.warning("%d more texts are past its token limit too.", len(names) - CUT_NAMES_SHOWN)
