"""How often a search finds an action that lies outside the encoder's centre crop.

The middle frame of each UCF101 clip fills a wide frame, or is pasted near the edge of a wide or an upright
frame of other footage. For its class name, it is ranked against the frames of the other classes.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ovpipe.pipeline import Extractor
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.search.query import PROMPTS
from ovpipe.pipeline.text.embedding import Embedder
from ovpipe.pipeline.vectors import unit

TOP = 5
# The size of the frame, the size of the action in it, and the places that its corner takes in turn.
LAYOUTS = {
    "filling a wide frame": ((640, 360), (640, 360), [(0, 0)]),
    "at the side of a wide frame": ((640, 360), (140, 180), [(0, 100), (500, 100)]),
    "at the end of an upright frame": ((360, 640), (250, 140), [(55, 0), (55, 500)]),
}


def middle_frame(path):
    frames = [rgb for _, rgb in read_frames(path, fps=1)]
    return Image.fromarray(frames[len(frames) // 2])


def compose(actions, backgrounds, frame_size, action_size, corners):
    for number, action in enumerate(actions):
        frame = ImageOps.fit(backgrounds[number % len(backgrounds)], frame_size)
        frame.paste(ImageOps.fit(action, action_size), corners[number % len(corners)])
        yield np.asarray(frame)


def share_found(cosines, classes):
    """`cosines` are (frames, frames): each frame against the name of each frame's class."""
    ahead = (cosines > cosines.diagonal()) & (classes[:, None] != classes)
    return np.mean(ahead.sum(axis=0) < TOP)


def read_arguments(description):
    """The encoder, the pictures of actions, their classes, and the backgrounds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("actions", type=Path, help="UCF101 clips, in a folder for each class")
    parser.add_argument("backgrounds", type=Path, help="a folder of other videos")
    parser.add_argument("--encoder", default="clip-b32")
    arguments = parser.parse_args()
    paths = sorted(arguments.actions.glob("*/*.avi"))
    actions, classes = list(map(middle_frame, paths)), np.array([path.parent.name for path in paths])
    others = sorted(arguments.backgrounds.rglob("*.mp4"))[:20]
    backgrounds = [Image.fromarray(next(read_frames(path, fps=1))[1]) for path in others]
    return arguments.encoder, actions, classes, backgrounds


def main():
    encoder, actions, classes, backgrounds = read_arguments(__doc__)
    extractors = [Extractor(encoder + suffix, fps=1, cache=False) for suffix in ("", "+whole")]
    names = Embedder(extractors[0].feature_set)(classes.tolist(), PROMPTS)
    for title, layout in LAYOUTS.items():
        frames = np.stack(list(compose(actions, backgrounds, *layout)))
        cropped, whole = (unit(extract(frames, frame_rate=1).features) @ names.T for extract in extractors)
        alone, both = (share_found(each, classes) for each in (cropped, np.maximum(cropped, whole)))
        print(f"{title}: in the top {TOP}, {alone:.0%} from the crop and {both:.0%} with whole frames")


if __name__ == "__main__":
    main()
