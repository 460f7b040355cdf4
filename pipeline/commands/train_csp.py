"""`ovpipe train csp`: fit the detector to the seen classes of a stored dataset."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.detection.footage import has_text_tower, open_footage
from ovpipe.pipeline.detection.recipe import CspRecipe
from ovpipe.pipeline.detection.validation import report_validation, set_aside
from ovpipe.pipeline.scoring.class_splits import choose_split, classes_of
from ovpipe.pipeline.scoring.truth import videos_of_split
from ovpipe.pipeline.storage import DEFAULT_STORE, FeatureSet
from ovpipe.pipeline.training.checkpoints import run_folder
from ovpipe.pipeline.training.recipes import load_recipe

if TYPE_CHECKING:
    from ovpipe.pipeline.training.loop import Run

logger = logging.getLogger(__name__)


def train_csp(
    *,
    store: str | Path = DEFAULT_STORE,
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    companion: str | None = None,
    recipe: str = "default",
    changes: Sequence[str] = (),
    seen: int | None = None,
    splits: str | Path | None = None,
    class_split: int = 0,
    out: str | Path | None = None,
    restart: bool = False,
    device: str | None = None,
) -> "Run":
    """Train on `seen` percent of the classes: by default 75 of a benchmark's, and all of a user's own.

    Features with no text tower train on all classes, as they could find no other.
    `companion` names the encoder of a second feature set in the store, which helps to place the actions.
    """
    settings = load_recipe(CspRecipe, "csp", recipe, changes)
    stored = open_footage(store, dataset, encoder, fps, companion)
    labelled, made_by = stored.store.dataset, stored.store.feature_set
    if seen is None:
        usual = labelled.protocol.seen_percent if has_text_tower(made_by) else 100
        seen = 75 if splits else usual
    if seen < 100:
        require_open_vocabulary(made_by)
    elif class_split:
        logger.warning("--class-split changes nothing, as every class is trained on. Add --seen 75.")
    split = choose_split(classes_of(labelled), seen, class_split, user_path(splits) if splits else None)
    training, validation = set_aside(
        videos_of_split(labelled.videos, "train"), labelled.videos, stored, split.seen
    )
    details = [Path(companion).name] if companion else []
    folder = user_path(out) if out else run_folder("csp", labelled.name, recipe, changes, *details)
    from ovpipe.pipeline.detection.training import fit_csp  # Mistakes are named before torch loads.

    run = fit_csp(
        stored,
        training,
        split,
        settings,
        folder=folder,
        validation=validation,
        restart=restart,
        device=device,
    )
    report_validation(run.checkpoint.header.validation)
    return run


def require_open_vocabulary(made_by: FeatureSet) -> None:
    """Said before training, so that none is wasted."""
    if not has_text_tower(made_by):
        raise InputError(
            f"The features {made_by.encoder} have no text tower, so a held-out class could not be found. "
            "Run `ovpipe train csp` on all classes, with no --seen or --splits, and then `ovpipe eval csp`."
        )
