"""Frozen encoders. Finding one does not import torch, so that a run with nothing to do starts at once."""

from ovpipe.models.encoders.catalog import find_encoder
from ovpipe.models.encoders.spec import EncoderSpec, Framing

__all__ = ["EncoderSpec", "Framing", "find_encoder"]
