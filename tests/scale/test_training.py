"""Both heads, from WebDataset shards and under torchrun."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline import export_features, train_counter, train_csp
from ovpipe.pipeline.datasets import Annotation, Dataset, Video
from ovpipe.pipeline.storage import FeatureSet, save_features

VIDEOS = 12
SCHEDULE = ["schedule.steps=6", "schedule.batch_size=4"]
CHANGES = {
    "csp": [*SCHEDULE, "epochs=0", 'concepts.sources=["scenes"]', "concepts.count=9"],
    "counter": [*SCHEDULE, "model.width=16"],
}
UNDER_TORCHRUN = """
import json, os, sys
from pathlib import Path
import torch
from ovpipe.pipeline import train_counter, train_csp
from ovpipe.pipeline.training import epochs, loop

rank, changes, seen = os.environ["RANK"], json.loads(sys.argv[1]), []
draw, descend = epochs.Epochs.batch, loop._descend
epochs.Epochs.batch = lambda self, number, size: seen.append(draw(self, number, size)) or seen[-1]
for head, train, recipe in (("csp", train_csp, "quick"), ("counter", train_counter, "small")):
    path = f"{head}{rank}.pt"
    loop._descend = lambda model, *rest: (descend(model, *rest), torch.save(model.state_dict(), path))
    train(store="shards", recipe=recipe, changes=changes[head], out=head, device="cpu")
    Path(f"{head}{rank}.json").write_text(json.dumps(seen))
    seen.clear()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_clip):
    folder, rng = tmp_path_factory.mktemp("training"), np.random.default_rng(0)
    made_by = FeatureSet.of(find_encoder(tiny_clip))
    videos = tuple(
        Video(str(n), split="train", annotations=(Annotation("ab"[n < 3], 1, 4), Annotation(count=2 + n % 3)))
        for n in range(VIDEOS)
    )
    rows = {video.id: (rng.normal(size=(30, 16)), made_by.times(30)) for video in videos}
    save_features(folder / "store", Dataset("set", videos), made_by, rows)
    export_features(folder / "shards", format="webdataset", store=folder / "store", shards=3)
    return folder


@pytest.mark.parametrize(
    ("head", "train", "recipe"), [("csp", train_csp, "quick"), ("counter", train_counter, "small")]
)
def test_shards_and_zarr_train_the_same_weights(folder, tmp_path, head, train, recipe):
    from_zarr, from_shards = (
        train(store=folder / name, recipe=recipe, changes=CHANGES[head], out=tmp_path / name, device="cpu")
        for name in ("store", "shards")
    )
    assert from_zarr.checkpoint.path.read_bytes() == from_shards.checkpoint.path.read_bytes()


def test_under_torchrun_each_sample_is_seen_once_an_epoch(folder):
    (folder / "train.py").write_text(UNDER_TORCHRUN)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run(
        [*launch, "--nproc-per-node", "2", "train.py", json.dumps(CHANGES)], cwd=folder, check=True
    )
    for head in CHANGES:
        by_rank = np.array([json.loads((folder / f"{head}{rank}.json").read_text()) for rank in (0, 1)])
        for epoch in by_rank.swapaxes(0, 1).reshape(2, VIDEOS):
            assert Counter(epoch) == Counter(range(VIDEOS))
        torch.testing.assert_close(
            *(torch.load(folder / f"{head}{rank}.pt") for rank in (0, 1)), rtol=0, atol=0
        )
        assert (folder / head / "model.safetensors").exists()
