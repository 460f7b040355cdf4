"""Paths as users write them."""

import os
from pathlib import Path


def user_path(place: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. A shell leaves it in `--out=~/a`, and Python has no shell."""
    return Path(os.path.expanduser(place))  # noqa: PTH111 (pathlib raises for a name such as ~a.mp4)
