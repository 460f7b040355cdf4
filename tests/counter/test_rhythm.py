from itertools import product

import numpy as np
import pytest
import torch
from counting_clips import Studio
from counting_network import draw_batch, losses_of
from counting_rhythms import Chance
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from ovpipe.models.counter.rhythm import BANDS, MEASURES, REACH, Level, RhythmNetwork
from ovpipe.pipeline.counting import periodicity
from ovpipe.pipeline.counting.cycles import align_cycles
from ovpipe.pipeline.counting.records import Bout
from ovpipe.pipeline.counting.regions import measure_flow
from ovpipe.pipeline.counting.rests import moving_rows, part_at_rests
from ovpipe.pipeline.counting.rhythm import FPS, count_rhythms
from ovpipe.pipeline.counting.shots import find_shots
from ovpipe.pipeline.counting.sliding import is_sliding
from ovpipe.pipeline.counting.tracking import Track, best_path
from ovpipe.pipeline.frame_rate import evened, new_frames


def scene(cycles, *, seed=0, rest=0.0):
    """Features of something that has gone to and fro `cycles` times by each row, and rests after each."""
    rng = np.random.default_rng(seed)
    angles = 2 * np.pi * np.minimum(np.asarray(cycles) % 1 / (1 - rest), 1)
    pose = np.c_[np.cos(angles), 0.4 * np.sin(angles)]  # It comes back by a slightly different way.
    features = 1 + 0.3 * np.cos(pose @ rng.normal(0, 1, (2, 48)) + rng.uniform(0, 7, 48))
    return features + rng.normal(0, 0.002, features.shape)


def steady(count, period, idle=0):
    return (np.arange(-idle, count * period + idle) / period).clip(0, count)


@settings(max_examples=20)
@given(st.integers(3, 15), st.floats(10, 60), st.sampled_from([0, 90]), st.integers(0, 99))
def test_counts_a_planted_rhythm_to_within_one(count, period, idle, seed):
    assert abs(count_rhythms(scene(steady(count, period, idle), seed=seed)).count - count) <= 1


@pytest.mark.parametrize("rest", [0, 0.5])
def test_times_each_repetition_between_idle_ends(rest):
    (bout,) = count_rhythms(scene(steady(6, 30, idle=120), rest=rest)).bouts
    assert bout.repetitions == pytest.approx(4.5 - rest / 2 + np.arange(6), abs=0.2)
    assert (bout.start, bout.end) == pytest.approx((4, 10 - rest), abs=0.4)


def test_follows_a_tempo_that_doubles():
    cycles = np.cumsum(1 / np.linspace(40, 20, 600))
    assert count_rhythms(scene(cycles * 20 / cycles[-1])).count == 20


def test_a_rest_parts_two_bouts_and_adds_nothing():
    found = count_rhythms(scene(np.r_[steady(8, 15), np.zeros(60), steady(5, 24)]))
    assert [len(bout.repetitions) for bout in found.bouts] == [8, 5]
    assert found.to_json()["end"] == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize("rest", [20, 50, 90])
def test_a_lone_repetition_between_rests_counts(rest):
    pause = np.zeros(rest)
    found = count_rhythms(scene(np.r_[steady(2, 15), pause, steady(1, 15), pause, steady(3, 15)]))
    assert found.count == 6
    assert found.repetitions[2] == pytest.approx((37.5 + rest) / FPS, abs=0.15)


def test_a_rest_parts_a_bout_but_a_slower_tempo_does_not():
    times = np.r_[np.arange(8) * 3, 24 + np.arange(30), 60, 61]
    assert [part.count for part in part_at_rests(Bout(0, 62, tuple(times)))] == [38, 2]


def test_a_faint_rhythm_after_a_large_movement_is_no_rest():
    features = np.c_[scene(np.r_[steady(1, 30), np.zeros(200)]), 0.1 * scene(steady(23, 10), seed=1)]
    assert len(moving_rows(features, None)) == len(features)


def test_an_exercise_between_two_fades_is_no_rest():
    maps, light = swinging_flow(steady(8, 16)), np.interp(np.arange(128), [0, 15, 112, 127], [0, 1, 1, 0])
    maps[:, 2] = light[:, None, None] * np.random.default_rng(0).random((12, 12))
    maps[light < 0.8, :2] = 3
    assert len(moving_rows(scene(steady(8, 16)), maps)) == 128


def test_a_replayed_set_is_not_one_slow_repetition():
    once = scene(steady(6, 20))
    once += np.random.default_rng(0).normal(0, 0.3, once.shape)  # So that only the replay matches exactly.
    assert count_rhythms(np.concatenate([once, once, once])).count == pytest.approx(18, abs=1)


