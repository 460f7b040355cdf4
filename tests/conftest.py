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
