"""WebDataset shards: one sample a video, with its features, times, labels and text embeddings."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.export.texts import embed_texts
from ovpipe.pipeline.storage import Store
from ovpipe.pipeline.storage.records import to_json
from ovpipe.pipeline.storage.rows import Rows, Stretches
from ovpipe.pipeline.storage.tars import add_sample, npy_bytes, writing_tar

SHARD_BYTES = 256 << 20
READERS = 8

logger = logging.getLogger(__name__)


def write_shards(store: Store, folder: Path, *, fewest: int, device: str | None) -> dict[str, dict[str, Any]]:
    """Returns each shard's index. The bytes do not depend on how the features were stored."""
    embeddings, shards, indexes = embed_texts(store, device), dict(_deal_out(store, fewest)), {}
    places = {record.id: place for place, record in enumerate(store.in_stored_order())}
    for number, (name, samples) in enumerate(shards.items(), start=1):
        # Videos that were stored together share their chunks, so they are read together.
        rows = _read(store, sorted((video.id for video in samples.values()), key=places.__getitem__))
        with writing_tar(folder / name) as tar:
            indexes[name] = {
                video.id: add_sample(
                    tar, key, rows.pop(video.id), _label_files(video, store[video.id].damaged, embeddings)
                )
                for key, video in samples.items()
            }
        logger.info("Wrote %s (%d of %d).", name, number, len(shards))
    return indexes


def _deal_out(store: Store, fewest: int) -> Iterator[tuple[str, dict[str, Video]]]:
    """Each shard's name, and its videos by their keys. A key ends at its first dot, so it cannot be an id."""
    labelled = {video.id: video for video in store.dataset.videos}
    splits: dict[str, list[Video]] = defaultdict(list)
    for video in (labelled.get(name) or Video(name) for name in store):
        splits[video.split or "all"].append(video)
    for split, videos in sorted(splits.items()):
        size = sum(store[video.id].rows for video in videos) * store.feature_set.row_bytes
        count = min(len(videos), max(fewest, math.ceil(size / SHARD_BYTES)))
        # Shuffled, because ids in order are often one class after another, and a reader's buffer is small.
        order = np.random.default_rng(0).permutation(len(videos))
        for number, positions in enumerate(np.array_split(order, count)):
            yield f"{split}-{number:06}.tar", {f"{split}-{at:09}": videos[at] for at in positions}


def _read(store: Store, ids: Sequence[str]) -> dict[str, Rows]:
    """Each thread takes one stretch of the videos, in order."""
    size = math.ceil(len(ids) / READERS)
    stretches = (ids[first : first + size] for first in range(0, len(ids), size))
    with ThreadPoolExecutor(READERS) as readers:
        return dict(chain(*readers.map(lambda some: [(id, store[id].load()) for id in some], stretches)))


def _label_files(
    video: Video, damaged: Stretches, embeddings: dict[str, dict[str, np.ndarray]]
) -> dict[str, bytes]:
    labels = to_json(video) | ({"damaged": damaged} if damaged else {})
    labels.pop("path", None)
    files = {"json": json.dumps(labels).encode()}
    for field, by_text in embeddings.items():
        blank = np.zeros_like(next(iter(by_text.values())))
        rows = [by_text.get(getattr(annotation, field), blank) for annotation in video.annotations]
        files[f"{field}s.npy"] = npy_bytes(np.array(rows, np.float32).reshape(-1, len(blank)))
    return files
