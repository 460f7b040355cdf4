"""Counting with a trained OVRCounter, in videos of any length."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ovpipe.errors import InputError
from ovpipe.models.counter.language import Bert
from ovpipe.models.counter.network import OVRCounter
from ovpipe.models.devices import choose_device
from ovpipe.models.encoders.families.flow import looks_and_maps
from ovpipe.pipeline.counting.changes import part_at_changes
from ovpipe.pipeline.counting.clips import Clip, as_tokens, padded
from ovpipe.pipeline.counting.density import counted_cycles, density_of, read_density
from ovpipe.pipeline.counting.recipe import CounterRecipe
from ovpipe.pipeline.counting.records import Bout, Count
from ovpipe.pipeline.counting.rhythm import count_in_shots
from ovpipe.pipeline.counting.shots import find_shots
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.training.checkpoints import Checkpoint, find_checkpoint
from ovpipe.pipeline.training.recipes import build_recipe

WINDOWS_AT_ONCE = 8
CYCLES_A_WINDOW = 3  # A window that holds fewer is too short for the rhythm.


def open_counter(checkpoint: str | Path | None, device: str | None) -> "TrainedCounter":
    return TrainedCounter(find_checkpoint("counter", checkpoint), choose_device(device))


def encoder_options(made_by: FeatureSet) -> dict[str, Any]:
    """The keywords that make the same features from other videos."""
    if made_by.family == "imported":
        raise InputError(f"ovpipe cannot make imported features ({made_by.encoder}) from a video.")
    return {"encoder": made_by.encoder, "fps": made_by.fps, "grid": made_by.grid}


class TrainedCounter:
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint, self.device = checkpoint, device
        self.recipe = build_recipe(CounterRecipe, checkpoint.header.recipe)
        self.feature_set = FeatureSet.from_json(checkpoint.header.feature_set)
        self.knows_text = checkpoint.header.data["descriptions"] > 0
        self.model = OVRCounter(self.recipe.model, self.recipe.window(self.feature_set))
        self.model.load_state_dict(checkpoint.read_tensors())
        self.model.to(device).eval()

    @cached_property
    def _bert(self) -> Bert:
        return Bert(self.recipe.text_model, self.device)

    def trained_on(self, clips: Sequence[Clip], dataset: str) -> int:
        """How many of the clips, by content. Older checkpoints name only their dataset."""
        data = self.checkpoint.header.data
        if "videos" not in data:
            return sum(dataset == data["dataset"] and clip.video.split == "train" for clip in clips)
        versions = set(data["videos"])
        return sum(clip.version in versions for clip in clips)

    def count_texts(self, features: np.ndarray, texts: Sequence[str]) -> Count:
        """The bouts of every text, each with its label. With no texts, whatever repeats."""
        if not texts:
            return self.count(features)[0]
        counts = dict(zip(texts, self.count(features, list(self._bert(texts))), strict=True))
        bouts = [replace(bout, label=text) for text, count in counts.items() for bout in count.bouts]
        density = counts[texts[0]].density if len(texts) == 1 else None
        return Count(tuple(sorted(bouts, key=lambda bout: bout.start)), density)

    def count(self, features: np.ndarray, texts: Sequence[np.ndarray | None] = (None,)) -> list[Count]:
        """A count for each embedded text, where None asks for whatever repeats.

        Every row is used unless the video outlasts a window and its rhythm is too slow for one.
        """
        tokens, window, fps = as_tokens(features), self.model.window, self.feature_set.fps
        window_seconds = window.rows / fps
        strides = sorted(set(self.recipe.sampling.strides))
        looks, maps = looks_and_maps(features)
        shots = find_shots(looks, maps)
        rhythm = count_in_shots(looks, maps, shots, fps)
        cycles = counted_cycles(rhythm) * fps
        counts = self._count_at(tokens, cycles, texts, 1)
        for finer, stride in pairwise(strides):
            if len(tokens) > finer * window.rows:
                for index, count in enumerate(self._count_at(tokens, cycles, texts, stride)):
                    if count.count > 1 and _period(count) > finer * window_seconds / CYCLES_A_WINDOW:
                        counts[index] = count
        cuts = [shot.start / fps for shot in shots]

        def finish(count: Count) -> Count:
            """A density runs on from one exercise into the next, which may have another name."""
            uncut = (
                part for bout in count.bouts for part in bout.parted(np.searchsorted(bout.repetitions, cuts))
            )
            parts = (part for bout in uncut for part in part_at_changes(bout, looks, fps))
            return replace(count, bouts=tuple(_judge(part, rhythm) for part in parts))

        return list(map(finish, counts))

    @torch.no_grad()
    def densities(
        self, tokens: np.ndarray, cycles: np.ndarray, texts: Sequence[np.ndarray | None]
    ) -> np.ndarray:
        """(texts, frames). Where windows overlap they are averaged, so that nothing is counted twice.

        `cycles` are the untrained counter's, in rows.
        """
        model, window = self.model, self.model.window
        hop = max(1, window.rows // 2 // window.segment_rows) * min(window.segment_rows, window.rows // 2)
        starts = range(0, max(0, len(tokens) - window.rows) + hop, hop)
        trust = np.bartlett(window.frames + 2)[1:-1]  # A window knows least about its ends.
        totals = np.zeros((len(texts), starts[-1] * window.frames_per_row + window.frames))
        weights = np.zeros(totals.shape[1])
        asked = [
            None if text is None else model.read(torch.tensor(text, device=self.device)) for text in texts
        ]
        for first in range(0, len(starts), WINDOWS_AT_ONCE):
            group = starts[first : first + WINDOWS_AT_ONCE]
            parts = padded([tokens[start : start + window.rows] for start in group], window.rows)
            batch, mask = (torch.from_numpy(part).to(self.device) for part in parts)
            edges = np.arange(window.frames + 1) / window.frames_per_row
            rhythm = np.array([density_of(cycles, start + edges, len(tokens)) for start in group], np.float32)
            video = model.watch(batch, mask, torch.tensor(rhythm, device=self.device))
            answers = [
                model.count(video, video.cls if text is None else text.expand_as(video.cls)) for text in asked
            ]
            for start, answer in zip(group, torch.stack(answers, dim=1).cpu().numpy(), strict=True):
                place = slice(start * window.frames_per_row, start * window.frames_per_row + window.frames)
                totals[:, place] += trust * answer
                weights[place] += trust
        return (totals / weights)[:, : len(tokens) * window.frames_per_row]

    def _count_at(
        self, tokens: np.ndarray, cycles: np.ndarray, texts: Sequence[np.ndarray | None], stride: int
    ) -> list[Count]:
        window = self.model.window
        fps = self.feature_set.fps * window.frames_per_row / stride
        return [
            read_density(density, fps, window.frames / fps)
            for density in self.densities(tokens[::stride], cycles / stride, texts)
        ]


def _period(count: Count) -> float:
    return float(np.median(np.diff(count.repetitions)))


def _judge(bout: Bout, rhythm: Count) -> Bout:
    """The network gives no confidence, so a bout has the untrained counter's, as far as the two agree."""
    others = [other for other in rhythm.bouts for time in other.repetitions if bout.start <= time <= bout.end]
    if not others:
        return replace(bout, confidence=0.0)
    agreement = min(bout.count, len(others)) / max(bout.count, len(others))
    confidence = agreement * float(np.mean([other.confidence for other in others]))
    return replace(bout, confidence=confidence, alternative=len(others) if 0.4 < agreement < 0.6 else None)
