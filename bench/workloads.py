"""Videos shaped like the datasets that people extract: their codec, size, length and bit rate.

The footage is model-generated: a textured scene under a moving camera, with moving objects and sensor noise.
One group of pictures, the seed, is encoded and then repeated.
"""

import math
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

FPS = 30
CLIP_SECONDS = 10
WINDOW_SECONDS = 10 + 2 / 30
WINDOW_SPACING_SECONDS = 37
MOST_FILES = 10_000  # A file system limits the links to one file.
# These settings make encoding quick, and refer to frames as the defaults do, which most real clips keep.
ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "bf": "3", "refs": "3"},
    "libvpx-vp9": {"cpu-used": "5", "row-mt": "1"},
}


@dataclass(frozen=True)
class Workload:
    name: str
    width: int
    height: int
    kilobits: int
    seconds: int
    keyframe_seconds: int
    windowed: bool = False
    codec: str = "libx264"
    file: Path | None = None
    """A real video, in place of generated footage."""


def of_file(path):
    with av.open(path) as container:
        video = container.streams.video[0]
        seconds = float((video.frames - 1) / video.average_rate)  # Some readers lose the last frame.
        return Workload(Path(path).stem, video.width, video.height, 0, seconds, 0, file=Path(path).resolve())


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("thumos", 320, 180, 500, 180, 5),
        Workload("kinetics-256", 340, 256, 600, 10, 5),
        Workload("kinetics-720", 1280, 720, 2500, 10, 5),
        Workload("ego4d", 1920, 1440, 10_000, 300, 2, windowed=True, codec="libvpx-vp9"),
    ]
}


def _texture(rng, width, height):
    """Noise with the falling spectrum of a photograph."""
    image = np.zeros((height, width, 3), np.float32)
    for cells in (4, 12, 40, 130, 400):
        coarse = rng.integers(0, 256, (cells, cells, 3), np.uint8)
        image += (np.asarray(Image.fromarray(coarse).resize((width, height))) - 127.0) / cells**0.35
    return (image + 120).clip(8, 240).astype(np.uint8)


def _footage(width, height, seconds):
    rng = np.random.default_rng(0)
    scene = _texture(rng, width * 2, height * 2)
    side = height // 4
    objects = [(_texture(rng, side, side), rng.uniform(0.3, 2, 2)) for _ in range(4)]
    noise = rng.integers(0, 5, (height + 64, width + 64, 3), np.uint8)

    def swing(room, speed, second):
        return int(room * (1 + np.sin(speed * second)) / 2)

    for second in np.arange(seconds * FPS) / FPS:
        top, left = swing(height, 0.2, second), swing(width, 0.3, second)
        down, right = rng.integers(0, 64, 2)
        frame = scene[top : top + height, left : left + width].copy()
        for texture, speeds in objects:
            y, x = swing(height - side, speeds[0], second), swing(width - side, speeds[1], second)
            frame[y : y + side, x : x + side] = texture
        yield frame + noise[down : down + height, right : right + width]


def _encode_seed(workload, path):
    with av.open(path, "w") as container:
        options = ENCODER_OPTIONS[workload.codec] | {"g": str(workload.keyframe_seconds * FPS)}
        stream = container.add_stream(workload.codec, FPS, options)
        encoder = stream.codec_context
        encoder.width, encoder.height = workload.width, workload.height
        encoder.bit_rate, encoder.thread_type = workload.kilobits * 1000, "FRAME"
        for frame in _footage(workload.width, workload.height, workload.keyframe_seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())


def repeat(seed, path, times):
    """Write a video end to end several times, without encoding it again."""
    with av.open(path, "w") as output:
        stream = None
        for turn in range(times):
            with av.open(seed) as source:
                video = source.streams.video[0]
                stream = stream or output.add_stream_from_template(video)
                for packet in source.demux(video):
                    if packet.size:
                        packet.pts += turn * video.duration
                        packet.dts += turn * video.duration
                        packet.stream = stream
                        output.mux(packet)


def seed(workload, folder):
    path = Path(folder) / f"{workload.name}-seed.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _encode_seed(workload, path)
    return path


def make(workload, folder, seconds):
    """About that many seconds to sample, as (path, start, end) clips. The files are hard links to one."""
    if workload.windowed:
        wanted = math.ceil(seconds / WINDOW_SECONDS)
        starts = range(3, workload.seconds - 11, WINDOW_SPACING_SECONDS)[:wanted]
        length, files = workload.seconds, round(wanted / len(starts))
        spans = [(start, start + WINDOW_SECONDS) for start in starts]
    else:
        whole_clips = math.ceil(seconds / CLIP_SECONDS) * CLIP_SECONDS
        length = workload.seconds if workload.file else min(workload.seconds, whole_clips)
        files, spans = max(1, round(seconds / length)), [(0, length)]
    original = Path(folder, f"{workload.name}-{length:g}s.mp4")
    if workload.file:
        original = shutil.copyfile(workload.file, Path(folder, workload.file.name))
    elif not original.exists():
        repeat(seed(workload, folder), original, length // workload.keyframe_seconds)
    copies = Path(tempfile.mkdtemp(prefix=workload.name, dir=folder))
    paths = [copies / f"{index:05}{original.suffix}" for index in range(min(files, MOST_FILES))]
    for path in paths:
        os.link(original, path)
    return [(str(path), start, end) for path in paths for start, end in spans]
