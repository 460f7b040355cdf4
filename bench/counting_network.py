"""Rebuild the rhythm networks' weights from drawn scenes and generated trajectories.

python bench/counting_network.py WORK_FOLDER [--reels 264] [--steps 4800] [--out FILE]

The scenes' rows are kept in WORK_FOLDER, so a second run goes straight to training.
"""

import argparse
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import torch
from counting_clips import Clip, Studio, draw_example
from counting_rhythms import Chance
from counting_trajectories import draw_trajectory
from safetensors.torch import save_file
from torch.nn import functional

from ovpipe.models.counter.rhythm import BINS_AN_OCTAVE, PERIODS, RATES_BY_LEVEL, RhythmNetwork, layer_sizes
from ovpipe.pipeline.counting.periodicity import WEIGHTS, describe_levels

ROWS_A_REEL, ROWS_A_BATCH = 2048, 3072
LENGTHS = (54, 67, 102, 131, 156, 201, 250, 313, 408, 580, 1020)  # Few, as each new shape is slow at first.
SCENE_LENGTHS = LENGTHS[1:-2]
NETWORKS, STEPS = 3, 4800
SOURCES = {"flow": 0.5, "flow and ResNet": 0.32, "ResNet": 0.08, "trajectories": 0.1}
"""The shares of the batches. The last two teach it to count in the rows of any encoder."""
PRIMER = 0.06  # The share of the steps, at the start, that have only trajectories. They are quick and clear.
USES, KEPT_BATCHES = 3, 60  # A batch takes longer to draw than to learn from, so it is used several times.
LEARNING_RATE = 4e-3
LABEL_SPREAD = 0.7  # In bins.


