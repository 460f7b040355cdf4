"""Train OVRCounter on stored features."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ovpipe.errors import InputError
from ovpipe.models.counter.losses import counter_losses
from ovpipe.models.counter.network import OVRCounter
from ovpipe.models.imports import usable_cores
from ovpipe.pipeline.counting.batches import Batches
from ovpipe.pipeline.counting.clips import Clip, counted_clips
from ovpipe.pipeline.counting.density import cycles_of
from ovpipe.pipeline.counting.descriptions import embed_descriptions
from ovpipe.pipeline.counting.recipe import CounterRecipe
from ovpipe.pipeline.datasets import warn_of_labels_past_end
from ovpipe.pipeline.storage import Store
from ovpipe.pipeline.training.checkpoints import Header, digest
from ovpipe.pipeline.training.loop import Run, fit

MOST_LOADERS = 12
LARGEST_COUNT = 100_000

logger = logging.getLogger(__name__)


def training_clips(store: Store, recipe: CounterRecipe) -> list[Clip]:
    """Those of the `train` split that have features. Labels that look wrong are named."""
    labelled = counted_clips(store, "train")
    clips = [clip for clip in labelled if clip.record]
    if not clips:
        raise InputError(f"No training video of {store.dataset.name} has features. `ovpipe status` says why.")
    if len(clips) < len(labelled):
        logger.warning("%d training videos have no features and are left out.", len(labelled) - len(clips))
    for clip in clips:
        if any((rating.count or 0) > LARGEST_COUNT for rating in clip.ratings):
            raise InputError(
                f"The count of {clip.video.id} is over the limit of {LARGEST_COUNT:,}. Correct the label."
            )
    lengths = {clip.video.id: clip.first_time + clip.rows / clip.own_fps for clip in clips}
    warn_of_labels_past_end([clip.video for clip in clips], lengths)
    _check_rate(clips, store.feature_set.fps, recipe.sampling.shortest_period_rows)
    return clips


def fit_counter(
    store: Store,
    labelled: Sequence[Clip],
    staged: Sequence[Clip],
    recipe: CounterRecipe,
    *,
    folder: Path,
    device: torch.device,
    restart: bool = False,
) -> Run:
    """`staged` clips are for pretraining. Either they or the `labelled` ones may be none."""
    made_by = store.feature_set
    window = recipe.window(made_by)
    texts = _texts_to_learn(labelled, recipe.sampling.fewest_described)
    embeddings = embed_descriptions(store, recipe.text_model, device) if texts else {}
    pretraining_steps = _steps(recipe, recipe.pretraining.steps, len(staged))
    schedule = replace(
        recipe.schedule, steps=pretraining_steps + _steps(recipe, recipe.schedule.steps, len(labelled))
    )
    batches = Batches(labelled, staged, pretraining_steps, embeddings, recipe, made_by)

    def build_model() -> OVRCounter:
        batches.prepare()
        model = OVRCounter(recipe.model, window)
        model.standardise_tokens.fit(batches.sample_tokens())
        if texts:
            model.standardise_text.fit(torch.from_numpy(np.stack([embeddings[text] for text in texts])))
        return model

    logger.info("Training on %s, %s", store.dataset.name, made_by)
    logger.info("The train split has %d clips: %d steps on %s", len(labelled), schedule.steps, device)
    data = {
        "dataset": store.dataset.name,
        "clips": len(labelled),
        "descriptions": len(texts),
        "labels": digest([(clip.version, repr(clip.ratings)) for clip in [*labelled, *staged]])[:16],
        "videos": sorted(clip.version for clip in labelled),
    }
    return fit(
        build_model,
        batches.draw,
        partial(counter_losses, config=recipe.loss, texts=bool(texts)),
        schedule=schedule,
        header=Header("counter", asdict(recipe), made_by.name, made_by.to_json(), data),
        folder=folder,
        device=device,
        restart=restart,
        loaders=min(MOST_LOADERS, usable_cores()) if device.type == "cuda" else 1,
    )


def _texts_to_learn(clips: Sequence[Clip], fewest_described: int) -> list[str]:
    """From too few clips the model learns its texts by heart, and then counts 0 for any other."""
    described = sum(bool(clip.descriptions) for clip in clips)
    if 0 < described < fewest_described:
        logger.info(
            "%d described clips are too few to learn texts from (sampling.fewest_described is %d). "
            "SigLIP will name this counter's bouts.",
            *(described, fewest_described),
        )
        return []
    return sorted({text for clip in clips for text in clip.descriptions})


def _steps(recipe: CounterRecipe, most: int, clips: int) -> int:
    if clips and not recipe.most_epochs:
        return most
    return min(most, math.ceil(recipe.most_epochs * clips / recipe.schedule.batch_size))


def _check_rate(clips: Sequence[Clip], fps: float, fewest_rows: float) -> None:
    cycles = [cycles_of(rating, clip.duration) for clip in clips for rating in clip.ratings]
    if quick := sum(np.diff(each).mean() * fps < fewest_rows for each in cycles if len(each)):
        logger.warning(
            "%d of %d labels repeat too fast for %g rows a second. `ovpipe features` with "
            "--encoder resnet-flow would catch them.",
            *(quick, len(cycles), fps),
        )
