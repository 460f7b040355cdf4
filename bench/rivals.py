"""What people run instead of ovpipe, and the encoder's own limit. bench/extraction.py runs each.

Each prints the frames that it encoded, and the seconds that it took once the model was loaded.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch

from ovpipe.models.devices import choose_device
from ovpipe.models.encoders import find_encoder

PIECE_SECONDS = 64
DEVICE = choose_device()
HALF = torch.float16 if DEVICE.type == "cuda" else torch.bfloat16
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
    def __init__(self, spec, clips):
        self.spec = spec
        self.pieces = [
            (path, first, min(first + PIECE_SECONDS, end))
            for path, start, end in clips
            for first in np.arange(start, end, PIECE_SECONDS)
        ]
        self.path = self.reader = self.size = None

    def __len__(self):
        return len(self.pieces)

    def __getitem__(self, index):
        import decord

        path, start, end = self.pieces[index]
        edge, side = self.spec.framing.shortest_edge, self.spec.framing.size
        if self.size is None:  # All files of a workload have one size, so this rival looks only once.
            height, width, _ = decord.VideoReader(path, num_threads=1)[0].shape
            self.size = {"width": edge * width // height, "height": edge}
        if path != self.path:
            self.path, self.reader = path, decord.VideoReader(path, num_threads=1, **self.size)
        numbers = frame_numbers(self.spec, start, end, self.reader.get_avg_fps())
        frames = torch.from_numpy(self.reader.get_batch(numbers).asnumpy())
        left = (frames.shape[2] - side) // 2
        return into_windows(frames[:, :side, left : left + side], self.spec), len(frames)


def loader(spec, model, clips, seconds):
    """A good engineer's loop: a worker a core, decord resizing as it decodes, pinned memory, autocast."""
    workers, on_gpu = len(os.sched_getaffinity(0)), DEVICE.type == "cuda"
    pieces = torch.utils.data.DataLoader(
        Pieces(spec, clips), None, num_workers=workers, pin_memory=on_gpu, in_order=False
    )
    mean, std = torch.tensor([spec.framing.mean, spec.framing.std], device=DEVICE)[..., None, None] * 255
    waiting, outputs, stream = [], [], iter(pieces)
    yield
    for position, (windows, frames) in enumerate(stream, 1):
        waiting.append(windows.to(DEVICE, non_blocking=True))
        while sum(map(len, waiting)) * spec.window >= (1 if position == len(pieces) else BATCH_FRAMES):
            pixels, size = torch.cat(waiting), BATCH_FRAMES // spec.window
            waiting = [pixels[size:]]
            with torch.autocast(DEVICE.type, HALF):
                rows = spec.encode(model, (pixels[:size].permute(0, 1, 4, 2, 3) - mean) / std)
            outputs = [*outputs[-4:], rows.half().to("cpu", non_blocking=True)]
        yield frames


def encoder(spec, model, clips, seconds):
    """The stock model in half precision, compiled on a GPU, on frames that are already there."""
    model = model.to(HALF)
    forward = torch.compile(spec.encode) if DEVICE.type == "cuda" else spec.encode
    side = spec.framing.size
    pixels = torch.randn(BATCH_FRAMES // spec.window, spec.window, 3, side, side, device=DEVICE, dtype=HALF)
    forward(model, pixels).cpu()
    yield
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        forward(model, pixels)
        yield BATCH_FRAMES


@torch.no_grad()
def main(rival, encoder_name, clips_file, seconds):
    spec = find_encoder(encoder_name)
    contender = {"serial": serial, "loader": loader, "encoder": encoder}[rival]
    steps = contender(spec, spec.load().to(DEVICE), json.loads(Path(clips_file).read_text()), float(seconds))
    next(steps)  # Set-up ends at the first yield.
    began = time.monotonic()
    frames = sum(steps)
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    print(frames, time.monotonic() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