def film_reels(work, reels):
    """Clips, by their length and whether they have looks."""
    work.mkdir(parents=True, exist_ok=True)
    studio, clips = Studio(), defaultdict(list)
    for reel in range(reels):
        rows, with_looks, path = SCENE_LENGTHS[reel % len(SCENE_LENGTHS)], reel % 3 == 0, work / f"{reel}.npz"
        if not path.exists():
            rngs = (Chance(np.random.PCG64([3, reel, place])) for place in range(ROWS_A_REEL // rows))
            filmed = [vars(studio.film(rows, rng, with_looks=with_looks)) for rng in rngs]
            parts = [part for part, array in filmed[0].items() if array is not None]
            np.savez(path, **{part: [clip[part] for clip in filmed] for part in parts})
        stored = dict(np.load(path))
        for place in range(len(stored["maps"])):
            parts = {part: arrays[place] for part, arrays in stored.items()}
            clips[rows, with_looks].append(Clip(**{"looks": None, **parts}))
    return clips


def draw_batch(clips, source, rng):
    """Clips of one length: the network's levels, and the labels."""
    if source == "trajectories":
        rows = rng.choice(LENGTHS[1:])
        drawn = (draw_trajectory(rows, rng) for _ in range(ROWS_A_BATCH // rows))
        examples = [(features, None, labels) for features, labels in drawn]
    else:
        length = rng.choice(sorted({length for length, _ in clips}))
        rows = LENGTHS[LENGTHS.index(length) + rng.choice([-1, 0, 0, 1])]
        choices = clips[length, "ResNet" in source]
        calm = [clip for clip in choices if not clip.periods.any()]
        examples = [
            draw_example(rng.pick(choices), rng.pick(calm), rows, rng, with_flow="flow" in source)
            for _ in range(ROWS_A_BATCH // rows)
        ]
    described = (describe_levels(looks, maps) for looks, maps, _ in examples)
    levels = [_stack(level) for level in zip(*described, strict=True)]
    return levels, torch.from_numpy(np.stack([labels for *_, labels in examples]))


def _stack(clips):
    parts = [part for part, array in clips[0]._asdict().items() if isinstance(array, np.ndarray)]
    joined = {part: np.concatenate([getattr(clip, part) for clip in clips]) for part in parts}
    return clips[0]._replace(**{part: torch.from_numpy(array).bfloat16() for part, array in joined.items()})


def losses_of(logits, paces, labels):
    periods, repeats, shares = labels.unbind(dim=2)
    bins = (periods.log2()[..., None] - torch.tensor(PERIODS).float().log2()) * BINS_AN_OCTAVE
    bell = (-0.5 * (bins / LABEL_SPREAD).square()).clamp(min=-40).softmax(dim=2)
    entropy = functional.softplus(logits.logsumexp(dim=2)) - repeats * (bell * logits).sum(dim=2)

    # Pace and count are judged in bouts and for a cycle around them, by the bins near the true period.
    rows = torch.arange(periods.shape[1])
    so_far = functional.pad(repeats.cumsum(dim=1), (1, 0))
    before, after = (so_far.gather(1, (rows + side * periods).long().clamp(0, len(rows))) for side in (-1, 1))
    near = after > before
    by_level = (logits - 30 * (bins.abs() > 5)).softmax(dim=2) @ torch.tensor(RATES_BY_LEVEL)
    weights = by_level.detach() / by_level.detach().sum(dim=2, keepdim=True)
    pace = (weights * (paces - (shares * periods)[..., None]).square()).sum(dim=2) * near
    errors = (((by_level * paces).sum(dim=2) - shares) * near).sum(dim=1).abs()
    return torch.stack([entropy.mean(), pace.mean(), 2 * (errors / (shares.sum(dim=1) + 4).sqrt()).mean()])


def first_weights():
    weights = {}
    for name, (inputs, outputs) in layer_sizes().items():
        gain = 0.2 if name.endswith((".out", "answer", "looks", "flow")) else 1.0
        weights[f"{name}.weight"] = torch.randn(inputs, outputs) * gain / inputs**0.5
        weights[f"{name}.bias"] = torch.full((outputs,), -3.0 if name == "answer" else 0.0)
    return weights


class Learner:
    """One network and its optimisers."""

    def __init__(self, steps):
        self.weights = {name: weight.requires_grad_() for name, weight in first_weights().items()}
        matrices, biases = ([one for one in self.weights.values() if one.ndim == ndim] for ndim in (2, 1))
        optimizers = [
            torch.optim.Muon(matrices, lr=LEARNING_RATE, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(biases, lr=LEARNING_RATE, weight_decay=0),
        ]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(one, lambda step: min((step + 1) / 30, 1 - step / steps))
            for one in optimizers
        ]

    def learn(self, levels, labels):
        network = RhythmNetwork({name: one.bfloat16() for name, one in self.weights.items()}, torch)
        losses = losses_of(*(answer.float() for answer in network(levels)), labels)
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        for schedule in self._schedules:
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
        return losses.tolist()


def train(clips, steps):
    """Each weight of all the networks, stacked. They start apart, and take the batches in other orders."""
    torch.manual_seed(0)
    learners = [Learner(steps) for _ in range(NETWORKS)]
    rng, kept, losses = Chance(np.random.PCG64(0)), deque(maxlen=KEPT_BATCHES), defaultdict(list)
    for step in range(steps):
        if fresh := step % USES == 0:
            priming = step < PRIMER * steps
            source = "trajectories" if priming else str(rng.choice(list(SOURCES), p=list(SOURCES.values())))
            kept.append(draw_batch(clips, source, rng))
        for learner in learners:
            parts = learner.learn(*(kept[-1] if fresh else rng.pick(kept)))
            if fresh:
                losses[source].append(parts)
        if (step + 1) % 500 == 0:
            means = {name: np.mean(losses.pop(name), axis=0).round(2).tolist() for name in sorted(losses)}
            print(f"step {step + 1}: period, pace and count losses {means}", flush=True)
    return {
        name: torch.stack([learner.weights[name] for learner in learners]).detach().half()
        for name in learners[0].weights
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--reels", type=int, default=264)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    save_file(train(film_reels(arguments.work, arguments.reels), arguments.steps), arguments.out)
