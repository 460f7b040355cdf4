"""Refuse work that the disk cannot hold."""

import logging
import shutil

from rich.filesize import decimal

from ovpipe.errors import InputError
from ovpipe.pipeline.storage.layout import Shelf

TIME_BYTES = 8
INDEX_BYTES = 100

logger = logging.getLogger(__name__)


def require_space(shelf: Shelf, *, rows: int, videos: int) -> None:
    """The size is before compression, whose saving is the margin for a rough count of rows."""
    size = rows * (shelf.feature_set.row_bytes + TIME_BYTES) + videos * INDEX_BYTES
    free = shutil.disk_usage(shelf.folder).free
    if size > free:
        raise InputError(
            f"The features need about {decimal(size)}, and the disk of {shelf.folder.parents[1]} has "
            f"{decimal(free)} free. Free some space, give another --store, or lower --fps or --grid."
        )
    logger.info("Expecting about %s rows, %s; %s is free.", f"{rows:,}", decimal(size), decimal(free))
