"""An encoder's text side."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ovpipe.errors import InputError
from ovpipe.models.devices import choose_device
from ovpipe.models.encoders.families.clip import Clip
from ovpipe.models.encoders.loading import Weights
from ovpipe.models.encoders.routes import fast_routes, first_that_agrees
from ovpipe.models.encoders.spec import EncoderSpec
from ovpipe.models.encoders.text_tower import TextTower
from ovpipe.models.encoders.tokenizing import load_tokenizer
from ovpipe.models.streams import cpu_streams

MANY_TEXTS = 100  # Fewer are done in fp32 on the CPU, sooner than a faster route is ready.
TEXTS_A_BATCH = 64
PROBES = (
    "swimming",
    "peeling an orange with a knife",
    "a photo of a red car.",
    "a photo of two children laughing.",
    "a video of a person doing long jump.",
    "a video of a person doing repairs to an old clock.",
    "the crowd cheers as the goalkeeper saves a penalty",
    "an empty street at night",
)

Embed = Callable[[Tensor], Tensor]


class TextEncoder:
    """Embeds texts in the space of an encoder's frames, at unit length."""

    def __init__(self, spec: EncoderSpec, device: torch.device | str | None = None) -> None:
        if not isinstance(spec, Clip):
            raise InputError(f"{spec.name} has no text tower. Use a CLIP encoder, such as clip or clip-b32.")
        self._spec, self._device = spec, choose_device(str(device) if device else None)
        self._weights = Weights.open(spec.source.path(spec.weights_file))
        self._tokenize = load_tokenizer(spec)
        self._limit = spec.architecture["text_cfg"].get("context_length", 77)
        self.logit_scale = math.exp(self._weights.number("logit_scale"))
        self.logit_bias = self._weights.number("logit_bias") if "logit_bias" in self._weights else 0.0

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return np.empty((0, *self._spec.row_shape), np.float32)
        batches = self._tokenize(list(texts), self._limit).split(TEXTS_A_BATCH)
        embed = torch.no_grad()(self._fast if len(texts) >= MANY_TEXTS else self._exact)
        in_turn = len(batches) == 1 or self._device.type != "cpu"
        embeddings = torch.cat(list((map if in_turn else cpu_streams().map)(embed, batches)))
        return torch.nn.functional.normalize(embeddings.float().cpu(), dim=1).numpy()

    def cuts(self, text: str) -> bool:
        """Whether the text runs past the token limit."""
        return not self._tokenize([text], self._limit).equal(self._tokenize([text], self._limit + 1)[:, :-1])

    @cached_property
    def _exact(self) -> Embed:
        if tower := TextTower.build(self._weights, self._spec.architecture):
            return tower
        model, device = self._spec.load_both_towers(), self._device
        del model.visual
        model.to(device)
        return lambda ids: model.encode_text(ids.to(device))

    @cached_property
    @torch.no_grad()
    def _fast(self) -> Embed:
        if not (tower := TextTower.build(self._weights, self._spec.architecture)):
            return self._exact
        probes = self._tokenize(PROBES, self._limit)
        expected = tower(probes)
        model = tower.model.to(self._device)
        variances = None if tower.causal else model.survey(tower.pack(probes)[0])[1].mean(dim=0)
        routes = fast_routes(model, self._device, variances)  # A causal tower is quick enough without int8.
        chosen = first_that_agrees(routes, lambda route: tower.on(route.build())(probes), expected)
        return tower.on(chosen[1]) if chosen else tower
