"""Rows of whole frames, which show the edges that CLIP's centre crop hides: 44% of a 16:9 frame."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from ovpipe.models.encoders.spec import WHOLE_SUFFIX
from ovpipe.pipeline.extraction import Extractor, Failure
from ovpipe.pipeline.search.scanning import Scan, scan_rows
from ovpipe.pipeline.storage import FeatureSet, Record
from ovpipe.pipeline.storage.cache import cache_limit
from ovpipe.pipeline.storage.choosing import FeatureSource
from ovpipe.pipeline.storage.layout import FeatureFolder, list_feature_folders

logger = logging.getLogger(__name__)

FPS = 1  # As `detect` has them for long videos, so that the two share their cached rows.
MOST_SECONDS_UNASKED = 3600


def shows_whole_frames(feature_set: FeatureSet) -> bool:
    return "framing" in feature_set.settings and feature_set.settings["framing"]["shortest_edge"] is None


def stored_beside(cropped: FeatureSource) -> list[FeatureFolder]:
    """The rows of whole frames that the same store holds from the same weights."""
    if not isinstance(cropped, FeatureFolder) or shows_whole_frames(cropped.feature_set):
        return []
    return [
        folder
        for folder in list_feature_folders(cropped.root)
        if folder.feature_set.weights == cropped.feature_set.weights
        and shows_whole_frames(folder.feature_set)
    ]


def encodes_unasked(cropped: FeatureSource, lacking: Iterable[Record]) -> bool:
    """Only a user's own videos, and only if that is quick and can be kept. Otherwise the user is told."""
    if not (cropped.origin and cropped.feature_set.family == "clip"):
        return False
    seconds = sum(record.rows for record in lacking) / cropped.feature_set.fps
    if seconds <= MOST_SECONDS_UNASKED and cache_limit():
        return True
    logger.info(
        "%s: searching only the middle of each frame. --whole-frames adds the edges.", cropped.dataset
    )
    return False


def scan_whole_frames(
    cropped: FeatureSource, ids: Collection[str], query: np.ndarray, device: str | None
) -> Scan:
    """The rows come from the user's cache, or else from the files. A video that gives none is left out."""
    extractor = Extractor(cropped.feature_set.encoder + WHOLE_SUFFIX, fps=FPS, device=device)
    wanted = (video for video in cropped.read_dataset().videos if video.id in ids)
    videos = [video for video in wanted if video.path and Path(video.path).exists()]
    if not all(map(extractor.known, videos)):
        logger.info(
            "%s: encoding whole frames, to search the edges too. Later searches reuse them, "
            "and --no-whole-frames skips this.",
            cropped.dataset,
        )
    read = ((video.id, rows) for video, rows in extractor.each(videos) if not isinstance(rows, Failure))
    scan = scan_rows(read, FPS, query)
    if unread := len(ids) - len(scan.best):
        logger.warning(
            "%s: searching only the middle of the frame where the file cannot be read: %d of %d videos.",
            cropped.dataset,
            unread,
            len(ids),
        )
    return scan
