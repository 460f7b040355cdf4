"""Arrays that are slow to compute and can always be computed again."""

import hashlib
import io
import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from ovpipe.pipeline.storage.files import write_atomically

logger = logging.getLogger(__name__)


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ovpipe"


def cached_array(folder: Path, key: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """`key` is JSON data that names everything the array depends on."""
    path = folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]}.npz"
    with suppress(Exception):  # A file that is absent, or damaged in any way, is made again.
        return np.load(io.BytesIO(path.read_bytes()))["values"]
    values = compute()
    np.savez(content := io.BytesIO(), values=values)
    try:
        write_atomically(path, content.getvalue())
    except OSError as error:
        logger.warning("Cannot keep a cache in %s: %s.", folder, error.strerror)
    return values
