"""Refuse work that the disk cannot hold."""

import logging
import shutil
from pathlib import Path

from rich.filesize import decimal

from ovpipe.errors import InputError
from ovpipe.pipeline.storage.feature_set import FeatureSet
from ovpipe.pipeline.storage.files import is_local

TIME_BYTES = 8
INDEX_BYTES = 100

logger = logging.getLogger(__name__)


def require_space(folder: Path, features: FeatureSet, *, rows: int, videos: int) -> None:
    """The size is before compression, whose saving is the margin for a rough count of rows."""
    size = rows * (features.row_bytes + TIME_BYTES) + videos * INDEX_BYTES
    if not is_local(folder):
        logger.info("Expecting about %s rows, %s.", f"{rows:,}", decimal(size))
        return
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"The features need about {decimal(size)}, and the disk of {folder} has "
            f"{decimal(free)} free. Free some space, write elsewhere, or lower --fps or --grid."
        )
    logger.info("Expecting about %s rows, %s; %s is free.", f"{rows:,}", decimal(size), decimal(free))
