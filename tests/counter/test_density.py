import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovpipe.pipeline.counting.density import cycles_of, density_of, read_density
from ovpipe.pipeline.datasets import Annotation, in_seconds, read_annotations

times = st.floats(-1, 12)


def target(rating, duration, frames=64):
    return density_of(cycles_of(rating, duration), np.linspace(0, duration, frames + 1), duration)


@pytest.mark.parametrize(("folder", "rows"), [("countix", 8000), ("repcount", 1000)])
def test_targets_sum_to_every_published_count(data, folder, rows):
    videos = [video for file in (data / "annotations" / folder).iterdir() for video in read_annotations(file)]
    ratings = [rating for video in videos for rating in in_seconds(video, 30).annotations]
    assert len(ratings) > rows
    sums = [target(rating, max(10, rating.end or 0)).sum() for rating in ratings]
    np.testing.assert_allclose(sums, [rating.count for rating in ratings], atol=1e-9)


@given(st.integers(0, 150), times, times, st.floats(0.03, 10), st.integers(1, 320))
def test_targets_sum_to_the_count_whatever_the_times(count, start, end, duration, frames):
    density = target(Annotation(start=start, end=end, count=count), duration, frames)
    assert density.sum() == pytest.approx(count)
    assert density.min() >= -1e-12


def test_labelled_cycles_are_used_only_if_they_agree_with_the_count():
    cycles = ((0.0, 1.0), (1.0, 6.0))
    assert cycles_of(Annotation(start=0, end=6, count=2, cycles=cycles), 9).tolist() == [[0, 1], [1, 6]]
    assert cycles_of(Annotation(start=0, end=6, count=3, cycles=cycles), 9).tolist() == [
        [0, 2],
        [2, 4],
        [4, 6],
    ]


@given(st.integers(1, 20), st.floats(0, 3), st.floats(6, 10))
def test_reading_a_target_gives_its_label_back(count, start, end):
    rating = Annotation(start=start, end=end, count=count)
    (bout,) = read_density(target(rating, 10, 300), 30, 10).bouts
    assert bout.repetitions == pytest.approx(cycles_of(rating, 10).mean(axis=1), abs=0.03)
    assert (bout.start, bout.end) == pytest.approx((start, end), abs=0.1)


def test_a_pause_parts_bouts():
    density = sum(target(Annotation(start=start, end=start + 4, count=4), 20, 600) for start in (1, 14))
    bouts = read_density(density, 30, 10).bouts
    np.testing.assert_allclose([(bout.start, bout.end) for bout in bouts], [(1, 5), (14, 18)], atol=0.05)


def test_an_idle_hour_adds_up_to_nothing():
    assert read_density(np.full(3600 * 30, 2e-4), 30, 10).count == 0
