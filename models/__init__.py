"""Torch modules and their losses. Nothing here imports from `ovpipe.pipeline`."""
