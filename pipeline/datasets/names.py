"""Class names as datasets write them, and as a text encoder should read them."""

import re
import unicodedata
from collections.abc import Iterable


def as_phrase(name: str) -> str:
    """`CleanAndJerk` and `clean_and_jerk` both become `clean and jerk`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_", " ", name).lower().split())


def comparable(name: str) -> str:
    """Equal for names that differ only in case, spacing, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def distinct(names: Iterable[str]) -> list[str]:
    """The first spelling of each name, in order."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(comparable(name), name)
    return list(first.values())


def count_shared(names: Iterable[str], others: Iterable[str]) -> int:
    return len(set(map(comparable, names)) & set(map(comparable, others)))
