import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovpipe.pipeline.scoring.counting import Answer, always, best_constant, score_counts


def values(answers):
    return {name: estimate.value for name, estimate in score_counts(answers).items()}


def test_metrics_by_hand():
    answers = [
        Answer("a", 4, 4, (0, 2), (0, 4)),
        Answer("b", 6, 5, (1, 3), (1, 3)),
        Answer("c", 0, 2, None, (1, 3)),
        Answer("d", 3, 0),
    ]
    expected = {"MAE": (0 + 0.2 + 1 + 3) / 4, "OBOE": 0.5, "OBZE": 0.75, "RMSE": 3.5**0.5, "IoU": 0.5}
    assert values(answers) == pytest.approx(expected)


def test_a_video_with_many_raters_weighs_no_more():
    assert values([Answer("a", 1, 1)] * 3 + [Answer("b", 0, 4)])["MAE"] == 0.5


def test_the_interval_is_the_binomial_one():
    estimate = score_counts([Answer(str(n), n % 2, 0) for n in range(400)])["OBZE"]
    assert (estimate.low, estimate.high) == pytest.approx((0.451, 0.549), abs=0.008)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 9)), min_size=1, max_size=12))
def test_no_constant_beats_the_best(ratings):
    def error(guess):
        videos = {video: [true for name, true in ratings if name == video] for video, _ in ratings}
        return sum(abs(guess - true) / max(true, 1) / len(each) for each in videos.values() for true in each)

    answers = [Answer(video, 0, true) for video, true in ratings]
    best = best_constant(answers)
    assert error(best) == pytest.approx(min(map(error, range(10))))
    assert {answer.predicted for answer in always(best, answers)} == {best}
