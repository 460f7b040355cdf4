"""Arguments as users give them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar, cast

Name = TypeVar("Name", bound=str | Path)


def user_path(place: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. A shell leaves it in `--out=~/a`, and Python has no shell."""
    return Path(os.path.expanduser(place))  # noqa: PTH111 (pathlib raises for a name such as ~a.mp4)


def as_list(given: Iterable[Name] | Name) -> list[Name]:
    """One name or path, or several. A lone string would otherwise be read letter by letter."""
    return [cast(Name, given)] if isinstance(given, str | Path) else list(given)
