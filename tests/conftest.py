import logging
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
from hypothesis import settings
from random_weights import TINY_CLIP, save_clip

from ovpipe import cli

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests leave the user's embeddings alone. Hugging Face's cache, found on import, stays where it is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def require():
    """Skip without something that the checkout cannot hold. CI has it all, so there a skip is a failure."""
    absent = pytest.fail if os.environ.get("CI") else pytest.skip
    return lambda present, reason: present or absent(reason)


@pytest.fixture(scope="session")
def data(require):
    """Third-party videos and annotations, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    require(folder.is_dir(), f"no third-party test data in {folder}")
    return folder


@pytest.fixture(scope="session")
def ffmpeg_installed(require):
    require(shutil.which("ffmpeg"), "the ffmpeg program is not installed")


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """The name of an open_clip model that is quick to run. Its weights are random."""
    return str(save_clip(tmp_path_factory.mktemp("tiny-clip"), TINY_CLIP))


@pytest.fixture
def small_models(monkeypatch, tiny_clip):
    """Every CLIP is the tiny one, BERT is left out, and training takes one step."""

    from ovpipe.models.encoders.families.clip import Clip
    from ovpipe.pipeline.training import loop

    def fit(*parts, schedule, **options):
        return loop.fit(*parts, schedule=replace(schedule, steps=1, batch_size=2), **options)

    def embed(texts, *_):
        return np.ones((len(texts), 768), "f4")

    monkeypatch.setattr(Clip, "PRESETS", dict.fromkeys(Clip.PRESETS, Path(tiny_clip)))
    monkeypatch.setattr("ovpipe.pipeline.counting.descriptions.embed_with_bert", embed)
    for head in ("counting", "detection"):
        monkeypatch.setattr(f"ovpipe.pipeline.{head}.training.fit", fit)


@pytest.fixture
def ovpipe(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, and gives its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for name in ("handlers", "propagate", "level"):
        logger = logging.getLogger("ovpipe")
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ovpipe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run
