"""How far the fast route's rows stray from fp32, on frames of real videos and on harder ones made from them.

The captions, slides, noise and darkness are drawn by this script.
"""

import argparse
import io
import random
from itertools import islice

import numpy as np
import torch
from PIL import Image, ImageDraw

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline.datasets import gather_videos
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.decoding.geometry import Geometry
from ovpipe.pipeline.extraction.encoding import Encoder
from ovpipe.pipeline.text.bank import read_concepts

CANDIDATES_A_SECOND, MOST_CANDIDATES_A_VIDEO = 3, 150


def real_frames(sources, framing, count, draws):
    frames = [
        Geometry(rgb.shape[1], rgb.shape[0]).frame(rgb, framing)
        for video in gather_videos(sources)
        for _, rgb in islice(read_frames(video.path, fps=CANDIDATES_A_SECOND), MOST_CANDIDATES_A_VIDEO)
    ]
    return draws.sample(frames, min(count, len(frames)))


def captioned(frame, phrases, draws):
    """On the frame or on a slide, in any colour, however hard to read."""
    ground, ink = (tuple(draws.randbytes(3)) for _ in range(2))
    image = Image.fromarray(frame) if draws.random() < 0.5 else Image.new("RGB", frame.shape[:2], ground)
    text = "\n".join(draws.sample(phrases, draws.choice([1, 2, 3, 10]))).title()
    corner = draws.randrange(40), draws.randrange(len(frame) * 3 // 4)
    ImageDraw.Draw(image).multiline_text(corner, text, ink, font_size=draws.randrange(9, 32))
    image.save(compressed := io.BytesIO(), "JPEG", quality=draws.randrange(40, 95))
    return np.asarray(Image.open(compressed))


def degraded(frame, draws):
    """Dark, noisy or flat."""
    gain, spread = draws.choice([(draws.uniform(0.05, 0.5), 0), (1, draws.uniform(5, 60)), (0, 0)])
    noise = np.random.default_rng(draws.getrandbits(32)).normal(0, spread, frame.shape)
    return (frame * gain + noise + (gain == 0) * frame[0, 0]).clip(0, 255).astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+")
    parser.add_argument("--encoder", default="clip")
    parser.add_argument("--frames", type=int, default=800, help="real ones; the hard ones add 30%%")
    options = parser.parse_args()
    encoder, draws = Encoder(find_encoder(options.encoder), torch.device("cpu")), random.Random(0)
    real, phrases = real_frames(options.videos, encoder.spec.framing, options.frames, draws), read_concepts()
    kinds = {
        "real": real,
        "captions and slides": [captioned(frame, phrases, draws) for frame in real[::4]],
        "dark, noisy or flat": [degraded(frame, draws) for frame in real[::20]],
    }
    print(
        f"| {encoder.description} | frames | median | worst 1% | worst | redone |\n|---|---|---|---|---|---|"
    )
    for kind, frames in kinds.items():
        pixels, before = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)[:, None], encoder.redone
        rows, exact = encoder(pixels).double(), encoder.redo_in_fp32(pixels).double()
        cosines = np.quantile(torch.cosine_similarity(rows, exact), [0.5, 0.01, 0])
        figures, redone = " | ".join(f"{each:.5f}" for each in cosines), encoder.redone - before
        print(f"| {kind} | {len(frames)} | {figures} | {redone / len(frames):.0%} |", flush=True)


if __name__ == "__main__":
    main()
