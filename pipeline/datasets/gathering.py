"""The videos of several sources as one list, for commands that answer at once and keep no store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.datasets.sources import load_datasets


def gather_videos(sources: Sequence[str | Path] | str | Path) -> list[Video]:
    """Two folders can each hold a clip.mp4. Such videos go by their paths."""
    datasets = load_datasets([sources] if isinstance(sources, str | Path) else sources)
    videos = [video for dataset in datasets for video in dataset.videos]
    uses = Counter(video.id for video in videos)
    return [video if uses[video.id] == 1 else replace(video, id=video.path or video.id) for video in videos]
