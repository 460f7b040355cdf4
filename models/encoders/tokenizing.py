"""An open_clip model's own tokenizer, without the seconds that importing open_clip and transformers takes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ovpipe.models.encoders.families.clip import Clip
from ovpipe.models.encoders.source import Source
from ovpipe.models.imports import import_alone

Tokenize = Callable[[Sequence[str], int], Tensor]
"""Texts and a length to (texts, length) token ids, cut or padded."""

HUB_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "spiece.model",
    "vocab.txt",
)


def load_tokenizer(spec: Clip) -> Tokenize:
    settings = spec.architecture["text_cfg"]
    options, repository = settings.get("tokenizer_kwargs", {}), settings.get("hf_tokenizer_name")
    tokenizers = import_alone("open_clip", "tokenizer")
    if not repository and "tokenizer_type" not in settings:
        return tokenizers.SimpleTokenizer(**options)
    if not repository:
        import open_clip

        return open_clip.get_tokenizer(spec.open_clip_name)
    # Most models come with their tokenizer's files. The others name a repository that has them.
    source = spec.source if spec.source.find(HUB_FILES[0]) else Source(repository, repository)
    if options.keys() <= {"clean"} and source.find("tokenizer.json"):
        return _from_file(source, tokenizers.get_clean_fn(options.get("clean", "whitespace")))
    for name in HUB_FILES:
        source.find(name)  # Downloads those that there are.
    return tokenizers.HFTokenizer(str(source.path(HUB_FILES[0]).parent), **options)


def _from_file(source: Source, clean: Callable[[str], str]) -> Tokenize:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(source.path("tokenizer.json")))
    padding: Any = source.config("tokenizer_config.json")["pad_token"]
    padding_id = tokenizer.token_to_id(padding["content"] if isinstance(padding, dict) else padding)

    def tokenize(texts: Sequence[str], length: int) -> Tensor:
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(pad_id=padding_id, length=length)
        return torch.tensor([each.ids for each in tokenizer.encode_batch([clean(text) for text in texts])])

    return tokenize
