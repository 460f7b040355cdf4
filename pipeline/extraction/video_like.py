"""Whatever a caller holds of a video, as a file that the decoders can open."""

import io
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, cast

import numpy as np

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.records import Video

VideoLike = Video | str | os.PathLike[str] | bytes | BinaryIO | np.ndarray


@contextmanager
def as_video(source: VideoLike, frame_rate: float | None = None) -> Iterator[Video]:
    """What is not on disk is kept in a temporary file until the block ends."""
    if isinstance(source, str | os.PathLike):
        yield video_at(source, frame_rate)
        return
    _check_rate(frame_rate, needed=isinstance(source, np.ndarray))
    if isinstance(source, Video):
        yield source
        return
    with tempfile.NamedTemporaryFile(prefix="ovpipe-") as file:
        if isinstance(source, np.ndarray):
            _write_frames(source, cast(float, frame_rate), file.name)
        elif isinstance(source, bytes | bytearray | memoryview):
            file.write(source)
        elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            _copy_whole(source, file)
        else:
            raise InputError(
                "A video is a path, bytes, a file opened in binary mode or a NumPy array of frames, "
                f"not {type(source).__name__}."
            )
        file.flush()
        yield Video("video", file.name)


def video_at(place: str | os.PathLike[str], frame_rate: float | None = None) -> Video:
    path = user_path(place).absolute()
    _check_rate(frame_rate, needed=path.is_dir())
    return Video(path.name if frame_rate else path.stem, str(path), frame_rate=frame_rate)


def _check_rate(frame_rate: float | None, *, needed: bool) -> None:
    if needed and (frame_rate is None or not 0 < frame_rate < math.inf):
        raise InputError(f"An array or a folder of frames needs a frame_rate above 0, not {frame_rate}.")
    if not needed and frame_rate is not None:
        raise InputError(
            "frame_rate is only for an array or a folder of frames. A video file states its own."
        )


def _copy_whole(source: BinaryIO, copy: IO[bytes]) -> None:
    """From its start, wherever the caller has left it. A stream gives what remains."""
    position = source.tell() if source.seekable() else None
    if position is not None:
        source.seek(0)
    shutil.copyfileobj(source, copy)
    if position is not None:
        source.seek(position)


def _write_frames(frames: np.ndarray, frame_rate: float, path: str) -> None:
    """Uncompressed, so that the encoder sees these very pixels."""
    import av

    from ovpipe.pipeline.decoding.clock import exact

    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise InputError(
            f"Frames must be RGB uint8, (frames, height, width, 3), not {frames.dtype} {frames.shape}."
        )
    with av.open(path, "w", format="mov") as container:
        stream = cast(av.VideoStream, container.add_stream("rawvideo", exact(frame_rate)))
        context = stream.codec_context
        context.height, context.width = frames.shape[1:3]
        # FFmpeg misreads lines of this format unless their bytes are a multiple of four.
        context.pix_fmt = "rgba" if context.width % 4 else "rgb24"
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))))
