"""From a file to the frames on screen at given times. Nothing here imports torch."""

from ovpipe.pipeline.decoding.container import DecodeError
from ovpipe.pipeline.decoding.sampling import read_frames

__all__ = ["DecodeError", "read_frames"]
