"""The parts of detection, each against a naive version, and detection with no training."""

from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from ovpipe.pipeline.detection.calibration import calibrate
from ovpipe.pipeline.detection.class_blind import propose
from ovpipe.pipeline.detection.finder import Finder
from ovpipe.pipeline.detection.footage import Footage
from ovpipe.pipeline.detection.hierarchy import merge_neighbours
from ovpipe.pipeline.detection.movement import Movement
from ovpipe.pipeline.detection.proposals import LEAST_SHARE, Candidates, runs_above, soft_nms
from ovpipe.pipeline.detection.recipe import Decoding
from ovpipe.pipeline.detection.scenery import Scenery
from ovpipe.pipeline.detection.selection import select_detections
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.detection.untrained import DEFAULT_THRESHOLD, find_stretches
from ovpipe.pipeline.detection.windows import Scan
from ovpipe.pipeline.scoring.segments import temporal_iou
from ovpipe.pipeline.storage.rows import Rows
from ovpipe.pipeline.text.bank import read_concepts
from ovpipe.pipeline.text.vocabulary import Vocabulary
from ovpipe.pipeline.vectors import unit

seeds = st.integers(0, 10**6)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_one_proposal_for_each_run_at_each_threshold(curve):
    expected = set()
    for threshold in (0.2, 0.5, 0.8):
        for above, run in groupby(range(len(curve)), key=lambda step, least=threshold: curve[step] >= least):
            steps = list(run)
            expected |= {(steps[0], steps[-1] + 1)} if above else set()
    assert list(map(tuple, runs_above(np.array(curve), (0.2, 0.5, 0.8)))) == sorted(expected)


def random_candidates(seed, count):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, 20, count)
    return Candidates(
        rng.integers(2, size=count), np.c_[starts, starts + 2 ** rng.uniform(-3, 5, count)], rng.random(count)
    )


def overlaps(found):
    return temporal_iou(found.bounds[:, None], found.bounds) * (found.queries[:, None] == found.queries)


@given(seeds, st.integers(0, 40))
def test_soft_nms_equals_picking_one_by_one(seed, count):
    found = random_candidates(seed, count)
    left, expected, decay = dict(enumerate(found.scores)), {}, np.exp(-(overlaps(found) ** 2) / 0.2)
    while left:
        best = max(left, key=left.get)
        expected[best] = left.pop(best)
        decayed = {i: score * decay[i, best] for i, score in left.items()}
        left = {i: score for i, score in decayed.items() if score >= LEAST_SHARE * found.scores[i]}
    kept = soft_nms(found, 0.2)
    assert kept.bounds.tolist() == found.bounds[list(expected)].tolist()
    assert kept.scores == pytest.approx(list(expected.values()))


@given(seeds, st.integers(1, 40))
def test_voting_equals_a_dense_sum(seed, count):
    found = random_candidates(seed, count)
    weights = overlaps(found) * (overlaps(found) >= 0.05) * found.scores
    expected = weights @ found.bounds / weights.sum(axis=1, keepdims=True)
    assert soft_nms(found, np.inf, 0.05).bounds == pytest.approx(expected[np.argsort(-found.scores)])


@given(seeds)
def test_means_between_times_equal_fine_sampling(seed):
    rng = np.random.default_rng(seed)
    timeline = Timeline(rng.normal(size=(6, 2)), rng.uniform(0.5, 2, 7).cumsum())
    start, end = rng.uniform(-1, timeline.edges[2]), rng.uniform(timeline.edges[3], 20)
    times = np.linspace(max(start, timeline.edges[0]), min(end, timeline.edges[-1]), 10_000)[1:-1]
    inside, outside = timeline.means(np.array([[start, end], [30, 31]]))
    assert inside == pytest.approx(
        timeline.steps[timeline.edges.searchsorted(times) - 1].mean(axis=0), abs=0.01
    )
    assert np.isnan(outside).all()
    assert timeline.means(np.array([[start, end]] * 2), np.array([1, 0]))[::-1, 0] == pytest.approx(inside)


@given(seeds, st.integers(1, 12))
def test_merging_equals_a_naive_ward(seed, count):
    rows = np.random.default_rng(seed).normal(size=(count, 3))

    def spread(first, stop):
        return rows[first:stop].var(axis=0).sum() * (stop - first)

    cuts, expected = list(range(count + 1)), []
    while len(cuts) > 2:
        triples = zip(cuts, cuts[1:], cuts[2:], strict=False)
        first, cut, stop = min(triples, key=lambda t: spread(t[0], t[2]) - spread(*t[:2]) - spread(*t[1:]))
        cuts.remove(cut)
        expected.append([first, stop])
    assert merge_neighbours(rows, 1.0).spans[count:].tolist() == expected


