"""The demo from end to end, with a tiny CLIP, few clips and one step of training."""

import re
from functools import partial

import pytest

from ovpipe.pipeline.commands import demo
from ovpipe.pipeline.demo import visits


@pytest.mark.usefixtures("small_models")
def test_the_demo_scores_both_heads_and_counts_a_clip_with_no_training(ovpipe, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "COUNTING_CLIPS", 5)
    monkeypatch.setattr(visits, "render_detection_set", partial(visits.render_detection_set, videos=4))
    status, printed, messages = ovpipe("demo")
    assert status == 0, messages
    assert "no training (1)" in printed
    assert "shapes, test split. Clips: 1." in printed
    counted, *true = map(
        int, re.search(r"counts (\d+) in .* (\d+) times and .* (\d+) times", printed).groups()
    )
    assert min(abs(counted - each) for each in true) <= 1
    assert all((tmp_path / page).stat().st_size for page in printed.splitlines()[-len(demo.REPORTS) :])
