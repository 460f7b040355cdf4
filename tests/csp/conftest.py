"""A planted world: each word has its own direction, and a frame of an action points along its name."""

import re
import zlib

import numpy as np
import pytest

from ovpipe.models.encoders.families.clip import Clip
from ovpipe.pipeline.datasets import Annotation, Dataset, Video
from ovpipe.pipeline.storage import FeatureSet, save_features
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.vectors import unit

WIDTH, FPS = 64, 4.0
CLASSES = ("Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Gamma", "Hotel")
PROMPT_WORDS = {"a", "photo", "of", "video", "person", "doing"}


def embed_words(texts):
    def direction(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH)

    words = [
        [word for word in re.findall(r"\w+", text.lower()) if word not in PROMPT_WORDS] for text in texts
    ]
    return unit(np.array([sum(map(direction, each), np.zeros(WIDTH)) for each in words]))


embed_words.cuts = lambda text: False


class World:
    feature_set = FeatureSet(encoder="planted", weights="planted", fps=FPS, row_shape=(WIDTH,))
    classes = CLASSES
    embed = staticmethod(embed_words)
    quick = (
        "concepts.count=40",
        "model.blind_members=1",
        "model.query_width=16",
        "model.width=16",
        "model.levels=3",
        "windows.length=64",
        "windows.speeds=[1]",
    )

    @staticmethod
    def film(actions, seconds, seed=0):
        """(features, times) of an empty room in which the actions happen."""
        times = np.arange(0, seconds, 1 / FPS)
        rows = np.tile(embed_words(["empty room"]), (len(times), 1))
        for label, start, end in actions:
            rows[(start <= times) & (times < end)] = embed_words([label]) + 0.7 * embed_words(["motion"])
        return (rows + np.random.default_rng(seed).normal(0, 0.03, rows.shape)).astype(np.float16), times

    def videos(self):
        rng = np.random.default_rng(0)
        for index in range(24):
            starts = np.array([3.1, 14.1, 26.1]) + rng.integers(0, 4, 3)
            notes = tuple(
                Annotation(CLASSES[index % 8], start, start + rng.integers(3, 7)) for start in starts
            )
            yield Video(f"v{index:02}", split="train" if index < 16 else "test", annotations=notes)

    def save(self, store, labelled=None, *, name="own", without=(), feature_set=None):
        """The features always show `videos()`. `labelled` is what the store is told about them."""
        features = {
            video.id: self.film([(note.label, note.start, note.end) for note in video.annotations], 40, seed)
            for seed, video in enumerate(self.videos())
            if video.id not in without
        }
        dataset = Dataset(name, tuple(labelled or self.videos()))
        save_features(store, dataset, feature_set or self.feature_set, features)
        return store


@pytest.fixture
def world(monkeypatch, tmp_path):
    monkeypatch.setattr(Embedder, "_encoder", staticmethod(embed_words))
    monkeypatch.setattr(Embedder, "logit_scale", 100.0)
    monkeypatch.setattr(Clip, "PRESETS", {**Clip.PRESETS, "planted": tmp_path})
    monkeypatch.chdir(tmp_path)
    return World()
