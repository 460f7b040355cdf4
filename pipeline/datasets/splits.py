"""The names of splits, and the seeded split for labels that state none."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

TEST_SHARE = 0.2
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(name: str | None) -> str | None:
    return SPLIT_NAMES.get(name.lower()) if name else None


def split_of_file(path: Path) -> str | None:
    """The split in a name such as countix_val.csv."""
    return next(filter(None, map(split_named, reversed(re.findall("[A-Za-z]+", path.stem)))), None)


def most_held_out(splits: Iterable[str | None]) -> str | None:
    return max(splits, key=(None, "train", "val", "test").index, default=None)


def draw_splits(ids: Iterable[str]) -> dict[str, str]:
    """`train` or `test` for each id, by a hash of the id alone, so that other rows do not move it.

    Where that would leave a side empty, the id nearest to that side crosses over.
    """
    draws = {id: int.from_bytes(hashlib.sha256(os.fsencode(id)).digest()[:8]) / 2**64 for id in ids}
    splits = {id: "test" if draw < TEST_SHARE else "train" for id, draw in draws.items()}
    if len(draws) > 1:
        splits[min(draws, key=draws.__getitem__)] = "test"
    if draws:
        splits[max(draws, key=draws.__getitem__)] = "train"
    return splits
