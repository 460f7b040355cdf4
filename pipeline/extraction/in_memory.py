"""Features for an answer now, with no store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.decoding.pool import Broken
from ovpipe.pipeline.extraction.engine import Computed, Engine
from ovpipe.pipeline.extraction.jobs import Failure, Job, Machine
from ovpipe.pipeline.storage import FeatureSet


@dataclass(frozen=True)
class Encoded:
    video: Video
    features: np.ndarray
    times: np.ndarray


def encode_videos(
    videos: Sequence[Video],
    *,
    encoder: str = "clip",
    fps: float | None = None,
    grid: int | None = None,
    device: str | None = None,
) -> Iterator[Encoded | Failure]:
    """Yield one result for each video as it finishes. The rows are those that a store would hold."""
    spec = find_encoder(encoder, grid=grid)
    fps = FeatureSet.of(spec, fps).fps
    yield from (Failure(video, "missing: there is no such file") for video in videos if video.path is None)
    jobs = [Job(video, video.path) for video in videos if video.path]
    parts: dict[int, list[Computed]] = defaultdict(list)
    with Engine(jobs, spec, fps, Machine(device=device)) as engine:
        for result in engine.run():
            if isinstance(result, Broken):
                parts.pop(result.key, None)
                yield Failure(jobs[result.key].video, result.cause)
            elif result:
                parts[result.key].append(result)
                if result.finished:
                    ordered = sorted(parts.pop(result.key), key=lambda part: part.first_row)
                    features = np.concatenate([part.features for part in ordered])
                    yield Encoded(
                        jobs[result.key].video, features, np.concatenate([part.times for part in ordered])
                    )
