import gzip
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import webdataset
from stand_in import extract, snapshot, write_files

from ovpipe.errors import InputError
from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline import export_features, import_features, open_store
from ovpipe.pipeline.datasets import PROTOCOLS, Annotation, Dataset, Video
from ovpipe.pipeline.storage import DamagedStoreError, FeatureSet, save_features, tars
from ovpipe.pipeline.text.embedding import Embedder

IDS = ["plain", "a.b.c", "sub/é 50%", "../.hidden", *(f"v{number}" for number in range(5))]
ACTIONS = (Annotation("wave", 0.5, 1.0), Annotation("jump", 1.0, 1.5))
DATASET = Dataset(
    "set", tuple(Video(id, split="test" if "v" in id else "train", annotations=ACTIONS) for id in IDS)
)


def arrays(id):
    rows = 8 + IDS.index(id)
    times = np.arange(rows) ** 2 / 4 if id == "v0" else np.arange(rows) / 4
    return np.random.default_rng(rows).normal(size=(rows, 16)).astype("f2"), times


@pytest.fixture
def store(tmp_path, tiny_clip):
    save_features(
        tmp_path / "store", DATASET, FeatureSet.of(find_encoder(tiny_clip)), {id: arrays(id) for id in IDS}
    )
    return open_store(tmp_path / "store")


def assert_same(copy, store):
    assert (list(copy), copy.dataset, copy.feature_set) == (list(store), store.dataset, store.feature_set)
    for id in IDS:
        assert np.array_equal(copy[id].features, arrays(id)[0])
        assert np.array_equal(copy[id].times, arrays(id)[1])
        assert np.array_equal(copy[id].read(2, 7), arrays(id)[0][2:7])


def test_the_stock_library_reads_the_shards(store, tmp_path):
    export_features(tmp_path / "out", format="webdataset", store=store.root, shards=2)
    paths = sorted(map(str, tmp_path.glob("out/*.tar")))
    samples = list(webdataset.WebDataset(paths, shardshuffle=False).decode())
    assert (len(paths), sorted(sample["json"]["id"] for sample in samples)) == (4, sorted(IDS))
    for sample in samples:
        features, times = arrays(sample["json"]["id"])
        assert np.array_equal(sample["features.npy"], features)
        assert np.array_equal(sample["times.npy"], times)
        assert sample["json"]["annotations"][1] == {"label": "jump", "start": 1.0, "end": 1.5}
        assert np.allclose(sample["labels.npy"], Embedder(store.feature_set)(["wave", "jump"]), atol=1e-5)


def test_shards_open_as_a_store_and_damage_is_an_error(store, tmp_path, monkeypatch):
    monkeypatch.setattr(tars, "PIECE_BYTES", 100)
    export_features(tmp_path / "out", format="webdataset", store=store.root)
    assert_same(open_store(tmp_path / "out"), store)
    tar = tmp_path / "out/train-000000.tar"
    tar.write_bytes(tar.read_bytes().replace(arrays("plain")[0][3].tobytes(), bytes(32)))
    with pytest.raises(DamagedStoreError):
        _ = open_store(tmp_path / "out")["plain"].features


def test_shards_are_the_same_bytes_however_the_store_was_filled(store, tmp_path):
    for id in reversed(IDS):
        save_features(tmp_path / "other", DATASET, store.feature_set, {id: arrays(id)})
    export_features(tmp_path / "one", format="webdataset", store=store.root, shards=3)
    export_features(tmp_path / "one", format="webdataset", store=store.root)
    export_features(tmp_path / "two", format="webdataset", store=tmp_path / "other")
    one, two = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in ("one", "two")
    )
    assert one == two


def test_export_then_import_gives_everything_back(store, tmp_path):
    export_features(tmp_path / "out", format="npy", store=store.root)
    assert len(list(tmp_path.glob("out/[!.]*.npy"))) == len(IDS)
    assert import_features(tmp_path / "out", store=tmp_path / "again").imported == len(IDS)
    assert_same(open_store(tmp_path / "again"), store)


def test_the_advised_settings_put_rows_at_their_times(tmp_path):
    features = FeatureSet(encoder="i3d", weights="i3d", fps=7.5, row_shape=(16,), settings={"offset": 0.4})
    save_features(tmp_path / "store", DATASET, features, {"plain": (arrays("plain")[0], features.times(8))})
    advice = export_features(tmp_path / "out", format="npy", store=tmp_path / "store").advice
    assert "feat_stride: 100, num_frames: 600, default_fps: 750," in advice
    assert "feature_stride=100, sample_stride=1, offset_frames=300, fps=750" in advice
    video = json.loads((tmp_path / "out/annotations.json").read_text())["database"]["plain"]
    assert np.allclose((np.arange(8) * 100 + 300) / (video["frame"] / video["duration"]), features.times(8))
    assert video["annotations"][0] == {"label": "wave", "label_id": 1, "segment": [0.5, 1.0]}


def test_an_export_never_replaces_what_it_did_not_write(store, tmp_path):
    shutil.copytree(store.root, tmp_path / "mine")
    with pytest.raises(InputError, match="not an earlier export"):
        export_features(tmp_path / "mine", format="npy", store=store.root)
    export_features(tmp_path / "out", format="webdataset", store=store.root)
    with pytest.raises(InputError, match="another folder"):
        export_features(tmp_path / "out", format="npy", store=tmp_path / "out")


