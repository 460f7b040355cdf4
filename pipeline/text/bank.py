"""Lists of concepts: the built-in bank, a user's own list, or the class names of datasets."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import distinct, read_annotations, read_table, read_text

BUILT_IN = {file.stem: file for file in (Path(__file__).parents[2] / "manifests" / "concepts").glob("*.txt")}
MAX_CONCEPTS = 100_000


def read_concepts(sources: Sequence[str] = ("default",)) -> list[str]:
    """The distinct concepts of all the sources."""
    concepts = distinct(name for source in as_list(sources) for name in read_names(source))
    if not concepts:
        raise InputError("Name at least one list of concepts.")
    if len(concepts) > MAX_CONCEPTS:
        raise InputError(
            f"{len(concepts):,} concepts are over the limit of {MAX_CONCEPTS:,}. Shorten the list."
        )
    return concepts


def pick(names: Sequence[str], count: int, seed: str = "") -> list[int]:
    """The positions of `count` names, drawn by hash so that no library's random numbers can change them."""
    draws = [hashlib.sha256(f"{seed}{name}".encode()).digest() for name in names]
    return sorted(sorted(range(len(names)), key=draws.__getitem__)[:count])


def read_names(source: str | Path) -> list[str]:
    """A built-in list, a text file with one name a line, a CSV's `label` column, or annotations."""
    path = BUILT_IN.get(str(source), user_path(source))
    if path.is_dir() or path.suffix.lower() in (".json", ".jsonl", ".eaf", ".boris", ".toml"):
        names = [note.label for video in read_annotations(path) for note in video.annotations if note.label]
    elif path.suffix.lower() in (".csv", ".tsv"):
        names = [label for row in read_table(path, required=("label",)) if (label := row.get("label"))]
    else:
        names = _lines(read_text(path))
    if not names:
        raise InputError(f"{source} names no action. Write one on each line.")
    return names


def _lines(text: str) -> list[str]:
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]
