"""`ovpipe train counter`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.models.devices import choose_device
from ovpipe.pipeline.commands.features import extract_features
from ovpipe.pipeline.counting import rhythm
from ovpipe.pipeline.counting.clips import all_counted_clips
from ovpipe.pipeline.counting.pretraining import stage_repetitions
from ovpipe.pipeline.counting.recipe import CounterRecipe
from ovpipe.pipeline.counting.trained import encoder_options
from ovpipe.pipeline.counting.training import fit_counter, training_clips
from ovpipe.pipeline.datasets import gather_videos
from ovpipe.pipeline.storage import DEFAULT_STORE, open_store
from ovpipe.pipeline.storage.files import locate
from ovpipe.pipeline.storage.tasks import open_for_counting
from ovpipe.pipeline.training.checkpoints import DEFAULT_RUNS, run_folder
from ovpipe.pipeline.training.loop import Run
from ovpipe.pipeline.training.recipes import load_recipe


def train_counter(
    *,
    store: Path | str = DEFAULT_STORE,
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    pretrain: Sequence[str | Path] | str | Path = (),
    recipe: str = "default",
    changes: Sequence[str] = (),
    out: Path | str | None = None,
    device: str | None = None,
    restart: bool = False,
) -> Run:
    """Train OVRCounter on the `train` split. `changes` are settings such as `schedule.steps=100`.

    `pretrain` names videos or folders, which need no labels. With them, there need be no store.
    """
    settings = load_recipe(CounterRecipe, "counter", recipe, changes)
    where = choose_device(device)
    options: dict[str, Any]
    if pretrain and str(store) == str(DEFAULT_STORE) and dataset is None and not locate(store).exists():
        features, labelled, options = None, [], {"encoder": encoder or rhythm.ENCODER, "fps": fps}
    else:
        features = open_for_counting(store, dataset, encoder, fps)
        labelled = training_clips(features, settings)
        options = encoder_options(features.feature_set) if pretrain else {}
    staged = []
    if pretrain:
        parent = DEFAULT_RUNS if out is None else user_path(out).parent
        labels = stage_repetitions(
            gather_videos(pretrain), settings.pretraining.clips, settings.sampling.window_seconds, parent
        )
        own_store = labels.with_name("store")
        if failures := extract_features(labels, store=own_store, device=device, **options).failures:
            raise InputError(f"{failures[0].as_error()} Delete {labels.parent}, and train again.")
        made = open_store(own_store, encoder=options["encoder"], fps=options["fps"])
        features, staged = made if features is None else features, all_counted_clips(made)
    assert features is not None
    details = ["pretrained"] if pretrain else []
    usual = run_folder("counter", features.dataset.name, recipe, changes, *details)
    folder = user_path(out) if out else usual
    return fit_counter(features, labelled, staged, settings, folder=folder, device=where, restart=restart)
