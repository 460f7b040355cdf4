"""Choose one feature set among those of a store."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.storage.exported import Export
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import locate
from ovpipe.pipeline.storage.layout import FeatureFolder, list_feature_folders

FeatureSource = FeatureFolder | Export
"""One dataset's features of one kind, in a store or in an export."""


def choose_sources(
    store: Path | str,
    *wishes: Callable[[FeatureSource], bool],
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    feature_set: str | None = None,
) -> tuple[Path, list[FeatureSource]]:
    """The store's root, and the datasets of one feature set.

    Where the keywords leave several, each wish in turn keeps those that it holds for, if there are any.
    """
    root = locate(store)
    sources: Sequence[FeatureSource] = (
        [export] if (export := Export.find(root)) else list_feature_folders(root)
    )
    matching = [
        source
        for source in sources
        if dataset in (None, source.dataset)
        and feature_set in (None, source.feature_set.name)
        and (encoder is None or goes_by(source.feature_set, encoder))
        and (fps is None or math.isclose(fps, source.feature_set.fps, rel_tol=1e-5))
    ]
    if not sources:
        raise InputError(f"{root} holds no features yet. Run `ovpipe features`.")
    if not matching:
        raise ambiguous(f"No features in {root} match", sources)
    for wish in wishes:
        if len(matching) > 1:
            matching = list(filter(wish, matching)) or matching
    if len({source.feature_set for source in matching}) > 1:
        raise ambiguous(f"{root} holds several feature sets", matching)
    return root, matching


def goes_by(feature_set: FeatureSet, encoder: str) -> bool:
    """Only its own name tells apart two sets of one encoder and rate, such as those of two grids."""
    return encoder == feature_set.name or feature_set.encoder in (encoder, str(user_path(encoder).resolve()))


def ambiguous(problem: str, sources: Sequence[FeatureSource]) -> InputError:
    choices = "".join(f"\n  {source}" for source in sources)
    return InputError(
        f"{problem}. Choose with the dataset, encoder or fps option. "
        f"The name in brackets also serves as the encoder:{choices}"
    )