def test_counts_eight_a_second():
    assert count_rhythms(scene(steady(24, FPS / 8))).count == pytest.approx(24, abs=1)


def test_other_rates_give_the_same_times():
    slow, usual = count_rhythms(scene(steady(6, 15)), 15), count_rhythms(scene(steady(6, 30)))
    assert slow.repetitions == pytest.approx(usual.repetitions, abs=0.1)


@pytest.mark.parametrize(("other_side", "count"), [(0, 12), (1, 6)], ids=["alike", "unlike"])
def test_sides_in_turn_each_count_if_they_look_alike(other_side, count):
    cycles = steady(12, 24)
    left, right = (np.where(cycles // 1 % 2 == side, cycles, 0) for side in (0, 1))
    assert count_rhythms(np.stack([scene(left), scene(right, seed=other_side)], axis=1)).count == count


def test_a_close_call_names_the_other_count_and_lowers_the_confidence():
    cycles = steady(6, 48)
    (clear,) = count_rhythms(scene(cycles)).bouts
    blends = (np.c_[gain * scene(cycles, seed=1), scene(2 * cycles)] for gain in np.geomspace(0.3, 1.5, 12))
    close = min((count_rhythms(blend).bouts[0] for blend in blends), key=lambda bout: bout.confidence)
    assert (clear.alternative, {close.count, close.alternative}) == (None, {6, 12})
    assert close.confidence < clear.confidence


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(3, 9), st.floats(20, 50)), min_size=2, max_size=4))
def test_joining_clips_changes_no_bout(plans):
    clips = [scene(steady(*plan), seed=seed) + 3 * np.eye(48)[seed] for seed, plan in enumerate(plans)]
    starts = np.cumsum([0, *map(len, clips)]) / FPS
    alone = [
        (start + np.array(bout.repetitions), bout.confidence)
        for clip, start in zip(clips, starts, strict=False)
        for bout in count_rhythms(clip).bouts
    ]
    for bout, (times, confidence) in zip(count_rhythms(np.concatenate(clips)).bouts, alone, strict=True):
        assert (*bout.repetitions, bout.confidence) == pytest.approx((*times, confidence))


def test_another_movement_at_the_same_tempo_is_another_bout():
    first, second = steady(6, 30), steady(5, 30)
    features = np.c_[scene(np.r_[first, 0 * second]), scene(np.r_[0 * first, second], seed=1)]
    assert len(find_shots(features)) == 1
    assert [bout.count for bout in count_rhythms(features).bouts] == pytest.approx([6, 5], abs=1)