@given(seeds, st.integers(1, 30), st.integers(1, 30))
def test_rescaling_equals_torch(seed, rows, length):
    timeline = Timeline.of_rows(
        np.random.default_rng(seed).normal(size=(rows, 4)), np.arange(rows) / 4, fps=4
    )
    expected = F.interpolate(torch.from_numpy(timeline.steps).T[None], length, mode="linear")[0].T
    rescaled = timeline.interpolated(length)
    assert rescaled.steps == pytest.approx(unit(expected.numpy()), abs=1e-4)
    assert (
        rescaled.edges[[0, -1]].tolist()
        == timeline.averaged(length).edges[[0, -1]].tolist()
        == [0, rows / 4 - 0.125]
    )


def test_a_whole_action_outranks_its_strongest_fragment():
    mask = np.r_[np.zeros(10), np.full(8, 0.75), np.full(3, 0.95), np.full(9, 0.75), np.zeros(10)]
    found = propose(Scan(mask[None], np.empty((1, 0, 2)), np.empty((1, 0))), Decoding())
    assert found.bounds.tolist() == [[10, 30], [18, 21]]


def test_calibration_recovers_planted_chances():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.5, 2, 20_000)
    hits, scores = rng.random(len(chances)) < chances, 1 / (1 + 5 * np.sqrt(1 / chances - 1))
    calibration = calibrate(scores, hits, hits.sum())
    assert calibration(scores) == pytest.approx(chances, abs=0.03)

    def f1(least):
        return 2 * hits[chances >= least].sum() / ((chances >= least).sum() + hits.sum())

    assert f1(calibration.threshold) > max(map(f1, np.linspace(0, 1, 50))) - 0.005


@pytest.mark.parametrize(
    ("actions", "seconds"),
    [
        ([("Alpha", 5.125, 11.125), ("Bravo", 11.125, 15.125), ("Alpha", 30.125, 70.125)], 90),
        ([("Alpha", 0, 5.875)], 6),
        (
            [
                ("Bravo" if index else "Alpha", 10.125 + 20 * index, 16.125 + 20 * index)
                for index in range(180)
            ],
            3620,
        ),
        ([], 20),
        ([], 0.25),
    ],
)
def test_without_training_present_actions_are_found_and_absent_ones_are_not(world, actions, seconds):
    search = Finder(world.feature_set, concepts=["scenes"]).ask(["Alpha", "Bravo", "Charlie"])
    candidates = search(Footage(Timeline.of_rows(*world.film(actions, seconds), fps=4)))
    found = select_detections(candidates, DEFAULT_THRESHOLD)
    assert [(each.label, each.start, each.end) for each in found] == actions
    assert len(select_detections(candidates, 0)) == len(candidates) > len(found)


