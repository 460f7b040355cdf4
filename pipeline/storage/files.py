"""Files on a disk or in object storage: where they are, locks, and writes that survive a kill."""

import gzip
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from ovpipe.arguments import user_path
from ovpipe.errors import InputError

PARTIAL_SUFFIX = ".partial"
SPARE_SUFFIX = ".spare"


def locate(place: Path | str) -> Path:
    """A folder, or an s3:// URL that behaves as one."""
    if not str(place).startswith("s3:"):
        if "://" in str(place):
            raise InputError(f"{place} is neither a folder nor an s3:// URL.")
        return user_path(place).absolute()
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
    """Take turns with other runs. Without `wait`, a lock that is taken raises TimeoutError."""
    from filelock import FileLock, Timeout  # Readers take no lock, and need not import asyncio for it.

    with ExitStack() as stack:
        try:
            if is_local(folder):
                stack.enter_context(FileLock(folder / ".lock", timeout=-1 if wait else 0))
        except Timeout:
            raise
        except (OSError, NotImplementedError):
            pass  # Read-only disks and some mounts have no locks, and neither has object storage.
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


def write_json(path: Path, value: Any, *, spare: bool = False) -> None:
    write_content(path, json.dumps(value, indent=None if path.suffix == ".gz" else 2).encode(), spare=spare)


def write_content(path: Path, content: bytes, *, spare: bool = False) -> None:
    """A name that ends in .gz is compressed, which also gives it a checksum. A spare is written first."""
    if path.suffix == ".gz":
        content = gzip.compress(content, compresslevel=1, mtime=0)
    for copy in (spare_of(path), path) if spare else (path,):
        if not copy.exists() or copy.read_bytes() != content:
            write_atomically(copy, content)


def read_json(path: Path) -> Any:
    return json.loads(read_content(path))  # Not msgspec's, which refuses file names that are not UTF-8.


def read_content(path: Path) -> bytes:
    content = path.read_bytes()
    return gzip.decompress(content) if path.name.removesuffix(SPARE_SUFFIX).endswith(".gz") else content


def spare_of(path: Path) -> Path:
    """The second copy of a file that describes rows, from which `ovpipe verify` can restore it."""
    return path.with_name(f".{path.name}{SPARE_SUFFIX}")


def move(source: Path, target: Path) -> None:
    """A file or a folder. A file replaces the one at `target`."""
    if is_local(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    elif source.is_dir():
        for child in list(source.iterdir()):
            move(child, target / child.name)
    else:
        cast(Any, source).fs.cp_file(str(source), str(target))  # `mv` would read [ and * as patterns.
        source.unlink()
