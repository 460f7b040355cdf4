"""Rebuild the rhythm networks' weights from drawn scenes and generated trajectories.

python bench/counting_network.py WORK_FOLDER [--reels 392] [--share 1] [--out FILE]

The scenes' rows are kept in WORK_FOLDER, so a second run goes straight to training.
"""

import argparse
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import torch
from counting_clips import Clip, Studio, vary
from counting_rhythms import Chance
from counting_trajectories import draw_trajectory, trajectory_for
from safetensors.torch import save_file
from torch.nn import functional

from ovpipe.models.counter.rhythm import BINS_AN_OCTAVE, PERIODS, RATES_BY_LEVEL, RhythmNetwork, layer_sizes
from ovpipe.pipeline.counting.periodicity import WEIGHTS, describe_levels

ROWS_A_REEL, ROWS_A_BATCH = 2048, 3072
LENGTHS = (54, 67, 102, 131, 156, 201, 250, 313, 408, 580, 1020)  # Few, as each new shape is slow at first.
SCENE_LENGTHS = LENGTHS[1:-2]
PRIMER = 7000, {"trajectories": 1.0}
PAIRED = 2000, {"flow and trajectories": 0.38, "flow": 0.56, "trajectories": 0.06}
COURSES = (
    [PRIMER, PAIRED],
    [(9000, {"scenes": 0.47, "flow": 0.31, "trajectories": 0.22})],
    [
        PRIMER,
        PAIRED,
        (3200, {"scenes": 0.4, "flow and trajectories": 0.33, "flow": 0.1, "trajectories": 0.17}),
    ],
)
"""For each network, its stages: so many steps, with these shares of batches.

Trajectories alone teach it to count in any encoder's rows.
"""
USES, KEPT_BATCHES = 4, 60  # A batch takes longer to draw than to learn from, so it is used several times.
LABEL_SPREAD = 0.7  # In bins.


def film_reels(work, reels):
    """Clips, by their length and whether they have looks."""
    work.mkdir(parents=True, exist_ok=True)
    studio, clips = Studio(), defaultdict(list)
    for reel in range(reels):
        rows, with_looks, path = SCENE_LENGTHS[reel % len(SCENE_LENGTHS)], reel % 5 < 2, work / f"{reel}.npz"
        if not path.exists():
            rngs = (Chance(np.random.PCG64([3, reel, place])) for place in range(ROWS_A_REEL // rows))
            filmed = [vars(clip) for rng in rngs if (clip := studio.film(rows, rng, with_looks=with_looks))]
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
        choices = clips[length, source == "scenes"]
        calm = [clip for clip in choices if not clip.periods.any()]
        examples = [vary(rng.pick(choices), rng.pick(calm), rows, rng) for _ in range(ROWS_A_BATCH // rows)]
    if source == "flow and trajectories":
        examples = [(trajectory_for(labels, rng), maps, labels) for _, maps, labels in examples]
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
        gain = 0.2 if name.endswith((".out", "answer")) or name.startswith("embed") else 1.0
        weights[f"{name}.weight"] = torch.randn(inputs, outputs) * gain / inputs**0.5
        weights[f"{name}.bias"] = torch.full((outputs,), -3.0 if name == "answer" else 0.0)
    return weights


def train(clips, steps, shares, weights):
    for weight in weights.values():
        weight.requires_grad_()
    matrices, biases = ([one for one in weights.values() if one.ndim == ndim] for ndim in (2, 1))
    optimizers = [
        torch.optim.Muon(matrices, lr=4e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(biases, lr=4e-3, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min((step + 1) / 30, 1 - step / steps))
        for one in optimizers
    ]
    rng, kept, losses = Chance(np.random.PCG64(0)), deque(maxlen=KEPT_BATCHES), defaultdict(list)
    for step in range(steps):
        if fresh := step % USES == 0 or len(kept) < KEPT_BATCHES:
            source = str(rng.choice(list(shares), p=list(shares.values())))
            kept.append(draw_batch(clips, source, rng))
        levels, labels = kept[-1] if fresh else rng.pick(kept)
        network = RhythmNetwork({name: one.bfloat16() for name, one in weights.items()}, torch)
        parts = losses_of(*(answer.float() for answer in network(levels)), labels)
        parts.sum().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        if fresh:
            losses[source].append(parts.tolist())
        if (step + 1) % 1000 == 0:
            means = {name: np.mean(losses.pop(name), axis=0).round(2).tolist() for name in sorted(losses)}
            print(f"step {step + 1}: period, pace and count losses {means}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--reels", type=int, default=392)
    parser.add_argument("--share", type=float, default=1, help="Of the steps, for a shorter run.")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    clips, networks = film_reels(arguments.work, arguments.reels), [first_weights() for _ in COURSES]
    for weights, course in zip(networks, COURSES, strict=True):
        for steps, shares in course:
            train(clips, round(arguments.share * steps), shares, weights)
    stacks = {name: torch.stack([weights[name] for weights in networks]) for name in networks[0]}
    save_file({name: stack.detach().half() for name, stack in stacks.items()}, arguments.out)
