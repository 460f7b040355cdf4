"""A made-up counting dataset with exact labels: in each clip, two shapes repeat at different rates."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ovpipe.pipeline.demo.filming import SIDE, film_once

SECONDS = 6
FPS = 8
COUNTS = range(2, 10)
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Shape:
    description: str
    colour: str
    corners: int
    travel: tuple[float, float, float]
    """How far it goes in half a cycle: across, down, and in radius."""


SHAPES = (
    Shape("a red ball bounces", "red", 24, (0, 28, 0)),
    Shape("a blue square slides from side to side", "dodgerblue", 4, (28, 0, 0)),
    Shape("a yellow triangle grows and shrinks", "gold", 3, (0, 0, 14)),
    Shape("a green hexagon hops diagonally", "limegreen", 6, (20, 20, 0)),
)


@dataclass(frozen=True)
class Action:
    shape: Shape
    centre: np.ndarray
    count: int
    start: float
    end: float

    def draw(self, canvas: ImageDraw.ImageDraw, seconds: float) -> None:
        cycles = np.interp(seconds, (self.start, self.end), (0, self.count))
        across, down, growth = -np.cos(2 * np.pi * cycles) / 2 * np.array(self.shape.travel)
        x, y = self.centre
        canvas.regular_polygon(
            (x + across, y + down, 16 + growth), self.shape.corners, fill=self.shape.colour
        )


def render_counting_set(folder: Path | str, *, clips: int = 40) -> Path:
    """Write the clips, and return the path of their CSV. The last fifth are the test split."""
    labels = Path(folder) / "shapes.csv"
    labels.parent.mkdir(parents=True, exist_ok=True)
    with labels.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["video", "count", "start", "end", "description", "split"])
        for number in range(clips):
            rng = np.random.default_rng([0, number])
            name, actions = f"{number:04}.mp4", _draw_actions(rng)
            film_once(labels.with_name(name), _frames(actions, grey=int(rng.integers(20, 90))), FPS)
            split = "test" if number >= (1 - TEST_SHARE) * clips else "train"
            table.writerows(
                [name, one.count, one.start, one.end, one.shape.description, split] for one in actions
            )
    return labels


def _draw_actions(rng: np.random.Generator) -> list[Action]:
    first = rng.choice(COUNTS)
    far_from_first = [count for count in COUNTS if abs(count - first) > 2]  # No one guess fits both.
    second = rng.choice(far_from_first)
    shapes, quarters = rng.permutation(len(SHAPES)), rng.permutation(4)
    return [
        Action(
            SHAPES[shape],
            centre=(np.array(divmod(quarter, 2)) + 0.5) * SIDE / 2 + rng.uniform(-4, 4, 2),
            count=int(count),
            start=round(rng.uniform(0, 1), 2),
            end=round(SECONDS - rng.uniform(0, 1), 2),
        )
        for shape, quarter, count in zip(shapes, quarters, (first, second), strict=False)
    ]


def _frames(actions: list[Action], grey: int) -> Iterator[Image.Image]:
    for frame in range(SECONDS * FPS):
        image = Image.new("RGB", (SIDE, SIDE), (grey,) * 3)
        for action in actions:
            action.draw(ImageDraw.Draw(image), frame / FPS)
        yield image
