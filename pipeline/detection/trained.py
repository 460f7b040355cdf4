"""Detection with a CSP checkpoint."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import torch

from ovpipe.models.csp.network import Csp
from ovpipe.models.csp.queries import Queries
from ovpipe.models.devices import choose_device
from ovpipe.pipeline.datasets import comparable
from ovpipe.pipeline.detection.calibration import Calibration
from ovpipe.pipeline.detection.class_blind import Namer, name_proposals, with_video_prior
from ovpipe.pipeline.detection.probes import Probes
from ovpipe.pipeline.detection.proposals import Candidates, best_of_each, soft_nms
from ovpipe.pipeline.detection.recipe import CspRecipe, architecture_for
from ovpipe.pipeline.detection.scenery import Scenery, scene_likeness
from ovpipe.pipeline.detection.steps import Pacing, Timeline, whole_steps
from ovpipe.pipeline.detection.windows import Scan, scan
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.text.vocabulary import Vocabulary
from ovpipe.pipeline.training.checkpoints import Checkpoint, Header
from ovpipe.pipeline.training.recipes import build_recipe
from ovpipe.pipeline.vectors import softmax

CANDIDATE_SHARE = 0.1
"""Of a query's proposals, this share goes into Soft-NMS."""
CELLS_A_CHUNK = 2**19

Route = Literal["query", "class-blind", "untrained"]


class TrainedDetector:
    def __init__(self, header: Header, tensors: Mapping[str, torch.Tensor], device: torch.device) -> None:
        self.header, data = header, header.data
        self.recipe = build_recipe(CspRecipe, header.recipe)
        self.classes: tuple[str, ...] = tuple(data["seen"])
        self.made_by = FeatureSet.from_json(header.feature_set)
        self.companion = FeatureSet.from_json(data["companion"]) if data.get("companion") else None
        self.scenery = Scenery(*np.array(data["scenery"])) if data.get("scenery") else None
        self.calibration = Calibration(**header.validation.get("calibration", {}))
        self._numbers = {comparable(label): number for number, label in enumerate(self.classes)}
        self._pacing = Pacing(**data["pacing"])
        self._namer = Namer.of(self.recipe.classifier, data)
        weights = {name: tensor.cpu() for name, tensor in tensors.items()}
        self._probes = Probes.take_from(weights) if self.recipe.model.takes_queries else None
        self._model = Csp(
            architecture_for(self.recipe, data.get("new_names")), weights["concepts"], len(self.classes)
        )
        self._model.load_state_dict(weights)
        self._model.to(device).eval()

    @classmethod
    def load(cls, saved: Checkpoint, device: str | None) -> "TrainedDetector":
        return cls(saved.header, saved.read_tensors(), choose_device(device))

    def route(self, label: str) -> Route:
        """Which part answers a query. For new names, training decided that."""
        known = self._probes is not None and comparable(label) in self._numbers
        return "query" if known else self.header.data.get("new_names", "class-blind")

    def calibration_of(self, route: Route) -> Calibration:
        """Validation asks for the trained classes, so it calibrates only the part that answers those."""
        return self.calibration if route == self.route(self.classes[0]) else Calibration()

    def __call__(self, timeline: Timeline, vocabulary: Vocabulary, route: Route) -> Candidates:
        """Candidates in seconds."""
        timeline = self._pacing.apply(timeline)
        if self._probes and route == "query":
            found = self._find_each(timeline, vocabulary, self._probes)
        else:
            scanned = self._scan(timeline)
            found = name_proposals(scanned, timeline.steps, vocabulary, self._namer, self.recipe.decoding)
        return Candidates(
            found.queries, timeline.seconds(found.bounds), self.calibration_of(route)(found.scores)
        )

    def _find_each(self, timeline: Timeline, vocabulary: Vocabulary, probes: Probes) -> Candidates:
        classes = np.array([self._numbers.get(comparable(label), -1) for label in vocabulary.labels])
        found, masks = self._propose(timeline, probes.ask(vocabulary.texts, classes))
        if self.scenery:  # Such a checkpoint answers only for its own classes.
            likeness = scene_likeness(timeline.steps, probes.looks[classes], vocabulary)
            familiarity = self.scenery.familiarity(likeness, classes)
            both = _weigh(found, familiarity), self.scenery.propose(timeline, familiarity, classes)
            return soft_nms(Candidates.join(both), self.recipe.decoding.nms_sigma)
        if (new := classes[found.queries] < 0).any():
            # New names compete, as far as the training videos kept to one class each.
            namer = self._namer
            logits = namer.logits(timeline.steps, vocabulary.texts)
            shares = with_video_prior(softmax(logits), logits, masks.max(axis=1), namer.settings.video_prior)
            found = _weigh(found, shares, namer.purity * new)
        return found

    def _propose(self, timeline: Timeline, queries: Queries) -> tuple[Candidates, np.ndarray]:
        """Each query's segments, and the (steps, queries) chances that it is present.

        A proposal says only where its query would be, so its score is multiplied by those chances.
        """
        decoding, device = self.recipe.decoding, self._model.concepts.device
        width, parts, masks = max(1, CELLS_A_CHUNK // len(timeline)), [], []
        for first in range(0, len(queries.classes), width):
            some = Queries(*(part[first : first + width].to(device) for part in queries))
            mask, bounds, scores = self._scan(timeline, some)
            best = best_of_each(bounds, scores, max(20, int(CANDIDATE_SHARE * scores.shape[1])))
            best = _weigh(best, mask.T)._replace(queries=best.queries + first)
            parts.append(soft_nms(best, decoding.nms_sigma, decoding.voting_tiou))
            masks.append(mask)
        return Candidates.join(parts), np.vstack(masks).T

    def _scan(self, timeline: Timeline, queries: Queries | None = None) -> Scan:
        speeds = self.recipe.windows.speeds if self._pacing.stride else (1.0,)
        return scan(self._model, timeline.steps, self._pacing.length, speeds, queries)

    @torch.inference_mode()
    def project(self, timeline: Timeline, bounds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The steps of each segment, in seconds, before and after projection. At most a window of them."""
        timeline, length = self._pacing.apply(timeline), self._pacing.length
        video = torch.from_numpy(timeline.steps).to(self._model.concepts.device)
        for first, stop in whole_steps(timeline.positions(bounds), len(timeline)).tolist():
            start = max(0, min((first + stop - length) // 2, len(timeline) - length))
            frames = video[None, start : start + length]
            valid = torch.ones_like(frames[..., 0], dtype=torch.bool)
            encoded = self._model.encoder(frames, valid, video.mean(dim=0)[None])
            inside = slice(max(0, first - start), stop - start)
            projected = self._model.concept_features(encoded, valid)
            yield frames[0, inside].cpu().numpy(), projected[0, inside].cpu().numpy()


def _weigh(found: Candidates, curves: np.ndarray, power: np.ndarray | float = 1.0) -> Candidates:
    """Each score times the mean, over its segment, of its own query's column of (steps, queries)."""
    spans = whole_steps(found.bounds, len(curves))
    means = Timeline.of_steps(curves).means(spans, found.queries)[:, 0].clip(min=1e-12)
    return found._replace(scores=found.scores * means**power)
