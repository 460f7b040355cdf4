"""What to look for: a text, examples, or both."""

import mimetypes
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.extraction import Extractor
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.text.examples import embed_examples
from ovpipe.pipeline.vectors import unit

PROMPTS = ("{}", "a photo of {}.")


@dataclass(frozen=True)
class Query:
    text: str
    likes: Sequence[str]
    """Each is an image, a video, or VIDEO@START-END."""

    def __post_init__(self) -> None:
        if not (self.text or self.likes):
            raise InputError(
                'Say what to look for, as in: ovpipe search "a dog catches a frisbee", or give --like.'
            )
        if _names_a_picture(self.text):
            raise InputError(
                f"{self.text} would be read as words. To find what looks like that file, "
                f"run: ovpipe search --like {shlex.quote(self.text)}"
            )

    @property
    def label(self) -> str:
        examples = ", ".join(Path(like).name for like in self.likes)
        return " ".join(filter(None, [self.text, examples and f"like {examples}"]))

    def embed(self, made_by: FeatureSet, store: Path, device: str | None) -> np.ndarray:
        """A unit vector among the rows of `made_by`. The examples together weigh as much as the text."""
        embedder, parts = Embedder(made_by, device=device), []
        if self.likes:
            extractor = Extractor(embedder.spec.name, fps=made_by.fps, store=store, device=device)
            parts.append(unit(np.mean([one.vector for one in embed_examples(extractor, self.likes)], axis=0)))
        if self.text:
            parts.extend(embedder([self.text], PROMPTS))
        return unit(np.sum(parts, axis=0))


def _names_a_picture(text: str) -> bool:
    kinds = (mimetypes.guess_type(name, strict=False)[0] or "" for name in (text, text.rpartition("@")[0]))
    return any(kind.startswith(("image/", "video/")) for kind in kinds)
