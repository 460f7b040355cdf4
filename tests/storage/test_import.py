import os

import numpy as np
import pytest
import torch

from ovpipe.errors import InputError
from ovpipe.pipeline import import_features, open_store

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "feats").mkdir()
    return tmp_path / "feats"


def run(folder, **options):
    return import_features(folder, encoder="i3d", fps=2, store=folder.parent / "store", **options)


def test_every_kind_of_file_gives_the_same_rows(folder):
    np.save(folder / "a.npy", np.asfortranarray(VALUES))
    np.savez(folder / "b.npz", feats=VALUES, fps=2)
    torch.save(torch.tensor(VALUES)[None].bfloat16(), folder / "c.pt")
    torch.save({"features": torch.tensor(VALUES, requires_grad=True)}, folder / "d.v2.PT")
    assert run(folder, offset=0.25).imported == 4
    store = open_store(folder.parent / "store", encoder="i3d")
    assert list(store) == ["a", "b", "c", "d.v2"]
    for record in store.values():
        assert np.array_equal(record.features, VALUES)
        assert record.times.tolist() == [0.25, 0.75, 1.25, 1.75]
    assert run(folder, offset=0.25).already_stored == 4


def test_times_in_the_file_are_kept(folder):
    np.savez(folder / "a.npz", rgb=VALUES, times=[1, 2, 4, 8])
    run(folder)
    assert open_store(folder.parent / "store")["a"].times.tolist() == [1, 2, 4, 8]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_files_fail_alone_and_nothing_in_them_runs(folder):
    for name in "ab":
        np.save(folder / f"{name}.npy", VALUES)
    np.save(folder / "object.npy", np.array([Trap(folder / "ran")]))
    torch.save(Trap(folder / "ran"), folder / "pickle.pt")
    np.save(folder / "huge.npy", VALUES * 1e6)
    np.save(folder / "wide.npy", np.ones((6, 5)))
    np.savez(folder / "when.npz", feats=VALUES, times=[0, 1, 2, np.inf])
    (folder / "junk.pt").write_text("junk")
    np.savez(folder / "two.npz", rgb=VALUES, flow=VALUES)
    (folder / "empty.npy").touch()
    outcome = run(folder)
    assert outcome.imported == 2
    assert {video: cause.partition(":")[0] for video, cause in outcome.failures.items()} == {
        "object": "unreadable",
        "pickle": "unreadable",
        "empty": "unreadable",
        "huge": "not finite",
        "wide": "wrong shape",
        "two": "ambiguous",
        "when": "bad times",
        "junk": "unreadable",
    }
    assert not (folder / "ran").exists()


def test_arrays_with_time_last_are_refused(folder):
    for length in (5, 6, 7):
        np.save(folder / f"{length}.npy", np.ones((16, length)))
    with pytest.raises(InputError, match="time last"):
        run(folder)


def test_published_features_get_their_labels_without_any_video(folder, data):
    np.save(folder / "v_--1DO2V4K74.npy", VALUES)
    run(folder, dataset="activitynet", annotations=data / "annotations/activitynet/v1-3")
    store = open_store(folder.parent / "store")
    (video,) = (video for video in store.dataset.videos if video.id in store)
    assert video.annotations[0].label == "Rock climbing"
