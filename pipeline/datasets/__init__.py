"""Every dataset, built in or a user's own, read into one record type. Nothing here opens a video."""

from ovpipe.pipeline.datasets.annotations import read_annotations
from ovpipe.pipeline.datasets.readers.activitynet import plain_id
from ovpipe.pipeline.datasets.readers.ovr import is_consistent, ratings_agree
from ovpipe.pipeline.datasets.readers.repcount import in_seconds
from ovpipe.pipeline.datasets.records import Annotation, Dataset, Video
from ovpipe.pipeline.datasets.sources import load_dataset, load_datasets

__all__ = [
    "Annotation",
    "Dataset",
    "Video",
    "in_seconds",
    "is_consistent",
    "load_dataset",
    "load_datasets",
    "plain_id",
    "ratings_agree",
    "read_annotations",
]
