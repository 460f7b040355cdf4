"""The meter blames the stage that held a run up."""

import pytest

from ovpipe.pipeline.extraction.meter import Meter


@pytest.mark.parametrize(
    ("seconds", "limit"),
    [
        ({"encoder_seconds": 8, "workers_decoding_seconds": 30}, "the encoder"),
        ({"encoder_seconds": 4, "workers_decoding_seconds": 30, "workers_resizing_seconds": 9}, "decoding"),
        ({"encoder_seconds": 4, "workers_decoding_seconds": 9, "workers_resizing_seconds": 30}, "resizing"),
        ({"encoder_seconds": 4, "workers_decoding_seconds": 9, "resizing_seconds": 5}, "resizing"),
        ({"encoder_seconds": 4, "workers_decoding_seconds": 9, "writing_seconds": 5}, "writing"),
    ],
)
def test_the_limit_of_a_ten_second_run(seconds, limit):
    assert Meter(seconds=10, **seconds).limit == limit


def test_the_time_left_follows_the_encoder_that_is_furthest_behind():
    assert Meter(seconds=2, frames=500, expected_frames=1000).seconds_left == 2
    assert Meter(seconds=2, frames=500, expected_frames=1000, slowest_share=0.1).seconds_left == 18
    assert Meter(seconds=2, frames=500, expected_frames=1000, slowest_share=0).seconds_left is None
    assert Meter(seconds=2, frames=500, expected_frames=400, slowest_share=1.25).seconds_left == 0
