"""Small files: writes that survive a kill or a power cut, and telling when one has changed."""

import gzip
import json
import os
import secrets
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(content)
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    flush(path.parent)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    """Compresses when the name ends in .gz, which also gives the file a checksum."""
    if path.suffix == ".gz":
        content = gzip.compress(json.dumps(value).encode(), compresslevel=1, mtime=0)
    else:
        content = json.dumps(value, indent=2).encode()
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)


def read_json(path: Path) -> Any:
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


def file_version(path: str, window: tuple[float, float] | None = None) -> str | None:
    """Size and modification time, as make and rsync use. None if the file is not there."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib triples the cost, for each of 650,000 files)
    except FileNotFoundError:
        return None
    except OSError:
        return "unreadable"  # Reading it will name the cause.
    part = ":{!r}:{!r}".format(*map(float, window)) if window else ""
    return f"{status.st_size}:{status.st_mtime_ns}{part}"