@pytest.mark.parametrize("format", ["webdataset", "npy"])
def test_a_users_files_in_an_export_outlive_the_next_one(store, tmp_path, format):
    export_features(out := tmp_path / "out", format="webdataset", store=store.root, shards=2)
    mine = {"backup-202401.tar": b"mine", "notes.npy": b"mine"}
    mine |= {"annotations.json": b"mine"} if format == "webdataset" else {}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    export_features(out, format=format, store=store.root)
    assert mine.items() <= snapshot(out).items()
    assert not (out / "train-000001.tar").exists()


def test_an_export_that_fails_leaves_the_last_one_whole(store, tmp_path):
    export_features(out := tmp_path / "out", format="webdataset", store=store.root)
    (out / "annotations.json").write_text("mine")
    before = snapshot(out)
    with pytest.raises(InputError, match=r"annotations\.json, which is not as ovpipe wrote it"):
        export_features(out, format="npy", store=store.root)
    next(store.root.rglob("features/c.*")).unlink()
    with pytest.raises(DamagedStoreError):
        export_features(out, format="webdataset", store=store.root)
    assert snapshot(out) == before


def test_annotations_that_a_user_has_edited_are_the_users(store, tmp_path):
    for _ in range(2):
        export_features(out := tmp_path / "out", format="npy", store=store.root)
    (out / "annotations.json").write_text("edited")
    with pytest.raises(InputError, match="Move that file"):
        export_features(out, format="npy", store=store.root)
    export_features(out, format="webdataset", store=store.root)
    assert (out / "annotations.json").read_text() == "edited"


def test_an_export_that_stops_while_it_replaces_the_last_is_mended_by_the_next(store, tmp_path, monkeypatch):
    def move_once(source, target):
        source.replace(target)
        raise KeyboardInterrupt

    export_features(out := tmp_path / "out", format="webdataset", store=store.root)
    before = snapshot(out)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ovpipe.pipeline.export.destination.move", move_once)
        export_features(out, format="npy", store=store.root)
    export_features(out, format="webdataset", store=store.root)
    assert snapshot(out) == before


@pytest.mark.parametrize("format", ["webdataset", "npy"])
def test_an_export_has_the_protocol_and_the_damage_and_no_local_path(tmp_path, format):
    clips = write_files(tmp_path / "clips", a=b"scratched")
    (clips / "l.csv").write_text(f"video,label,start,end\n{clips}/a.mp4,wave,0,0.5\n")
    (clips / "set.toml").write_text('annotations = "l.csv"\nprotocol = "activitynet"')
    extract(tmp_path / "store", clips / "set.toml")
    export_features(out := tmp_path / "out", format=format, store=tmp_path / "store")
    for name, content in snapshot(out).items():
        assert bytes(tmp_path) not in (gzip.decompress(content) if name.endswith(".gz") else content)
    if format == "npy":
        import_features(out, store=(out := tmp_path / "again"))
    assert open_store(out).dataset.protocol == PROTOCOLS["activitynet"]
    assert open_store(out)["a"].damaged == ((0.25, 0.5),)


def test_a_model_in_a_folder_is_exported_by_name_and_still_found_here(store, tmp_path, tiny_clip):
    export_features(out := tmp_path / "out", format="webdataset", store=store.root)
    assert tiny_clip.encode() not in gzip.decompress((out / "ovpipe-export.json.gz").read_bytes())
    assert open_store(out).feature_set.encoder == tiny_clip


def test_segments_of_no_length_are_left_out_of_the_annotations(store, tmp_path):
    notes = Annotation("wave", 0, 0), Annotation("wave", 1.5, 1), Annotation("wave", 0, 1), Annotation("jump")
    dataset = replace(DATASET, videos=(Video("plain", annotations=notes),))
    save_features(tmp_path / "other", dataset, store.feature_set, {"plain": arrays("plain")})
    export_features(tmp_path / "out", format="npy", store=tmp_path / "other")
    video = json.loads((tmp_path / "out/annotations.json").read_text())["database"]["plain"]
    assert [each["segment"] for each in video["annotations"]] == [[0, 1], [0, 2]]


def test_videos_that_were_imported_at_their_own_rates_keep_them(tmp_path):
    features = FeatureSet(encoder="i3d", weights="i3d", fps=7.5, row_shape=(16,))
    rows = {id: (arrays("plain")[0], np.arange(8) / fps) for id, fps in {"plain": 7.5, "v1": 6.25}.items()}
    save_features(tmp_path / "store", DATASET, features, rows)
    advice = export_features(tmp_path / "out", format="npy", store=tmp_path / "store").advice
    assert "default_fps: null," in advice
    assert "fps=-1" in advice
    videos = json.loads((tmp_path / "out/annotations.json").read_text())["database"]
    assert (videos["plain"]["fps"], videos["v1"]["fps"]) == (750, pytest.approx(625))
    assert videos["v1"]["duration"] == pytest.approx(8 / 6.25)
