"""What people run instead of ovpipe, and the encoder's own limit. bench/extraction.py times each.

As a script it runs the DataLoader, so that start-up is timed too: rivals.py READER ENCODER CLIPS.json
"""

import json
import os
import sys
import time
from copy import deepcopy
from pathlib import Path

import av
import numpy as np
import torch

from ovpipe.models.devices import choose_device, multiplies_bfloat16
from ovpipe.models.encoders import find_encoder

PIECE_SECONDS = 64
DEVICE = choose_device()
CPU_DTYPE = torch.bfloat16 if multiplies_bfloat16(torch.device("cpu")) else torch.float32
FASTEST_DTYPE = torch.float16 if DEVICE.type == "cuda" else CPU_DTYPE
BATCH_FRAMES = 256 if DEVICE.type == "cuda" else 32


def frame_numbers(spec, start, end, source_fps):
    return (np.arange(start, end - 1e-6, 1 / (spec.fps * spec.frames_per_row)) * source_fps + 1e-6).astype(
        int
    )


def into_windows(frames, spec):
    filling = frames[-1:].expand(-len(frames) % spec.window, *frames.shape[1:])
    return torch.cat([frames, filling]).unflatten(0, (-1, spec.window))


def serial(spec, model, clips, seconds):
    """The usual script: OpenCV, Pillow, batches of 64 in fp32. It stops after about `seconds`."""
    import cv2
    from PIL import Image
    from torchvision import transforms

    framing = spec.framing
    resize = transforms.Resize(framing.shortest_edge, transforms.InterpolationMode(framing.interpolation))
    normalise = transforms.Normalize(framing.mean, framing.std)
    transform = transforms.Compose(
        [resize, transforms.CenterCrop(framing.size), transforms.ToTensor(), normalise]
    )
    yield
    began = time.monotonic()
    for path, start, end in clips:
        capture, batch = cv2.VideoCapture(path), []
        numbers = frame_numbers(spec, start, end, capture.get(cv2.CAP_PROP_FPS))
        capture.set(cv2.CAP_PROP_POS_FRAMES, numbers[0])
        for number, step in zip(numbers, np.diff(numbers, prepend=numbers[0] - 1), strict=True):
            for _ in range(step):
                capture.grab()
            batch.append(transform(Image.fromarray(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))))
            if len(batch) == 64 or number == numbers[-1]:
                spec.encode(model, into_windows(torch.stack(batch), spec).to(DEVICE)).cpu()
                yield len(batch)
                batch = []
                if time.monotonic() - began > seconds:
                    return


class Pieces(torch.utils.data.Dataset):
    """All files of a workload have one size, so these rivals look it up only once."""

    def __init__(self, spec, clips, reader):
        self.spec, self.open = spec, READERS[reader]
        self.pieces = [
            (path, first, min(first + PIECE_SECONDS, end))
            for path, start, end in clips
            for first in np.arange(start, end, PIECE_SECONDS)
        ]
        with av.open(clips[0][0]) as container:
            video, edge = container.streams.video[0], spec.framing.shortest_edge
            self.size, self.source_fps = (edge, edge * video.width // video.height), float(video.average_rate)
        self.path = self.read = None

    def __len__(self):
        return len(self.pieces)

    def __getitem__(self, index):
        path, start, end = self.pieces[index]
        if path != self.path:
            self.path, self.read = path, self.open(path, *self.size)
        frames, side = (
            self.read(frame_numbers(self.spec, start, end, self.source_fps)),
            self.spec.framing.size,
        )
        left = (frames.shape[2] - side) // 2
        return into_windows(frames[:, :side, left : left + side], self.spec), len(frames)


def open_with_decord(path, height, width):
    import decord

    reader = decord.VideoReader(path, num_threads=1, width=width, height=height)
    return lambda numbers: torch.from_numpy(reader.get_batch(numbers).asnumpy())


def open_with_torchcodec(path, height, width):
    from torchcodec import decoders, transforms

    resize = [transforms.Resize((height, width))]
    decoder = decoders.VideoDecoder(path, dimension_order="NHWC", seek_mode="approximate", transforms=resize)
    return lambda numbers: decoder.get_frames_at(numbers.tolist()).data


READERS = {"decord": open_with_decord, "torchcodec": open_with_torchcodec}


def loader(spec, model, clips, reader):
    """A good engineer's loop: a worker a core, resizing as it decodes, pinned memory, autocast."""
    workers, on_gpu = len(os.sched_getaffinity(0)), DEVICE.type == "cuda"
    pieces = torch.utils.data.DataLoader(
        Pieces(spec, clips, reader), None, num_workers=workers, pin_memory=on_gpu, in_order=False
    )
    mean, std = torch.tensor([spec.framing.mean, spec.framing.std], device=DEVICE)[..., None, None] * 255
    waiting, outputs, stream = [], [], iter(pieces)
    yield
    for position, (windows, frames) in enumerate(stream, 1):
        waiting.append(windows.to(DEVICE, non_blocking=True))
        while sum(map(len, waiting)) * spec.window >= (1 if position == len(pieces) else BATCH_FRAMES):
            pixels, size = torch.cat(waiting), BATCH_FRAMES // spec.window
            waiting = [pixels[size:]]
            with torch.autocast(DEVICE.type, FASTEST_DTYPE, enabled=torch.float32 != FASTEST_DTYPE):
                rows = spec.encode(model, (pixels[:size].permute(0, 1, 4, 2, 3) - mean) / std)
            outputs = [*outputs[-4:], rows.half().to("cpu", non_blocking=True)]
        yield frames


def encoder(spec, model, seconds):
    """The stock model in its fastest precision, compiled on a GPU, on frames that are already there."""
    model = deepcopy(model).to(FASTEST_DTYPE)
    forward = torch.compile(spec.encode) if DEVICE.type == "cuda" else spec.encode
    side = spec.framing.size
    pixels = torch.randn(BATCH_FRAMES // spec.window, spec.window, 3, side, side).to(DEVICE, FASTEST_DTYPE)
    forward(model, pixels).cpu()
    yield
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        forward(model, pixels)
        yield BATCH_FRAMES


@torch.no_grad()
def time_steps(steps):
    """The frames that a rival encoded, and the seconds that it took after its set-up."""
    next(steps)  # Set-up ends at the first yield.
    began = time.monotonic()
    frames = sum(steps)
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return frames, time.monotonic() - began


def main(reader, encoder_name, clips_file):
    spec, clips = find_encoder(encoder_name), json.loads(Path(clips_file).read_text())
    print(*time_steps(loader(spec, spec.load().to(DEVICE), clips, reader)))


if __name__ == "__main__":
    main(*sys.argv[1:])
