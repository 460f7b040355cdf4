"""Fitting the detector to the seen classes of a stored dataset."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ovpipe.errors import InputError
from ovpipe.models.csp.losses import csp_losses
from ovpipe.models.csp.network import Csp
from ovpipe.models.devices import choose_device
from ovpipe.pipeline.datasets import Video, warn_of_labels_past_end
from ovpipe.pipeline.detection.batches import Fold, WindowSampler
from ovpipe.pipeline.detection.examples import Example, choose_pacing, load_examples
from ovpipe.pipeline.detection.footage import StoredFootage, has_text_tower
from ovpipe.pipeline.detection.probes import Probes, deal_folds, fit_probes, names_describe_classes
from ovpipe.pipeline.detection.recipe import CspRecipe, architecture_for, class_blind_part
from ovpipe.pipeline.detection.scenery import learn_scenery
from ovpipe.pipeline.detection.steps import Pacing
from ovpipe.pipeline.detection.trained import Route, TrainedDetector
from ovpipe.pipeline.detection.validation import validate
from ovpipe.pipeline.scoring.class_splits import ClassSplit, holds_any
from ovpipe.pipeline.scoring.segments import actions_of
from ovpipe.pipeline.text.bank import pick, read_concepts
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.text.vocabulary import Vocabulary
from ovpipe.pipeline.training.checkpoints import Header, digest
from ovpipe.pipeline.training.loop import Run, fit
from ovpipe.pipeline.vectors import unit

logger = logging.getLogger(__name__)

PURE = 0.75
"""From this class purity on, videos count as keeping to one class each."""
FEWEST_NAMES = 5


def fit_csp(
    stored: StoredFootage,
    videos: Sequence[Video],
    split: ClassSplit,
    recipe: CspRecipe,
    *,
    folder: Path,
    validation: Sequence[Video] | None = None,
    new_names_only: bool = False,
    restart: bool = False,
    device: str | None = None,
) -> Run:
    """The weights are those of the last step. `validation` videos only calibrate and check them.

    With `new_names_only`, a network that would answer for the seen classes alone is left out.
    """
    where, made_by = choose_device(device), stored.store.feature_set
    training = _usable(videos, split, stored)
    pacing, examples = _load(stored, training, split.seen, recipe)
    concept_names, concepts, texts = _embed(stored, examples, split.seen, recipe, device)
    purity = _class_purity(examples)
    new_names = _choose_route(recipe, examples, texts, purity)
    if new_names_only and new_names == "class-blind":
        recipe = class_blind_part(recipe)
    # A few names, or meaningless ones, say nothing of where names lie.
    plenty = new_names != "untrained" and len(texts) >= FEWEST_NAMES
    mean_name = (texts if plenty else concepts[:, : texts.shape[1]]).mean(axis=0)
    folds, probes, scenery = [Fold(examples)], None, None
    if recipe.model.takes_queries:
        folds, probes = _fit_probes(examples, texts, mean_name)
        if new_names == "untrained" and texts.size:
            bank = Vocabulary.with_rivals((), Embedder(made_by, device=device))
            scenery = np.array(learn_scenery(examples, probes.looks, bank), float).round(3).tolist()
    sampler = WindowSampler(folds, pacing, recipe, new_names)
    # A network that answers new names too gains from the passes that class-blind ones would have taken.
    epochs = recipe.epochs * (1 + recipe.model.blind_members * (new_names == "query"))
    steps = max(recipe.schedule.steps, math.ceil(epochs * sampler.batches_an_epoch))
    logger.info("Training on %s, %s", stored.store.dataset.name, made_by)
    logger.info(
        "Training videos: %d. Classes: %d (%s). %d steps on %s",
        *(len(examples), len({label for each in examples for label in each.labels}), split.origin),
        *(steps, where),
    )
    if steps > recipe.schedule.steps:
        logger.info("The setting `epochs` decides that, as it asks for more steps than schedule.steps.")
    data = {
        "dataset": stored.store.dataset.name,
        "videos": [video.id for video in training],
        "examples": digest(
            [(len(each.steps), each.bounds.round(2).tolist(), each.labels.tolist()) for each in examples]
        ),
        "seen": split.seen,
        "class_split": split.origin,
        "class_purity": purity,
        "pacing": asdict(pacing),
        "mean_frame": np.mean([each.mean for each in examples], axis=0, dtype=float).round(4).tolist(),
        "mean_name": mean_name.astype(float).round(4).tolist(),
        "concepts": concept_names,
        "scenery": scenery,
        "new_names": new_names,
        "companion": stored.companion.feature_set.to_json() if stored.companion is not None else None,
    }
    header = Header("csp", asdict(recipe), made_by.name, made_by.to_json(), data)

    def build_model() -> Csp:
        model = Csp(architecture_for(recipe, new_names), torch.from_numpy(concepts), len(split.seen))
        if probes:
            probes.keep_in(model)
        return model

    def check(model: Csp) -> dict[str, Any]:
        if validation is None:
            return {}
        detector = TrainedDetector(header, model.state_dict(), where)
        return validate(detector, stored, validation or training, held_out=bool(validation), device=device)

    labels = texts if texts.size else np.eye(len(texts), dtype=np.float32)
    return fit(
        build_model,
        sampler,
        partial(
            csp_losses,
            texts=torch.from_numpy(labels).to(where),
            losses=recipe.losses,
            classifier=recipe.classifier,
        ),
        schedule=replace(recipe.schedule, steps=steps),
        header=header,
        folder=folder,
        device=where,
        restart=restart,
        validate=check,
    )


def _usable(videos: Sequence[Video], split: ClassSplit, stored: StoredFootage) -> list[Video]:
    labelled = [video for video in videos if holds_any(video, split.seen)]
    usable = [video for video in labelled if video.id in stored]
    if not usable:
        present = [video for video in videos if video.id in stored]
        if held_out := sorted({label for video in present for label, _, _ in actions_of(video)}):
            raise InputError(
                f"The training videos that have features show only classes that the {split.origin} split "
                f"holds out, such as {held_out[0]}. Give --seen 100 to train on every class."
            )
        lack = "a label with a start and an end" if present else "features. `ovpipe status` says why"
        raise InputError(f"No video of the train split has {lack}.")
    if len(usable) < len(labelled):
        logger.warning("Training videos left out, as they have no features: %d.", len(labelled) - len(usable))
    return usable


def _load(
    stored: StoredFootage, videos: Sequence[Video], seen: Sequence[str], recipe: CspRecipe
) -> tuple[Pacing, list[Example]]:
    store = stored.store
    rate = max(each.feature_set.fps for each in (store, stored.companion) if each is not None)
    lengths = {video.id: store[video.id].rows / store[video.id].fps for video in videos}
    warn_of_labels_past_end(videos, lengths)
    actions = [
        (min(end, lengths[video.id]) - start) * rate
        for video in videos
        for label, start, end in actions_of(video)
        if label in seen
    ]
    rows = [seconds * rate for seconds in lengths.values()]
    pacing = choose_pacing(recipe, actions, rows, store.dataset.protocol.length)
    timelines = ((video, stored.read(video.id).combined) for video in videos)
    examples = load_examples(timelines, seen, pacing, cut_unseen=not recipe.model.takes_queries)
    if not examples:
        raise InputError("No labelled action lies within its video. Check that start and end are in seconds.")
    return pacing, examples


def _embed(
    stored: StoredFootage,
    examples: Sequence[Example],
    seen: Sequence[str],
    recipe: CspRecipe,
    device: str | None,
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The concepts' names, the concepts as wide as a step, and the names of the seen classes as texts."""
    made_by, settings = stored.store.feature_set, recipe.concepts
    if not has_text_tower(made_by):
        if not recipe.model.takes_queries or recipe.losses.contrastive == "cross-entropy":
            raise InputError(
                f"This recipe names segments by text, and {made_by.encoder} has no text tower. "
                "Train the default recipe, or give --encoder for CLIP features."
            )
        logger.info("%s has no text tower, so only the trained classes can be found.", made_by.encoder)
        # Steps drawn from the videos stand in for the concepts.
        rng = np.random.default_rng(0)
        drawn = (examples[index].steps for index in rng.integers(len(examples), size=settings.count or 2000))
        return [], unit(np.array([rng.choice(steps) for steps in drawn])), np.zeros((len(seen), 0), "f4")
    embed, names = Embedder(made_by, device=device), read_concepts(settings.sources)
    names = [names[place] for place in pick(names, settings.count or len(names))]
    concepts = embed(names, settings.prompts)
    companion_width = len(examples[0].mean) - concepts.shape[1]
    return names, np.pad(concepts, ((0, 0), (0, companion_width))), embed(seen, settings.prompts)


def _choose_route(recipe: CspRecipe, examples: Sequence[Example], texts: np.ndarray, purity: float) -> Route:
    """Who will answer names that training never saw."""
    if not recipe.model.takes_queries:
        return "class-blind"
    if not names_describe_classes(examples, texts):
        return "untrained"
    # Where one action recurs in each video, finding any action carries over best to new ones.
    return "class-blind" if recipe.model.blind_members and purity >= PURE else "query"


def _fit_probes(
    examples: Sequence[Example], texts: np.ndarray, centre: np.ndarray
) -> tuple[list[Fold], Probes]:
    """The folds to train on, and the probes to keep."""
    dealt, classes = deal_folds(examples), np.arange(len(texts))
    whole, others = fit_probes(dealt, texts, centre)
    return [Fold(fold, probes.ask(texts, classes)) for fold, probes in zip(dealt, others, strict=True)], whole


def _class_purity(examples: Sequence[Example]) -> float:
    """The chance that two actions drawn from one video share their class."""
    chances = [sum(n**2 for n in Counter(each.labels).values()) / len(each.labels) ** 2 for each in examples]
    return round(float(np.mean(chances)), 6)
