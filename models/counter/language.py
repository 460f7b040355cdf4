"""The frozen language models: BERT for descriptions, and Flan-T5 for narrations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.models.counter.network import TEXT_WIDTH
from ovpipe.models.encoders.loading import load_transformers_model
from ovpipe.models.encoders.source import Source

BERT = "google-bert/bert-base-uncased"
WEIGHTS_FILE = "model.safetensors"
BATCH = 64
MOST_TOKENS = 128


def locate(name: str) -> Source:
    """A folder, or else a Hugging Face repository."""
    folder = user_path(name)
    return Source(name, folder if folder.is_dir() else name)


class Bert:
    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import BertModel

        self._model, self._tokenize = _load(BertModel, name, device, add_pooling_layer=False)
        if (width := self._model.config.hidden_size) != TEXT_WIDTH:
            raise InputError(f"{name} is {width} wide. Give a base-sized BERT, such as {BERT}.")

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, TEXT_WIDTH): the mean of each text's tokens."""
        embeddings = np.empty((len(texts), TEXT_WIDTH), np.float32)
        for batch in _by_length(texts):
            tokens = self._tokenize([texts[index] for index in batch])
            weights = tokens.attention_mask / tokens.attention_mask.sum(dim=1, keepdim=True)
            states = self._model(**tokens).last_hidden_state
            embeddings[batch] = (states * weights[..., None]).sum(dim=1).cpu().numpy()
        return embeddings


def embed_with_bert(texts: Sequence[str], name: str, device: torch.device) -> np.ndarray:
    return Bert(name, device)(texts)


@torch.no_grad()
def chance_of_yes(questions: Sequence[str], name: str, device: torch.device) -> np.ndarray:
    """How likely a T5 model is to begin each answer with yes and not with no."""
    from transformers import T5ForConditionalGeneration

    model, tokenize = _load(T5ForConditionalGeneration, name, device)
    answers = tokenize(["yes", "Yes", "no", "No"]).input_ids[:, 0]
    chances = np.empty(len(questions))
    for batch in _by_length(questions):
        start = torch.full((len(batch), 1), model.config.decoder_start_token_id, device=device)
        logits = model(**tokenize([questions[index] for index in batch]), decoder_input_ids=start).logits
        chances[batch] = logits[:, 0, answers].softmax(dim=1)[:, :2].sum(dim=1).cpu().numpy()
    return chances


def _load(model_class: Any, name: str, device: torch.device, **options: Any) -> tuple[Any, Any]:
    from transformers import AutoTokenizer

    source = locate(name)
    source.path("config.json")
    for filename in ("tokenizer.json", "tokenizer_config.json"):
        source.path(filename)
    weights = source.path(WEIGHTS_FILE)
    tokenizer = AutoTokenizer.from_pretrained(weights.parent)

    def tokenize(texts: list[str]) -> Any:
        return tokenizer(
            texts, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt"
        ).to(device)

    return load_transformers_model(model_class, weights, **options).to(device), tokenize


def _by_length(texts: Sequence[str]) -> list[np.ndarray]:
    """Batches of indices. Texts of like length go together, which leaves little padding."""
    order = np.argsort([len(text) for text in texts])
    return [order[first : first + BATCH] for first in range(0, len(texts), BATCH)]
