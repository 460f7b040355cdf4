"""From videos to features. torch is imported only once there is a frame to encode."""

from ovpipe.pipeline.extraction.features import Extraction, extract_features
from ovpipe.pipeline.extraction.in_memory import Encoded, encode_videos
from ovpipe.pipeline.extraction.jobs import Failure

__all__ = ["Encoded", "Extraction", "Failure", "encode_videos", "extract_features"]
