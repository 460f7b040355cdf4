"""`ovpipe eval csp`: run a detector over a stored split as `detect` would, and score it."""

import json
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ovpipe.arguments import as_list
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import comparable
from ovpipe.pipeline.detection.evaluation import choose_videos, describe_trial, try_out
from ovpipe.pipeline.detection.explanations import sample_steps
from ovpipe.pipeline.detection.finder import Finder, load_detector
from ovpipe.pipeline.detection.footage import StoredFootage, has_text_tower, open_like
from ovpipe.pipeline.reports.destination import check_destination, check_predictions
from ovpipe.pipeline.reports.findings import safe_name
from ovpipe.pipeline.scoring.class_splits import classes_of, holds_any
from ovpipe.pipeline.scoring.segments import predictions_to_json
from ovpipe.pipeline.scoring.tables import Evaluation
from ovpipe.pipeline.storage import DEFAULT_STORE
from ovpipe.pipeline.storage.files import write_atomically
from ovpipe.pipeline.storage.tasks import open_for_detection
from ovpipe.pipeline.training.checkpoints import find_checkpoint

if TYPE_CHECKING:
    from ovpipe.pipeline.detection.trained import TrainedDetector

logger = logging.getLogger(__name__)


def evaluate_csp(
    *,
    store: str | Path = DEFAULT_STORE,
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    checkpoint: str | Path | None = None,
    untrained: bool = False,
    split: str = "test",
    exclude: Collection[str] = (),
    present: bool = False,
    closed: bool = False,
    predictions: str | Path | None = None,
    report: str | Path | None = None,
    device: str | None = None,
) -> Evaluation:
    """Score the classes that the checkpoint never saw or, if it saw them all, every class.

    A video without features counts as missed, unless `present` leaves it out.
    """
    if untrained and checkpoint is not None:
        raise InputError("Give --checkpoint or --untrained, not both.")
    predictions = check_predictions(predictions) if predictions else None
    if report is not None:
        report = check_destination(report, in_use=[predictions])
    saved = None if untrained else find_checkpoint("csp", checkpoint)
    detector = load_detector(saved, device) if saved else None
    stored = _open_for(detector, store, dataset, encoder, fps)
    labelled, made_by = stored.store.dataset, stored.store.feature_set
    if saved:
        saved.require_features(made_by.name)
    classes = _classes_to_score(classes_of(labelled), detector)
    if closed and not (detector and "class-blind" in map(detector.route, classes)):
        logger.warning("--closed changes nothing here, as no class-blind network is scored.")
    chosen = choose_videos(labelled, split, as_list(exclude))
    videos = [video for video in chosen if video.id in stored or not present]
    if saved and (leaked := {video.id for video in videos} & set(saved.header.data["videos"])):
        logger.warning(
            "The checkpoint was trained on %d of these videos, so the score is inflated.", len(leaked)
        )

    finder = Finder(made_by, detector, device=device)
    description = (
        describe_trial(detector, labelled.name, classes, closed) if detector else "no training, all classes"
    )
    trial = try_out(finder, stored, videos, classes, description=description, closed=closed)
    scores = replace(trial.scores, videos_left_out=len(chosen) - len(videos))
    if saved:
        if finder.embed is not None:
            holding = [video for video in videos if holds_any(video, classes)]
            plain = try_out(Finder(made_by, device=device), stored, holding, classes)
            scores = replace(scores, untrained=plain.scores.holding_videos)
        # Scores of only some videos, or by another rule, do not replace the usual ones.
        kind = "-part" * bool(exclude or scores.videos_left_out) + "-closed" * closed
        _save(
            scores, saved.path.with_name(f"scores-{safe_name(labelled.name)}-{safe_name(split)}{kind}.json")
        )
    if predictions:
        write_atomically(predictions, json.dumps(predictions_to_json(trial.results)).encode())
    if report is not None:
        from ovpipe.pipeline.reports.csp_scores import write_detection_scores

        steps = list(sample_steps(stored, trial.truth, detector.project if detector else None))
        write_detection_scores(report, scores, trial.found, trial.truth, videos=videos, steps=steps)
    return scores


def _classes_to_score(every: Sequence[str], detector: "TrainedDetector | None") -> Sequence[str]:
    if detector is None:
        return every
    seen = set(map(comparable, detector.classes))
    unseen = [label for label in every if comparable(label) not in seen]
    if not unseen or has_text_tower(detector.made_by):
        return unseen or every
    logger.warning(
        "This checkpoint finds only its own classes, so these are not scored: %s.", ", ".join(unseen)
    )
    return [label for label in every if label not in unseen]


def _save(scores: Evaluation, path: Path) -> None:
    """A checkpoint may lie in a folder that cannot be written, and can still be scored."""
    try:
        write_atomically(path, json.dumps(scores.to_json(), indent=1).encode())
        logger.info("The scores are in %s", path)
    except OSError as error:
        logger.warning("Cannot save the scores in %s: %s.", path.parent, error.strerror)


def _open_for(
    detector: "TrainedDetector | None",
    store: str | Path,
    dataset: str | None,
    encoder: str | None,
    fps: float | None,
) -> StoredFootage:
    """Where the store holds several choices, the checkpoint's own dataset and features are meant."""
    if detector and encoder is None and fps is None:
        with suppress(InputError):
            return open_like(
                detector.made_by, detector.companion, store, dataset or detector.header.data["dataset"]
            )
    main = open_for_detection(store, dataset, encoder, fps)
    if detector and detector.companion:
        return open_like(main.feature_set, detector.companion, store, main.dataset.name)
    return StoredFootage(main)