@pytest.mark.parametrize("exclusiveness", [1, 0.3])
def test_a_class_is_found_as_a_scene_only_if_it_had_that_kind_to_itself(exclusiveness):
    inside = (np.arange(60) // 20 == 1) * 1
    timeline, classes = Timeline(np.eye(2)[inside], np.arange(61) / 4), np.array([0])
    found = Scenery(np.ones(1), np.array([exclusiveness])).propose(timeline, inside[:, None], classes)
    assert found.bounds[0].tolist() == [20, 40]
    assert (found.scores[0] > DEFAULT_THRESHOLD) == (exclusiveness == 1)


def test_a_synonym_in_the_bank_is_no_rival(world):
    rivals = world.embed(["alpha", *read_concepts(["scenes"])])
    presence = Vocabulary(("Alpha",), rivals[:1], rivals).log_presence(rivals[:1])
    assert np.exp(presence.item()) > 0.99


def test_texts_and_examples_fit_only_what_they_describe(world):
    rivals = world.embed(["alpha", "bravo", *read_concepts(["scenes"])])
    rows, _ = world.film([("Alpha", 0, 2)], 2)
    examples = {label: unit(world.film([(label, 0, 1)], 1, seed=1)[0][0]) for label in ("Alpha", "Bravo")}
    vocabulary = Vocabulary((), rivals[:0], rivals).asking(["a", "b"], rivals[:2], examples)
    assert (vocabulary.log_presence(unit(rows)).mean(axis=0) >= np.log(0.05)).tolist() == [
        True,
        False,
        True,
        False,
    ]


def thumbnails(seconds, moving=(), pan=0.0):
    """A textured scene at 8 rows a second, in which a small patch flickers during `moving`."""
    rng, times = np.random.default_rng(0), np.arange(0, seconds, 1 / 8)
    x = np.arange(16) + pan * np.sin(times)[:, None, None]
    frames = 128 + 40 * np.sin(x / 2) + 40 * np.cos(np.arange(16) / 3)[:, None]
    for start, end in moving:
        during = (start <= times) & (times < end)
        frames[during, 6:9, 1:4] += rng.normal(0, 30, (during.sum(), 3, 3))
    return Rows(frames.reshape(len(times), -1).astype(np.float16), times)


@pytest.mark.parametrize("pan", [0, 2])
@pytest.mark.parametrize(
    ("moving", "expected"),
    [([(4, 6), (13, 16), (24, 26)],) * 2, ([], [(0, 30)])],
    ids=["three times", "still"],
)
def test_movement_places_the_occurrences_within_one_shot(world, moving, expected, pan):
    features, times = world.film([("Alpha", 0, 30)], 30)
    footage = Footage(
        Timeline.of_rows(features[::4], times[::4], 1), None, Movement(thumbnails(30, moving, pan))
    )
    search = Finder(world.feature_set, concepts=["scenes"]).ask(["Alpha", "Bravo"])
    found = select_detections(search(footage), DEFAULT_THRESHOLD)
    assert [each.label for each in found] == ["Alpha"] * len(expected)
    assert np.array([(each.start, each.end) for each in found]) == pytest.approx(np.array(expected), abs=0.6)


def find_alpha(world, shown, moves):
    features, times = world.film([("Alpha", *shown)], round(moves.times[-1]))
    footage = Footage(Timeline.of_rows(features[::4], times[::4], 1), None, Movement(moves))
    found = Finder(world.feature_set, concepts=["scenes"]).ask(["Alpha"])(footage, threshold=None)
    return [bound for each in found for bound in (each.start, each.end)]


@pytest.mark.parametrize("shot", [(2, 11), (0, 9), (4, 12)])
def test_title_cards_do_not_hide_the_movement_in_a_shot(world, shot):
    moves = thumbnails(11 if shot[0] == 2 else 17, [(6, 8)])
    assert find_alpha(world, shot, moves) == pytest.approx([6, 8], abs=0.6)


def test_a_burst_in_a_brief_other_shot_takes_nothing_from_a_long_action(world):
    assert find_alpha(world, (5, 28), thumbnails(28, [(1, 3)])) == pytest.approx([5, 28], abs=0.6)


def test_a_long_wait_is_not_more_occurrences(world):
    assert find_alpha(world, (0, 40), thumbnails(40, [(33, 36)])) == pytest.approx([33, 36], abs=0.6)


def test_a_running_timer_does_not_drown_the_movement(world):
    moves = thumbnails(12, [(6, 8)])
    moves.features[:, :6] += np.random.default_rng(1).normal(0, 60, (len(moves.times), 6))
    assert find_alpha(world, (0, 12), moves) == pytest.approx([6, 8], abs=0.6)


def test_an_action_that_one_view_shows_is_found(world):
    shown, empty = (Timeline.of_rows(*world.film(each, 9), fps=4) for each in ([("Alpha", 0, 9)], []))
    search = Finder(world.feature_set, concepts=["scenes"]).ask(["Alpha", "Bravo"])
    assert [each.label for each in search(Footage.of_views([empty, shown]), None)] == ["Alpha"]


def test_one_blank_frame_does_not_sink_its_stretch():
    looks, presence = Timeline(np.ones((12, 1)), np.arange(13.0)), np.zeros((12, 1))
    presence[5] = -60
    found = find_stretches(Footage(looks), presence)
    assert found.bounds[0].tolist() == [0, 12]
    assert found.scores[0] > 0.7


def test_a_cut_is_placed_between_two_sparse_rows():
    rows = thumbnails(6)
    rows.features[rows.times >= 2.25] = 255 - rows.features[0]
    edges = Movement(rows).place_edges(Timeline.of_rows(np.ones((6, 2)), np.arange(6.0), 1))
    assert edges == pytest.approx([0, 0.5, 1.5, 2.1875, 3.5, 4.5, 5.9375], abs=0.07)