def test_a_blinking_light_is_a_rhythm_and_not_many_cuts():
    features = scene(np.arange(300) // 15 / 2)
    assert find_shots(features) == [slice(0, 300)]
    assert count_rhythms(features).count in (9, 10)


def test_counts_slow_repetitions():
    assert count_rhythms(scene(steady(4, 7 * FPS))).count == 4


def test_an_unfinished_repetition_does_not_count():
    assert count_rhythms(scene(steady(5.5, 30))).count == 5


def test_a_low_frame_rate_is_no_rhythm():
    features = scene(steady(4, 60))
    assert count_rhythms(features[np.arange(len(features)) // 5 * 5]).count == 4


@pytest.mark.parametrize(
    "features",
    [
        np.zeros((200, 8)),
        np.ones((1, 8)),
        scene(np.zeros(300)),
        scene(steady(1, 60, idle=60)),
        np.random.default_rng(0).normal(size=(600, 256)),
        np.random.default_rng(0).normal(size=(600, 256)).cumsum(axis=0),
        np.cos(np.arange(300)[:, None] * np.random.default_rng(0).normal(0, 0.03, 256)),
    ],
    ids=["blank", "one frame", "still", "once", "noise", "wandering", "drifting"],
)
def test_nothing_repeats(features):
    assert count_rhythms(features).to_json() == {
        "count": 0,
        "start": None,
        "end": None,
        "repetitions": [],
        "counts": {},
        "bouts": [],
    }


@pytest.mark.parametrize(
    ("swing", "drift", "sliding"), [(0.03, 0.02, True), (0.03, 0, False), (1, 0.02, False)]
)
def test_only_a_faint_ripple_on_a_drift_is_a_pan(swing, drift, sliding):
    features = np.c_[swing * scene(steady(30, 10)), np.cos(np.outer(range(300), np.linspace(0, drift, 48)))]
    assert is_sliding(Track(0, np.full(300, 0.1), 1, 0, 0), features) == sliding


def test_blocks_leave_no_seams(monkeypatch):
    features = scene(steady(150, 21.3))
    whole = count_rhythms(features)
    monkeypatch.setattr(periodicity, "BLOCK", 512)
    assert count_rhythms(features).repetitions == pytest.approx(whole.repetitions, abs=0.02)
    assert whole.count == pytest.approx(150, rel=0.025)


@pytest.mark.parametrize("source", ["flow and ResNet", "trajectories"])
def test_the_shipped_weights_fit_new_examples_in_numpy_as_in_torch(source):
    rng, studio = Chance(np.random.PCG64(0)), Studio()
    filmed = (studio.film(102, rng, with_looks=True) for _ in range(12 * (source != "trajectories")))
    levels, labels = draw_batch({(102, True): list(filmed)}, source, rng)
    weights = {name: stack[0].astype(np.float32) for name, stack in load_file(periodicity.WEIGHTS).items()}

    def cast(convert):
        return [Level(*(part if part is None else convert(part) for part in level)) for level in levels]

    trained = RhythmNetwork({name: torch.tensor(weight) for name, weight in weights.items()}, torch)
    answers = trained(cast(torch.Tensor.float))
    assert losses_of(*answers, labels)[0] < 3  # Guessing gives 3.5.
    for ours, theirs in zip(
        RhythmNetwork(weights)(cast(lambda part: part.float().numpy())), answers, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


@given(st.integers(0, 99), st.integers(1, 60))
def test_matches_with_earlier_steps_are_theirs_with_later_ones(seed, steps):
    measures = np.random.default_rng(seed).normal(size=(1, steps, 1, MEASURES))
    later, earlier = (
        RhythmNetwork({})
        ._both_ways(measures)
        .reshape(steps, 2, -1)[..., :-1]
        .reshape(steps, 2, 2, -1)
        .transpose(2, 0, 3, 1)
    )
    for step, lag in product(range(steps), range(REACH)):
        assert (earlier[step, lag] == (later[step - lag - 1, lag] if step > lag else 0)).all()


@pytest.mark.parametrize("rate", [29, 25, 15, 10, 6])
def test_frames_that_are_shown_again_are_evened_out(rate):
    shown = np.floor(np.floor(np.arange(121) * rate / 30) * 30 / rate + 0.999)[:, None].astype(np.float32)
    assert evened(shown, new_frames(shown))[5:, 0] == pytest.approx(np.arange(5, 121))


def test_a_jump_cut_within_a_set_does_not_end_its_shot():
    cycles = np.r_[steady(2, 30), 0.3 + steady(2, 30)]
    features = scene(cycles) + 0.15 * (np.arange(120) >= 60)[:, None] * (np.arange(48) % 2)
    assert find_shots(features) == [slice(0, 120)]


def swinging_flow(phases, place=(slice(3, 6), slice(4, 7))):
    """The maps of a patch that goes round once a cycle."""
    maps = np.zeros((len(phases), 3, 12, 12), np.float16)
    maps[:, :2, *place] = np.c_[np.sin(2 * np.pi * phases), np.cos(2 * np.pi * phases)][..., None, None]
    return maps


@settings(max_examples=10)
@given(st.floats(5, 40), st.floats(0.94, 1.06), st.booleans())
def test_aligning_cycles_mends_a_period_that_is_a_little_out(period, error, flow):
    phases = steady(60, period)
    track = Track(0, np.full(len(phases), error / period), 1, 0, 0)
    assert align_cycles(
        track, scene(phases), swinging_flow(phases) if flow else None
    ).cycles == pytest.approx(60, abs=0.6)


def test_aligning_follows_a_long_track_in_pieces_and_leaves_a_still_one():
    track = Track(5, np.full(6000, 0.104), 1, 0, 0)
    maps = swinging_flow(np.arange(6010) / 10)
    assert align_cycles(track, None, maps).cycles == pytest.approx(600, abs=4)
    assert align_cycles(track, None, 0 * maps).rates == pytest.approx(track.rates)


def test_bands_match_a_movement_wherever_it_is_along_them():
    phases = steady(8, 12)
    left, right = (swinging_flow(phases, (slice(3, 6), slice(first, first + 2))) for first in (2, 8))
    flow = np.where((phases // 1 % 2 == 0)[:, None, None, None], left, right)[:, :2].astype(np.float32)
    a_cycle_later = measure_flow(flow)[REACH + 12, :-12].mean(axis=0)
    assert a_cycle_later[sum(BANDS) - 1] > 0.5 > 0.2 > a_cycle_later[-1]  # The whole picture, both ways.


@given(st.integers(0, 999))
def test_best_path_is_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    gains, costs = rng.normal(size=(5, 3)), rng.random((3, 3))

    def total(path):
        return gains[range(5), path].sum() - costs[path[1:], path[:-1]].sum()

    assert total(best_path(gains, costs)) == pytest.approx(max(map(total, product(range(3), repeat=5))))
