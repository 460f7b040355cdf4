"""Files on a disk or in object storage: where they are, writes that survive a kill, and telling changes."""

import fcntl
import gzip
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from ovpipe.errors import InputError

PARTIAL_SUFFIX = ".partial"
UNREADABLE = "unreadable"
"""The version of a file that cannot be examined just now. Reading it will name the cause."""


def locate(place: Path | str) -> Path:
    """A folder, or an s3:// URL that behaves as one."""
    if not str(place).startswith("s3:"):
        if "://" in str(place):
            raise InputError(f"{place} is neither a folder nor an s3:// URL.")
        return Path(place).expanduser().absolute()
    try:
        import s3fs  # noqa: F401
        from botocore.exceptions import BotoCoreError
        from upath import UPath
    except ImportError as error:
        raise InputError('An s3:// URL needs more packages. Run `pip install ".[s3]"` in ovpipe.') from error
    # Listings are not cached, since other runs commit shards too.
    url = UPath("s3://" + str(place).removeprefix("s3:").lstrip("/"), use_listings_cache=False)
    try:
        url.fs.call_s3("head_bucket", Bucket=url.drive)
    except (BotoCoreError, OSError) as error:
        raise InputError(
            f"Cannot reach the bucket of {place}: {error}. "
            "Check that it exists, and AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from error
    return cast(Path, url)


def is_local(path: Path) -> bool:
    return isinstance(path, Path)


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    if not is_local(path):
        path.write_bytes(content)  # An object appears only when it is whole.
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        partial.write_bytes(content)
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    flush(path.parent)


@contextmanager
def exclusively(folder: Path, *, wait: bool) -> Iterator[None]:
    """Take turns with other runs. Object storage, read-only disks and some mounts have no locks to take."""
    with ExitStack() as stack:
        try:
            if is_local(folder):
                lock = stack.enter_context((folder / ".lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            if isinstance(error, BlockingIOError):
                raise
        yield


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_range(path: Path, start: int, size: int) -> bytes:
    if not is_local(path):
        return cast(Any, path).fs.cat_file(str(path), start=start, end=start + size)
    with path.open("rb") as file:
        return os.pread(file.fileno(), size, start)


def remove_tree(path: Path) -> None:
    with suppress(FileNotFoundError):
        if is_local(path):
            shutil.rmtree(path)
        else:
            for file in [each for each in path.rglob("*") if each.is_file()]:
                file.unlink()


def files_under(folder: Path) -> list[os.stat_result]:
    """The status of each file. Those that another run removes meanwhile are left out."""
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            found += [path.stat()] if path.is_file() else []
    return found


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
        return UNREADABLE
    part = ":{!r}:{!r}".format(*map(float, window)) if window else ""
    return f"{status.st_size}:{status.st_mtime_ns}{part}"
