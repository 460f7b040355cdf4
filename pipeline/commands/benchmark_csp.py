"""`ovpipe benchmark csp`: train and score every class split of the open-vocabulary protocol."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.commands.train_csp import require_open_vocabulary
from ovpipe.pipeline.detection.evaluation import choose_videos, describe_trial, try_out
from ovpipe.pipeline.detection.finder import Finder, load_detector
from ovpipe.pipeline.detection.footage import open_footage
from ovpipe.pipeline.detection.recipe import CspRecipe
from ovpipe.pipeline.scoring.class_splits import choose_split, classes_of, hold_out, holds_any
from ovpipe.pipeline.scoring.tables import Benchmark
from ovpipe.pipeline.storage import DEFAULT_STORE
from ovpipe.pipeline.training.checkpoints import run_folder
from ovpipe.pipeline.training.recipes import load_recipe

logger = logging.getLogger(__name__)

MAX_SPLITS = 1000


def benchmark_csp(
    *,
    store: str | Path = DEFAULT_STORE,
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    companion: str | None = None,
    recipe: str = "default",
    changes: Sequence[str] = (),
    untrained: bool = False,
    seen: int = 75,
    splits: str | Path | None = None,
    count: int = 10,
    validate: bool = False,
    exclude: Collection[str] = (),
    out: str | Path | None = None,
    restart: bool = False,
    device: str | None = None,
) -> Benchmark:
    """Splits that an earlier call trained are only scored again.

    `validate` is for choosing settings. It holds out a quarter of each split's seen classes, with their
    training videos, and scores those. No test video is read. As in the published protocol, class-blind
    segments must take one of the scored classes.
    """
    if seen == 100 or not 1 <= count <= MAX_SPLITS:
        raise InputError(f"A benchmark needs --seen below 100, and a --count from 1 to {MAX_SPLITS}.")
    if untrained and (recipe != "default" or changes or out or restart):
        logger.warning("--recipe, --set, --out and --restart change nothing with --untrained.")
    settings = load_recipe(CspRecipe, "csp", recipe, changes)
    stored = open_footage(store, dataset, encoder, fps, companion)
    labelled, made_by = stored.store.dataset, stored.store.feature_set
    require_open_vocabulary(made_by)
    classes, lists = classes_of(labelled), user_path(splits) if splits else None
    class_splits = [choose_split(classes, seen, number, lists) for number in range(count)]
    protocol = class_splits[0].origin.replace(" ", "-").replace("/", "-") + "-validation" * validate
    details = [Path(companion).name, protocol] if companion else [protocol]
    folder = user_path(out) if out else run_folder("csp", labelled.name, recipe, changes, *details)

    evaluations = []
    for number, split in enumerate(class_splits):
        scored = choose_videos(labelled, "train" if validate else "test", as_list(exclude))
        training = [] if untrained else choose_videos(labelled, "train", as_list(exclude))
        if validate:
            split = hold_out(split, number)
            scored = [video for video in scored if holds_any(video, split.unseen)]
            training = [video for video in training if not holds_any(video, split.unseen)]
        if untrained:
            finder, description = Finder(made_by, device=device), f"no training, {split.origin} split"
        else:
            from ovpipe.pipeline.detection.training import fit_csp  # Mistakes are named before torch loads.

            place = folder / f"split-{number}"
            saved = fit_csp(
                stored,
                training,
                split,
                settings,
                folder=place,
                new_names_only=True,
                restart=restart,
                device=device,
            ).checkpoint
            detector = load_detector(saved, device)
            finder = Finder(made_by, detector, device=device)
            description = describe_trial(detector, labelled.name, split.unseen, closed=True)
        evaluations.append(
            try_out(finder, stored, scored, split.unseen, description=description, closed=True).scores
        )
        logger.info("Split %d: average mAP %.2f", number, 100 * evaluations[-1].holding_videos.average)
    return Benchmark(tuple(evaluations))
