"""`ovpipe features`: bring a store up to date with some datasets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Literal

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError
from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline.datasets import Dataset, Video, load_datasets
from ovpipe.pipeline.datasets.records import TimeUnit
from ovpipe.pipeline.extraction.checking import check_labels
from ovpipe.pipeline.extraction.engine import Engine
from ovpipe.pipeline.extraction.jobs import DecoderChoice, Failure, Machine, Target
from ovpipe.pipeline.extraction.meter import Meter
from ovpipe.pipeline.extraction.planning import Plan, Work, make_plan, take_from_cache
from ovpipe.pipeline.extraction.storing import Tally, jobs_of, store_rows
from ovpipe.pipeline.storage import DEFAULT_STORE, FeatureSet
from ovpipe.pipeline.storage.files import locate
from ovpipe.pipeline.storage.preparing import list_datasets
from ovpipe.pipeline.storage.rows import Stretches
from ovpipe.pipeline.storage.space import require_space

NAMED_MISSING = 5
CLUSTER_FRAMES = 200_000  # One GPU finishes fewer before the others would have started.

logger = logging.getLogger(__name__)


@dataclass
class Extraction:
    """A video counts once, however many encoders it goes through."""

    extracted: int = 0
    already_stored: int = 0
    missing: list[Video] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    damaged: dict[Video, Stretches] = field(default_factory=dict)
    """Of the extracted videos, those with seconds that could not be decoded."""
    meter: Meter = field(default_factory=Meter)
    exports: list[str] = field(default_factory=list)
    """The folders of WebDataset shards."""


def extract_features(
    sources: Sequence[str | Path] | str | Path,
    *,
    videos: Path | str | None = None,
    annotations: Path | str | None = None,
    frame_rate: float | None = None,
    time_unit: TimeUnit | None = None,
    encoder: Sequence[str] | str | None = None,
    fps: Sequence[float] | float | None = None,
    grid: int | None = None,
    store: Path | str = DEFAULT_STORE,
    format: Literal["zarr", "webdataset"] = "zarr",
    device: str | None = None,
    scheduler: str | None = None,
    decoder: DecoderChoice = "auto",
    workers: int | None = None,
    timeout: float = Machine.timeout,
    compile: bool | None = None,
) -> Extraction:
    """Store the features of datasets, folders, files or CSVs, doing only what the store lacks."""
    machine = Machine(
        device=device, scheduler=scheduler, decoder=decoder, workers=workers, timeout=timeout, compile=compile
    )
    root, outcome = locate(store), Extraction()
    datasets = load_datasets(
        as_list(sources),
        videos=user_path(videos) if videos else None,
        annotations=user_path(annotations) if annotations else None,
        frame_rate=frame_rate,
        time_unit=time_unit,
        stored=list_datasets(root),
    )
    targets: dict[FeatureSet, Target] = {}
    planned: list[list[Plan]] = []
    for dataset in datasets:
        chosen = _choose_targets(dataset, encoder, fps, grid)
        plans = [make_plan(root, dataset, feature_set) for feature_set in chosen]
        if decoder == "auto":  # Whoever names a decoder wants that one's rows.
            for plan in plans:
                take_from_cache(plan, chosen[plan.folder.feature_set])
        _take_stock(plans, outcome)
        targets |= chosen
        planned.append(plans)
    work = [Work(plan.folder, *each) for plans in planned for plan in plans for each in plan.work.items()]
    if work:
        try:
            tally = _extract(root, work, targets, machine)
        except KeyboardInterrupt:
            logger.warning("Stopped. What was finished is stored, and the same command goes on from there.")
            raise
        outcome.meter, outcome.failures, outcome.damaged = tally.meter, tally.failures, tally.damaged
        outcome.extracted += tally.meter.videos - len(tally.failures)
        if tally.meter.frames:
            logger.info("%s", tally.meter.verdict())
    for plans in planned:
        check_labels(plans[0])
        if format == "webdataset":
            outcome.exports += [_export(root, plan, machine) for plan in plans]
    return outcome


def _choose_targets(
    dataset: Dataset,
    encoder: Sequence[str] | str | None,
    fps: Sequence[float] | float | None,
    grid: int | None,
) -> dict[FeatureSet, Target]:
    names = as_list(encoder or dataset.encoder)
    rates: list[float | None] = list(fps) if isinstance(fps, Sequence) else [fps]
    if len(rates) not in (1, len(names)):
        raise InputError(
            f"Give one --fps, or one for each --encoder: there are {len(rates)} and {len(names)}."
        )
    specs = [find_encoder(name) for name in names]
    if grid is not None:  # It is for the encoders that keep a grid. If none does, the first refuses it.
        with_grid = [place for place, spec in enumerate(specs) if len(spec.row_shape) > 1]
        for place in with_grid or [0]:
            specs[place] = find_encoder(names[place], grid=grid)
    targets = (
        # A dataset's rate goes with its own encoder: 15 rows a second would be ruinous for ViViT.
        Target(spec, dataset.fps if rate is None and name == dataset.encoder else rate)
        for name, spec, rate in zip(names, specs, cycle(rates))
    )
    return {target.feature_set: target for target in targets}


def _take_stock(plans: Sequence[Plan], outcome: Extraction) -> None:
    """`plans` are one dataset's, one for each encoder."""
    for plan in plans:
        logger.info("%s: %s to do, %s stored.", plan.folder, f"{len(plan.work):,}", f"{plan.stored:,}")
        if plan.cached:
            logger.info("%s more were in your cache, and need no encoding.", f"{len(plan.cached):,}")
    to_do = {origin.id for plan in plans for origin in plan.work}
    cached = {video.id for plan in plans for video in plan.cached} - to_do
    missing = {video.id: video for plan in plans for video in plan.missing}
    videos = plans[0].stored + len(plans[0].work) + len(plans[0].cached) + len(plans[0].missing)
    outcome.already_stored += videos - len(to_do) - len(cached) - len(missing)
    outcome.extracted += len(cached)
    outcome.missing += missing.values()
    if missing:
        names = ", ".join(islice(missing, NAMED_MISSING))
        more = " and more; `ovpipe status --missing` lists them" if len(missing) > NAMED_MISSING else ""
        logger.warning("%s not on disk: %s%s.", f"{len(missing):,}", names, more)


def _extract(root: Path, work: list[Work], targets: dict[FeatureSet, Target], machine: Machine) -> Tally:
    with Engine(machine).start(jobs_of(work, targets)) as run:
        rows = {target.feature_set: count for target, count in run.expected_rows.items()}
        require_space(root, rows, videos=run.meter.videos)
        if not (machine.device or machine.scheduler) and run.meter.expected_frames > CLUSTER_FRAMES:
            from ovpipe.models.devices import list_gpus

            machine = replace(machine, device=",".join(list_gpus()) or None)
        if not machine.scheduler and len(machine.devices) < 2:
            return store_rows(run, work)
    from ovpipe.pipeline.extraction.cluster import run_on_cluster

    specs = {target.feature_set: target.spec for target in run.expected_rows}
    return run_on_cluster(work, specs, machine, run.meter)


def _export(root: Path, plan: Plan, machine: Machine) -> str:
    from ovpipe.pipeline.commands.export import export_features

    dataset, name = plan.folder.dataset, plan.folder.feature_set.name
    # The labels' texts are embedded here, and a cluster's device may not be on this machine.
    device = machine.devices[0] if machine.device and not machine.scheduler else None
    return export_features(
        format="webdataset", store=root, dataset=dataset, feature_set=name, device=device
    ).folder
