"""Detection with a CSP checkpoint: the network proposes segments, and CLIP names them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

from ovpipe.models.csp.network import Csp
from ovpipe.pipeline.detection.proposals import (
    best_few,
    overlaps_among,
    runs_above,
    segment_limit,
    soft_nms,
    vote_on_bounds,
)
from ovpipe.pipeline.detection.timeline import Timeline, span_means, whole_steps
from ovpipe.pipeline.detection.vocabulary import PRESENCE_POWER, Vocabulary
from ovpipe.pipeline.scoring.segments import Detection
from ovpipe.pipeline.training.checkpoints import Checkpoint
from ovpipe.pipeline.training.csp_recipe import CspRecipe
from ovpipe.pipeline.training.recipes import build_recipe

WINDOWS_A_BATCH = 32
CANDIDATES_A_SEGMENT = 4
TINY = 1e-6


@dataclass(frozen=True)
class Pacing:
    """How a video's rows become the model's steps."""

    length: int
    """Steps in a window."""
    stride: int
    """Rows in a step. Zero rescales the whole video to one window."""

    def apply(self, timeline: Timeline) -> Timeline:
        return timeline.averaged(self.stride) if self.stride else timeline.interpolated(self.length)


class TrainedDetector:
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        data, tensors = checkpoint.header.data, checkpoint.read_tensors()
        self.recipe = build_recipe(CspRecipe, checkpoint.header.recipe)
        self._pacing = Pacing(**data["pacing"])
        # A video's other segments say little about this one's label where videos mix their classes.
        self._video_prior = self.recipe.classifier.video_prior * data["class_purity"]
        self._model = Csp(self.recipe.model, tensors["concepts"])
        self._model.load_state_dict(tensors)
        self._model.to(device).eval()
        self._device = device

    def __call__(self, timeline: Timeline, vocabulary: Vocabulary) -> list[Detection]:
        """Closed vocabularies share each segment's score among their labels. Open ones can reject it."""
        timeline = self._pacing.apply(timeline)
        bounds, quality, mask = self.propose(timeline)
        if not len(bounds):
            return []
        spans = whole_steps(bounds, len(timeline))
        weights = mask + TINY if self.recipe.classifier.pooling == "mask" else None
        if vocabulary.closed:
            chances = softmax(
                self.recipe.classifier.scale * timeline.steps @ vocabulary.texts.T, axis=1
            )  # Eq. 15
            own = span_means(chances, spans, weights)  # Eq. 16
            whole_video = np.average(own, axis=0, weights=quality**2 + TINY**2)
            scores = quality[:, None] * (own + self._video_prior * (whole_video - own))
        else:
            presence = span_means(vocabulary.log_presence(timeline.steps), spans, weights)
            scores = np.sqrt(quality)[:, None] * np.exp(PRESENCE_POWER * presence)
        labels = np.argsort(-scores, axis=1, kind="stable")[:, : self.recipe.decoding.labels_per_segment]
        return [
            Detection(vocabulary.labels[label], start, end, scores.item(segment, label))
            for segment, (start, end) in enumerate(timeline.seconds(bounds).tolist())
            for label in labels[segment].tolist()
        ]

    def propose(self, timeline: Timeline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Segments of any action in steps, their scores, and the actionness of every step."""
        decoding, limit = self.recipe.decoding, segment_limit(len(timeline))
        speeds = self.recipe.windows.speeds if self._pacing.stride else (1.0,)
        masks, regressed = zip(*(self._play(timeline, speed) for speed in speeds), strict=True)
        mask = np.mean(masks, axis=0)
        if self.recipe.model.localiser == "mask":
            runs = runs_above(mask, decoding.thresholds)
            bounds, scores = runs.astype(float), span_means(mask[:, None], runs)[:, 0]
        else:
            rows = np.concatenate(regressed)
            rows = rows[best_few(rows[:, 2], CANDIDATES_A_SEGMENT * limit * len(speeds))]
            bounds, scores = rows[:, :2].clip(0, len(timeline)), rows[:, 2]
        overlaps = overlaps_among(bounds)
        kept, quality = soft_nms(overlaps, scores, decoding.nms_sigma, limit)
        return vote_on_bounds(bounds, scores + TINY, overlaps, decoding.voting_tiou)[kept], quality, mask

    @torch.inference_mode()
    def _play(self, timeline: Timeline, speed: float) -> tuple[np.ndarray, np.ndarray]:
        """The actionness, and rows of (start, end, score). Windows overlap, and each owns its middle half."""
        length = self._pacing.length
        played = max(1, round(len(timeline) / speed))
        speed = len(timeline) / played
        starts = np.arange(0, max(1, played - length // 2), length // 2)
        owned = np.r_[0, starts[1:] + length // 4, played]
        mean = torch.from_numpy(timeline.steps.mean(axis=0)).to(self._device)
        masks, rows = [], [np.empty((0, 3))]
        for first in range(0, len(starts), WINDOWS_A_BATCH):
            chosen = slice(first, first + WINDOWS_A_BATCH)
            start, low, high = starts[chosen, None], owned[:-1][chosen, None], owned[1:][chosen, None]
            steps = start + np.arange(length)
            frames = timeline.steps[((steps + 0.5) * speed).astype(int).clip(max=len(timeline) - 1)]
            inputs = (torch.from_numpy(part).to(self._device) for part in (frames, steps < played))
            output = self._model(*inputs, mean.expand(len(frames), -1))
            masks.append(output.mask_logits.sigmoid().cpu().numpy()[(low <= steps) & (steps < high)])
            if output.proposals is not None:
                logits, bounds, centres, _ = (part.cpu() for part in output.proposals)
                found = np.dstack([(bounds.numpy() + start[..., None]) * speed, logits.sigmoid().numpy()])
                middle = start + centres.numpy()
                rows.append(found[(low <= middle) & (middle < high)])
        mask = np.interp(
            np.arange(len(timeline)) + 0.5, (np.arange(played) + 0.5) * speed, np.concatenate(masks)
        )
        return mask, np.concatenate(rows)
