import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def require(present, reason):
    """Skip without something that the checkout cannot hold. CI has it all, so there a skip is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """Third-party videos and annotations, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    require(folder.is_dir(), f"no third-party test data in {folder}")
    return folder


@pytest.fixture(scope="session")
def ffmpeg_installed():
    require(shutil.which("ffmpeg"), "the ffmpeg program is not installed")


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """The name of an open_clip model that is quick to run. Its weights are random."""
    from random_weights import save_clip

    config = {
        "embed_dim": 16,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": 2, "width": 64, "head_width": 32, "patch_size": 8},
        "text_cfg": {"width": 16, "heads": 2, "layers": 1},
    }
    return str(save_clip(tmp_path_factory.mktemp("tiny-clip"), config))
