"""From a video's footage to scored segments. `detect`, `eval` and training's own check all run this."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.detection.footage import Footage, has_text_tower
from ovpipe.pipeline.detection.selection import select_detections
from ovpipe.pipeline.detection.untrained import DEFAULT_THRESHOLD, detect_untrained
from ovpipe.pipeline.scoring.segments import Detection
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from ovpipe.pipeline.detection.trained import Route, TrainedDetector
    from ovpipe.pipeline.training.checkpoints import Checkpoint

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Search:
    """Some queries, embedded and ready to be looked for in any number of videos."""

    detector: "TrainedDetector | None"
    routes: Mapping["Route", Vocabulary]
    """The queries, by the part that answers them."""

    @property
    def labels(self) -> list[str]:
        return [label for vocabulary in self.routes.values() for label in vocabulary.labels]

    @property
    def needs_movement(self) -> bool:
        return "untrained" in self.routes

    @property
    def has_examples(self) -> bool:
        return any(vocabulary.examples for vocabulary in self.routes.values())

    def __call__(self, footage: Footage, threshold: float | None = 0) -> list[Detection]:
        """The best segment for each occurrence that reaches the threshold, in the order of their starts.

        Zero keeps every candidate. None is the checkpoint's threshold where its calibration applies.
        """
        found = []
        for route, vocabulary in self.routes.items():
            least = DEFAULT_THRESHOLD
            if self.detector is None or route == "untrained":
                candidates = detect_untrained(footage, vocabulary)
            else:
                candidates = self.detector(footage.combined, vocabulary, route)
                least = self.detector.calibration_of(route).threshold
            least = least if threshold is None else threshold
            strong = candidates.take(candidates.scores >= least)
            found += select_detections(strong.detections(vocabulary.labels), least)
        return sorted(found, key=lambda one: (one.start, -one.score))


class Finder:
    """One feature set and perhaps a checkpoint. The text tower and the bank load when a query needs them."""

    def __init__(
        self,
        made_by: FeatureSet,
        detector: "TrainedDetector | None" = None,
        *,
        concepts: Sequence[str] = ("default",),
        cache: bool = True,
        device: str | None = None,
    ) -> None:
        self.made_by, self.detector, self._concepts = made_by, detector, concepts
        self.embed = Embedder(made_by, cache, device) if has_text_tower(made_by) else None

    @property
    def threshold(self) -> float:
        return self.detector.calibration.threshold if self.detector else DEFAULT_THRESHOLD

    def ask(
        self, labels: Sequence[str], examples: Mapping[str, np.ndarray] | None = None, *, closed: bool = False
    ) -> Search:
        """`closed` takes the rivals from class-blind segments, so that each gets one of the labels."""
        detector, routes = self.detector, {}
        groups: dict[Route, list[str]] = {"untrained": []} if examples else {}
        for label in labels:
            groups.setdefault(detector.route(label) if detector else "untrained", []).append(label)
        for route, names in groups.items():
            if detector is None or route == "untrained":
                routes[route] = self._bank.asking(names, self._require_embedder()(names), examples)
                if detector and names:
                    logger.info(
                        "The checkpoint's classes teach nothing of %r: it is found with no training.",
                        names[0],
                    )
                continue
            prompts = detector.recipe.concepts.prompts
            texts = self.embed(names, prompts) if self.embed else np.zeros((len(names), 0), np.float32)
            rivalled = not closed if route == "class-blind" else detector.scenery is not None
            routes[route] = self._bank.asking(names, texts) if rivalled else Vocabulary(tuple(names), texts)
        if tuple(self._concepts) != ("default",) and all(each.closed for each in routes.values()):
            logger.warning(
                "--concepts changes no score, as the checkpoint answers these queries with no rivals."
            )
        return Search(detector, routes)

    @cached_property
    def _bank(self) -> Vocabulary:
        return Vocabulary.with_rivals((), self._require_embedder(), self._concepts)

    def _require_embedder(self) -> Embedder:
        if self.embed is None:
            remedy = "Train on them with `ovpipe train csp`, or use --encoder clip."
            if self.detector:
                remedy = f"This checkpoint finds only its own classes, such as {self.detector.classes[0]!r}."
            raise InputError(
                f"The features {self.made_by.encoder} have no text tower to read a query. {remedy}"
            )
        return self.embed


def load_detector(saved: "Checkpoint", device: str | None) -> "TrainedDetector":
    from ovpipe.pipeline.detection.trained import TrainedDetector  # Only a checkpoint needs torch.

    return TrainedDetector.load(saved, device)
