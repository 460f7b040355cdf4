"""Drawn frames as a video file."""

from collections.abc import Iterable
from pathlib import Path

import av
from PIL import Image

SIDE = 128


def write_video(path: Path, images: Iterable[Image.Image], fps: int) -> None:
    """Written once: rendering is seeded, and a file that is left alone needs no extracting again."""
    if path.exists():
        return
    partial = path.with_name(f".{path.name}")
    with av.open(str(partial), "w") as container:
        stream = container.add_stream("libx264", rate=fps, options={"preset": "veryfast", "threads": "1"})
        stream.width = stream.height = SIDE
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    partial.replace(path)
