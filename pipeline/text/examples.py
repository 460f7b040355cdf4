"""Examples to search by: a picture, or a stretch of a video, in the space of an encoder's rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.extraction import Extractor, Failure
from ovpipe.pipeline.vectors import unit

_TIME = r"\s*((?:\d+:){0,2}\d+(?:\.\d*)?)s?\s*"
STRETCH = re.compile(rf"(.+)@{_TIME}-{_TIME}")


@dataclass(frozen=True)
class Example:
    name: str
    """The file's stem, with the times as they were given."""
    vector: np.ndarray
    """The mean direction of its rows, at unit length."""
    video: Video


def embed_examples(extractor: Extractor, likes: Sequence[str]) -> list[Example]:
    """Each is `IMAGE`, `VIDEO` or `VIDEO@START-END`, with times in seconds or as `[H:]M:S`."""
    videos = [_locate(str(like)) for like in likes]
    return [Example(video.id, _embed(extractor, video), video) for video in videos]


def _locate(like: str) -> Video:
    stretch = None if user_path(like).exists() else STRETCH.fullmatch(like)
    path = user_path(stretch[1] if stretch else like).absolute()
    if not path.is_file():
        raise InputError(
            f"The example {like!r} is no file. Give IMAGE, VIDEO or VIDEO@START-END, as in a.mp4@3-7.5."
        )
    if not stretch:
        return Video(path.stem, str(path))
    start, end = _seconds(stretch[2]), _seconds(stretch[3])
    if end <= start:
        raise InputError(f"The example {like!r} must end after it starts.")
    return Video(f"{path.stem}@{stretch[2]}-{stretch[3]}", str(path), (start, end))


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.split(":"))))


def _embed(extractor: Extractor, video: Video) -> np.ndarray:
    if (picture := _read_picture(video)) is not None:
        rows = extractor(picture[None], frame_rate=extractor.feature_set.fps)
    else:
        ((_, result),) = extractor.each([video])
        if isinstance(result, Failure):
            raise result.as_error()
        rows = result
    return unit(unit(rows.features).mean(axis=0))


def _read_picture(video: Video) -> np.ndarray | None:
    """Upright, in RGB, on white. None for what moves."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(str(video.path)) as image:
            # A phone's JPEG can hold a second picture, and Pillow names MPEG video without reading it.
            if image.format == "MPEG" or (getattr(image, "is_animated", False) and image.format != "MPO"):
                return None
            if video.window:
                raise InputError(f"{video.path} is a picture, so it has no times. Leave out @START-END.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            white = Image.new("RGBA", upright.size, "white")
            return np.asarray(Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB"))
    except UnidentifiedImageError:
        return None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the picture {video.path}: {error}") from error
