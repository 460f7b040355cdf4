"""Detection as in the paper: the network proposes segments of any action, and CLIP names them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovpipe.models.csp.settings import Classifier
from ovpipe.pipeline.detection.proposals import Candidates, best_of_each, runs_above, soft_nms
from ovpipe.pipeline.detection.recipe import Decoding
from ovpipe.pipeline.detection.resemblance import measure_recurrence
from ovpipe.pipeline.detection.steps import Timeline, whole_steps
from ovpipe.pipeline.detection.windows import Scan
from ovpipe.pipeline.text.vocabulary import PRESENCE_POWER, Vocabulary
from ovpipe.pipeline.vectors import softmax, unit

FLANK_SHARE = 0.5
CANDIDATE_SHARE = 0.6
MOST_PRIOR = 0.8
"""A segment keeps some say in its own label, since even the purest videos may turn to another action."""
TINY = 1e-6


@dataclass(frozen=True)
class Namer:
    """What training knows of how to name a segment."""

    settings: Classifier
    mean_frame: np.ndarray
    mean_name: np.ndarray
    purity: float
    """How far the training videos kept to one class, and so how much a video's other segments say."""

    @classmethod
    def of(cls, settings: Classifier, data: Mapping[str, Any]) -> "Namer":
        """From a checkpoint's header."""
        frame = data["mean_frame"] if settings.centre else 0
        name = data["mean_name"] if settings.centre_names else 0
        return cls(settings, np.array(frame, np.float32), np.array(name, np.float32), data["class_purity"])

    def logits(self, steps: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """(steps, texts)"""
        centred = (steps - self.mean_frame)[:, : texts.shape[1]]
        return self.settings.scale * centred @ unit(texts - self.mean_name).T


def name_proposals(
    scanned: Scan, steps: np.ndarray, vocabulary: Vocabulary, namer: Namer, decoding: Decoding
) -> Candidates:
    """Each segment's score is shared among the labels. Their rivals, if they have any, can reject it."""
    _, bounds, quality = propose(scanned, decoding)
    if not len(bounds):
        return Candidates.join([])
    mask, spans = scanned.masks[0], whole_steps(bounds, len(steps))
    weights = mask[:, None] + TINY if namer.settings.pooling == "mask" else np.ones((len(steps), 1))

    def pool(curves: np.ndarray) -> np.ndarray:  # Eq. 16
        weighted, total = (Timeline.of_steps(each).means(spans) for each in (curves * weights, weights))
        return (weighted / total).clip(min=0)

    logits = namer.logits(steps, vocabulary.texts)  # Eq. 15
    share = namer.settings.video_prior * namer.purity
    chances = with_video_prior(pool(softmax(logits)), Timeline.of_steps(logits).means(spans), quality, share)
    support = decoding.contrast * _contrast(mask, spans)
    if decoding.recurrence:
        support += decoding.recurrence * namer.purity * (measure_recurrence(steps, bounds, quality) - 0.5)
    scores = np.sqrt((quality * np.exp(support)).clip(max=1)[:, None] * chances)
    if not vocabulary.closed:
        presence = vocabulary.log_presence(unit(steps[:, : vocabulary.texts.shape[1]]))
        scores *= pool(np.exp(presence)) ** PRESENCE_POWER
    labels = np.argsort(-scores, axis=1, kind="stable")[:, : decoding.labels_per_segment]
    segments = np.arange(len(labels)).repeat(labels.shape[1])
    return Candidates(labels.ravel(), bounds[segments], scores[segments, labels.ravel()])


def with_video_prior(chances: np.ndarray, logits: np.ndarray, trust: np.ndarray, share: float) -> np.ndarray:
    """Each row of class chances, drawn towards the verdict of the rows that are most trusted."""
    share, verdict = min(share, MOST_PRIOR), softmax(np.average(logits, axis=0, weights=trust**2 + TINY**2))
    return (1 - share) * chances + share * verdict


def propose(scanned: Scan, decoding: Decoding) -> Candidates:
    """Segments of any action, in steps. Their number grows with the video, so that a long one loses none."""
    mask = scanned.masks[0]
    if scanned.scores.size:
        found = best_of_each(
            scanned.bounds, scanned.scores, max(20, int(CANDIDATE_SHARE * scanned.scores.size))
        )
    else:
        # By its mean mask alone, a fragment would outrank the whole action and then suppress it.
        runs = runs_above(mask, decoding.thresholds)
        found = Candidates(np.zeros(len(runs), int), runs.astype(float), _contrast(mask, runs).clip(min=TINY))
    kept = soft_nms(found, decoding.nms_sigma, decoding.voting_tiou)
    return kept.take(np.arange(len(kept.scores))[: max(150, len(mask) // 2)])


def _contrast(mask: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """How far each span's actionness stands above its higher flank's. Outside the video there is none."""
    curve = Timeline.of_steps(mask[:, None])
    return (curve.means(spans) - np.nan_to_num(curve.flank_means(spans, FLANK_SHARE)).max(axis=0))[:, 0]
