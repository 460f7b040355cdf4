"""One npy file a video, with annotations, as ActionFormer and OpenTAD read them."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from ovpipe.pipeline.datasets import Annotation, Video
from ovpipe.pipeline.storage import Store
from ovpipe.pipeline.storage.files import write_json
from ovpipe.pipeline.storage.tars import npy_bytes

ANNOTATIONS_FILE = "annotations.json"
# Both tools count in whole frames. Rows are taken by time, so each is said to span this many.
STRIDE = 100

logger = logging.getLogger(__name__)


def write_npy(store: Store, folder: Path) -> dict[str, dict[str, Any]]:
    """Returns each file's video, with its times unless they follow from the rate."""
    files, features = {}, store.feature_set
    for record in store.values():
        name, times = f"{file_stem(record.id)}.npy", record.times
        (folder / name).write_bytes(npy_bytes(record.features))
        regular = np.array_equal(times, features.times(len(times)))
        files[name] = {record.id: None if regular else times.tolist()}
    videos = [video for video in store.dataset.videos if video.id in store]
    labels = sorted(
        {each.label for video in store.dataset.videos for each in video.annotations if each.label}
    )
    if empty := sum(_is_empty(each) for video in videos for each in video.annotations if each.label):
        logger.info("Segments of no length are left out of %s: %s.", ANNOTATIONS_FILE, f"{empty:,}")
    numbers = {label: number for number, label in enumerate(labels)}
    database = {file_stem(video.id): _annotations(video, store, numbers) for video in videos}
    write_json(folder / ANNOTATIONS_FILE, {"database": database})
    return dict(sorted(files.items()))


def file_stem(video: str) -> str:
    """An id as one file name: it may hold slashes, or start with a dot."""
    return re.sub(r"^\.|[%/\\\0]", lambda match: f"%{ord(match[0]):02X}", video)


def config_advice(store: Store) -> str:
    features = store.feature_set
    offset = round(features.times(1)[0] * features.fps * STRIDE)
    # With no rate in its config, each tool takes each video's own from the annotations.
    one_rate = all(record.fps == features.fps for record in store.in_stored_order())
    fps = f"{features.fps * STRIDE:g}" if one_rate else None
    return (
        f"With {ANNOTATIONS_FILE}, whose subsets are train, val and test:\n"
        f"ActionFormer: feat_stride: {STRIDE}, num_frames: {2 * offset}, default_fps: {fps or 'null'}, "
        f"input_dim: {features.row_shape[-1]}\n"
        f"OpenTAD: feature_stride={STRIDE}, sample_stride=1, offset_frames={offset}, fps={fps or -1}"
        + ("\nBoth take one vector a row, so average the grid first." if len(features.row_shape) > 1 else "")
    )


def _annotations(video: Video, store: Store, numbers: dict[str, int]) -> dict[str, Any]:
    rows, fps = store[video.id].rows, store[video.id].fps
    actions = [
        {
            "label": each.label,
            "label_id": numbers[each.label],
            "segment": [each.start or 0, rows / fps if each.end is None else each.end],
        }
        for each in video.annotations
        if each.label and not _is_empty(each)
    ]
    timing = {"duration": rows / fps, "frame": rows * STRIDE, "fps": fps * STRIDE}
    return {"subset": video.split or "none", **timing, "annotations": actions}


def _is_empty(annotation: Annotation) -> bool:
    """As ActivityNet's [0, 0] segments are, and those that end before they start."""
    return annotation.end is not None and annotation.end <= (annotation.start or 0)
