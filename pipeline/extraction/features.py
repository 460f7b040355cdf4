"""`ovpipe features`: bring a store up to date with some datasets."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ovpipe.models.encoders import EncoderSpec, find_encoder
from ovpipe.pipeline.datasets import Video, load_datasets
from ovpipe.pipeline.decoding.pool import Broken
from ovpipe.pipeline.extraction.engine import Engine
from ovpipe.pipeline.extraction.jobs import DecoderChoice, Failure, Machine
from ovpipe.pipeline.extraction.meter import Meter
from ovpipe.pipeline.extraction.planning import Plan, make_plan, time_cycles
from ovpipe.pipeline.storage import DEFAULT_STORE, FeatureSet
from ovpipe.pipeline.storage.shards import Rows
from ovpipe.pipeline.storage.space import require_space
from ovpipe.pipeline.storage.writing import Writer

NAMED_MISSING = 5

logger = logging.getLogger(__name__)


@dataclass
class Extraction:
    extracted: int = 0
    already_stored: int = 0
    missing: list[Video] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    meters: list[Meter] = field(default_factory=list)
    """One for each feature set that had work to do."""


def extract_features(
    sources: Sequence[str | Path] | str | Path,
    *,
    videos: Path | str | None = None,
    annotations: Path | str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    grid: int | None = None,
    store: Path | str = DEFAULT_STORE,
    device: str | None = None,
    decoder: DecoderChoice = "auto",
    workers: int | None = None,
    timeout: float = Machine.timeout,
    compile: bool | None = None,
) -> Extraction:
    """Store the features of datasets, folders, files or CSVs, doing only what the store lacks."""
    machine = Machine(device=device, decoder=decoder, workers=workers, timeout=timeout, compile=compile)
    datasets = load_datasets(
        [sources] if isinstance(sources, str | Path) else sources,
        videos=Path(videos).expanduser() if videos else None,
        annotations=Path(annotations).expanduser() if annotations else None,
    )
    outcome = Extraction()
    specs: dict[FeatureSet, EncoderSpec] = {}
    plans: dict[FeatureSet, list[Plan]] = defaultdict(list)
    for dataset in datasets:
        spec = find_encoder(encoder or dataset.encoder, grid=grid)
        # A dataset's rate goes with its own encoder: 15 rows a second would be ruinous for ViViT.
        usual_fps = dataset.fps if encoder in (None, dataset.encoder) else None
        feature_set = FeatureSet.of(spec, usual_fps if fps is None else fps)
        timed = time_cycles(dataset, machine.decoders(spec, feature_set.fps))
        plan = make_plan(Path(store).expanduser(), timed, feature_set)
        _announce(plan)
        outcome.already_stored += plan.stored
        outcome.missing += plan.missing
        if plan.work:
            specs[feature_set] = spec
            plans[feature_set].append(plan)
    for feature_set, spec in specs.items():
        _extract(plans[feature_set], spec, machine, outcome)
    return outcome


def _announce(plan: Plan) -> None:
    logger.info("%s: %s to do, %s stored.", plan.shelf, f"{len(plan.work):,}", f"{plan.stored:,}")
    if plan.missing:
        names = ", ".join(video.id for video in plan.missing[:NAMED_MISSING])
        more = " and more; `ovpipe status --missing` lists them" if len(plan.missing) > NAMED_MISSING else ""
        logger.warning("%s not on disk: %s%s.", f"{len(plan.missing):,}", names, more)


def _extract(plans: list[Plan], spec: EncoderSpec, machine: Machine, outcome: Extraction) -> None:
    shelf = plans[0].shelf
    jobs = [job for plan in plans for job in plan.work.values()]
    with ExitStack() as stack:
        engine = stack.enter_context(Engine(jobs, spec, shelf.feature_set.fps, machine))
        require_space(shelf, rows=engine.expected_rows, videos=len(jobs))
        writers = [stack.enter_context(Writer(plan.shelf)) for plan in plans]
        places = [
            (writer, origin) for writer, plan in zip(writers, plans, strict=True) for origin in plan.work
        ]
        for result in engine.run():
            if result is None:
                for writer in writers:
                    writer.commit_if_due()
                continue
            writer, origin = places[result.key]
            if isinstance(result, Broken):
                logger.warning("%s failed. %s", origin.path, result.cause)
                writer.fail(origin, result.cause)
                outcome.failures.append(Failure(jobs[result.key].video, result.cause))
            else:
                if len(result.times) or result.last:
                    writer.add(Rows(origin, result.first_row, result.last, result.features, result.times))
                outcome.extracted += result.finished
    outcome.meters.append(engine.meter)
    if engine.meter.frames:
        logger.info("%s", engine.meter.verdict())
