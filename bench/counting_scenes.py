"""Drawn videos with known repetitions, for the rhythm network to learn from. No footage is used.

Jointed figures move in front of generated textures, before a camera that pans, shakes and follows them.
Places are complex numbers, in pixels.
"""

from dataclasses import dataclass, replace

import av
import cv2
import numpy as np
from counting_rhythms import POSE, awake, cycle_poses, once, schedule
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import uniform_filter1d

SIDE = 128
CENTRE = SIDE / 2 * (1 + 1j)
SUBPIXEL_BITS = 4
SWINGS = 0.1
SLOWEST = 110  # Rows. The network's levels share their weights, so longer periods would teach it nothing new.


@dataclass(frozen=True)
class Strokes:
    """Thick lines, drawn in order."""

    ends: np.ndarray
    """(rows, lines, 2)."""
    widths: np.ndarray
    greys: np.ndarray

    def moved(self, by):
        return replace(self, ends=self.ends + np.reshape(by, (-1, 1, 1)))

    def mirrored(self):
        return replace(self, ends=-self.ends.conj())

    def __add__(self, other):
        ends = np.concatenate([self.ends, other.ends], axis=1)
        return Strokes(ends, np.r_[self.widths, other.widths], np.r_[self.greys, other.greys])


def draw_scene(rows, rng):
    """(rows, SIDE, SIDE) grey frames, the cycles done by each, the period under way, and a `_style`."""
    if rng.often(0.07):
        return _sped_up(rows, rng)
    period = rng.scale(3.3, 9) if rng.often(0.17) else rng.scale(9, min(SLOWEST, rows / 2.05))
    phases, periods = schedule(rows, period, rng) if rng.often(0.76) else once(rows, period, rng)
    frames, style = _film(phases, periods, period, rng)
    return _record(frames, rng), phases, periods, style


def _sped_up(rows, rng):
    """A few cycles, played quickly and again and again. Each cycle counts, and not each playing."""
    cycles, period, quicker = rng.integers(3, 9), rng.scale(14, 30), rng.scale(3.5, 20)
    phases = np.arange(round(cycles * period) + 1) / period
    frames, style = _film(phases, np.full(len(phases), period), period, rng)
    played = np.arange(rows) / quicker
    return (
        _record(frames[(played % cycles * period).round().astype(int)], rng),
        played,
        np.full(rows, quicker),
        style,
    )


def _film(phases, periods, period, rng):
    rows = len(phases)
    size = SIDE * (rng.uniform(0.3, 0.9) if rng.often(0.55) else rng.scale(0.09, 0.3))
    style = _style(period, rng)
    panel = size < 0.45 * SIDE and rng.often(0.33)
    path = _spot(rng, 0.3) + _journey(rows, period, size * (1 + 2 * panel), rng) * rng.often(
        0.65 if panel else 0.4
    )
    views = _camera(rows, path, rng)
    subject = _subject(phases, periods, period, size, style, rng)
    subject = (_turning(subject, period, rng) if periods.any() and rng.often(0.3) else subject).moved(path)
    frames = _backdrop(views, rng)
    for _ in range(rng.choice(4, p=[0.4, 0.3, 0.2, 0.1])):
        _paint(frames, _bystander(rows, period, rng), views)
    if periods.any() and size > SIDE / 4 and rng.often(0.4):  # A smaller rhythm goes on beside the subject's.
        cycles = np.cumsum(periods > 0) / rng.scale(5, 70)
        other = _figure(size * rng.uniform(0.15, 0.4), rng)(_movement(rng)(cycles))
        _paint(frames, other.moved(_spot(rng, 0.45)), views)
    if panel:
        _paint_panel(frames, subject.moved(-path), (path - views[1]) * views[0] + CENTRE, size, rng)
    else:
        _paint(frames, subject, views)
    return frames, style


def _style(period, rng):
    """Sides that take `turns` count each, and so do `steps`. Two `pedals` go round as one."""
    if period > 6 and rng.often(SWINGS):
        return "swing"
    if period < 6.5:
        return rng.choice(["plain", "steps"], p=[0.45, 0.55])
    if period < 14:
        return rng.choice(["plain", "steps", "turns", "spin"], p=[0.73, 0.1, 0.12, 0.05])
    return rng.choice(["plain", "pedals", "turns", "spin"], p=[0.54, 0.14, 0.22, 0.1])


def _subject(phases, periods, period, size, style, rng):
    rows, cycles = len(phases), np.arange(phases[-1] + 3)
    wobble = np.interp(3 * phases, np.arange(3 * len(cycles)), rng.normal(size=3 * len(cycles)))
    phases = phases + rng.scale(0.005, 0.05) * wobble
    depth = 1 + rng.scale(0.02, 0.3) * np.interp(phases, cycles, rng.normal(size=len(cycles)))[:, None]
    reach = rng.scale(0.5, 1.3) * np.clip(SIDE / 4 / size, 0.5, 2) ** 0.5
    reach *= np.clip(period / 25, 0.2, 1) ** 0.7 if rng.often(0.7) else 1  # Quick movements are mostly short.
    movement, figure = _movement(rng), _figure(size, rng, spins=style == "spin")

    def pose(phases, reach=reach):
        return reach * (movement(phases) * depth + _fidgets(phases, periods, period, rng))

    if style == "swing":
        return _swinging(figure(pose(phases, reach * rng.scale(0.01, 0.6))), phases, depth[:, 0], size, rng)
    if style in ("plain", "spin"):
        return figure(pose(phases), phases)
    apart = size * rng.uniform(0, 0.5) * (1 + (style == "turns") * rng.scale(0.3, 2))
    if style == "turns" or (style == "steps" and rng.often(0.4)):
        left, right = ((phases + side) // 2 + ((phases + side) % 2).clip(max=1) for side in (0, 1))
    else:
        left = phases / 2 if style == "steps" else phases
        right = left + 0.5
    far = figure(pose(right, reach * rng.uniform(0.7, 1)) + _jumps(right, style, rng), right)
    far = far.mirrored() if rng.often(0.85 if style == "turns" else 0.5) else far
    sides = far.moved(np.full(rows, apart / 2)) + figure(pose(left), left).moved(np.full(rows, -apart / 2))
    if style != "steps":
        return sides
    bounce = (
        1j
        * size
        * rng.scale(0.008, 0.04)
        * max(1, period / 5) ** 1.3
        * np.cos(2 * np.pi * phases + rng.uniform(0, 7))
    )
    body = _figure(size * rng.uniform(0.8, 1.5), rng)(pose(phases, reach * rng.scale(0.1, 0.7)))
    return sides.moved(bounce / 2) + body.moved(bounce - 0.6j * size)


def _turning(strokes, period, rng):
    """It slowly leans, comes nearer or turns aside, so that no two cycles look quite the same."""
    lean, near, aside = (
        rng.scale(0.05, 0.35) * rng.wander(len(strokes.ends), 3, 3 * period).T[..., None, None]
    )
    ends = strokes.ends * np.exp(0.7 * near + 1j * lean)
    return replace(strokes, ends=ends.real * np.cos(2 * aside) + 1j * ends.imag)


def _swinging(load, phases, depth, size, rng):
    """A pendulum, or something that slides to and fro. Its halves are mirror images, yet count as one."""
    rope = SIDE * (rng.uniform(0.3, 0.9) if rng.often(0.7) else 5)
    angles = (
        SIDE * rng.uniform(0.08, 0.4) / rope * np.cos(2 * np.pi * phases + rng.often(0.3) * np.pi / 2) * depth
    )
    if rng.often(0.5):  # A ball.
        load = Strokes(
            np.zeros((len(phases), 1, 2), complex), np.array([min(size, SIDE / 2) / 2.5]), load.greys[:1]
        )
    if rng.often(0.5):
        load = (
            Strokes(np.tile([0, -1j * rope], (len(phases), 1, 1)), np.ones(1), rng.uniform(0, 255, 1)) + load
        )
    return replace(load, ends=(load.ends + 1j * rope) * np.exp(1j * angles)[:, None, None] - 1j * rope)


def _jumps(phases, style, rng):
    """A side may take its turn from another pose than it was left in, as after an edit."""
    size = rng.uniform(0.1, 0.4) * (style == "turns" and rng.often(0.3))
    return rng.normal(0, size, (int(phases.max()) + 3, POSE))[np.ceil(phases).astype(int)]


def _movement(rng):
    """A function from phases to (rows, POSE): a smooth swing or round, or a tour of a few key poses."""
    knots = np.linspace(0, 1, 65)
    if rng.often(0.6):
        poses = cycle_poses(knots, rng)
    else:
        keys = rng.normal(size=(rng.integers(2, 5), POSE)) * np.r_[0.25, np.full(POSE - 1, 0.3)]
        keys[0, 0], keys[rng.integers(1, len(keys)), 0] = -1, 1
        keys = np.repeat(keys, rng.choice([1, 2], len(keys), p=[0.7, 0.3]), axis=0)  # Some poses are held.
        times = np.r_[0, rng.dirichlet(np.full(len(keys), 4)).cumsum()]
        poses = PchipInterpolator(times, np.r_[keys, keys[:1]])(knots)
    return lambda phases: np.stack([np.interp(phases % 1, knots, one) for one in poses.T], axis=1)


def _fidgets(phases, periods, period, rng):
    """Small departures from the movement, and other movements before and after it."""
    rows = len(phases)
    pose = rng.scale(0.03, 0.45) * rng.wander(rows, POSE, period * rng.scale(0.2, 1.5)) * awake(phases, rng)
    if rng.often(0.5 if periods.any() else 0.85):
        idle = uniform_filter1d((periods == 0).astype(float), max(1, round(period / 4)))[:, None]
        pose += np.cumsum(_strokes(rows, period, rng) * idle, axis=0)
    return pose


def _strokes(rows, period, rng):
    """The steps of a pose that moves in bursts, and does not repeat."""
    strokes = rng.wander(rows, POSE, period * rng.scale(0.15, 2)) * rng.scale(0.3, 1.5)
    bursts = np.exp(rng.uniform(0, 1.2) * rng.wander(rows, 1, period)).clip(0, 3)
    if rng.often(0.35):  # To and fro, as in a throw, but each time for another while and to another pose.
        times = np.cumsum(period * 0.5 * rng.lognormal(0, 0.8, int(4 * rows / period) + 3)) - period
        keys = rng.normal(0, 0.7, (len(times), POSE)) * rng.scale(0.5, 1.5)
        strokes, bursts = PchipInterpolator(times, keys)(np.arange(rows).clip(times[0], times[-1])), 1
    return np.diff(strokes, axis=0, prepend=strokes[:1]) * bursts


def _figure(size, rng, spins=False):
    """A function from poses to the strokes of a few jointed, patterned limbs."""
    limbs = rng.integers(1, 6)
    parents = [rng.integers(limb + 1) for limb in range(limbs)]
    rest = size * rng.uniform(0.2, 0.55, limbs) * np.exp(1j * rng.uniform(0, 7, limbs))
    turns, stretches = (rng.normal(size=(POSE, limbs)) * spread for spread in (rng.scale(0.1, 0.8), 0.15))
    upright = 1j if rng.often(0.5) else np.exp(1j * rng.uniform(0, 7))
    shifts = size * rng.scale(0.03, 0.35) * upright * np.r_[1, rng.normal(0, 0.7, (POSE - 1, 2)) @ [1, 1j]]
    tilt, marks = rng.uniform(0.15, 1), rng.integers(5)
    # Each limb is one line, with its marks on top. Their ends are given along and across the limb.
    shapes = np.r_[[[0, 1]], rng.random((marks, 2)) + 0.15j * rng.normal(size=(marks, 2))]
    widths = size * rng.scale(0.06, 0.3) * np.outer(rng.uniform(0.5, 1.5, limbs), [1] + [0.3] * marks)
    greys = (rng.uniform(20, 235) + rng.scale(10, 70) * rng.normal(size=widths.size)).clip(0, 255)

    def strokes(poses, phases=0):
        bones = rest * np.exp(1j * poses @ turns + (poses @ stretches).clip(-1, 0.5))
        if spins:
            bones = rest * np.exp(0.3j * poses @ turns + 2j * np.pi * np.reshape(phases, (-1, 1)))
            bones = (bones.real + 1j * tilt * bones.imag) * upright * 1j
        joints = [poses @ shifts]
        for limb, parent in enumerate(parents):
            joints.append(joints[parent] + bones[:, limb])
        starts = np.stack([joints[parent] for parent in parents], axis=1)
        ends = starts[..., None, None] + bones[..., None, None] * shapes
        return Strokes(ends.reshape(len(poses), -1, 2), widths.ravel(), greys)

    return strokes


def _bystander(rows, period, rng):
    size, pace = (
        SIDE * rng.scale(0.06, 0.6),
        period * rng.scale(0.5, 2) if rng.often(0.5) else rng.scale(10, 60),
    )
    poses = np.cumsum(_strokes(rows, pace, rng), axis=0) * rng.scale(0.2, 1)
    if rng.often(0.4):
        poses = poses * rng.scale(0.1, 1) + _movement(rng)(once(rows, pace, rng)[0])
    return _figure(size, rng)(poses).moved(_spot(rng, 0.5) + _journey(rows, pace, size, rng) * rng.often(0.5))


def _spot(rng, spread):
    return CENTRE + SIDE * rng.uniform(-spread, spread, 2) @ [1, 1j]


def _journey(rows, period, size, rng):
    """A steady or a wandering way, which passes 0 halfway."""
    speed = min(size * rng.scale(0.1, 1.2) / period, rng.uniform(0.4, 1) * SIDE / rows)
    heading = np.exp(1j * rng.normal(0, 0.5)) * rng.choice([-1, 1])
    way = np.cumsum(speed * (heading + rng.scale(0.01, 1) * rng.wander(rows, 2, 1.5 * period) @ [1, 1j]))
    return way - way[rows // 2]


def _camera(rows, path, rng):
    """For each frame: the zoom and turn as one factor, the place in the middle, and the backdrop's slide."""
    time = np.linspace(-0.5, 0.5, rows)
    factors, middles, slide = np.ones(rows, complex), np.full(rows, CENTRE), np.zeros(rows, complex)
    if rng.often(0.5):
        shake = rng.wander(rows, 4, rng.scale(2, 6)) + rng.scale(1, 6) * rng.wander(
            rows, 4, rng.scale(10, 40)
        )
        shake *= rng.scale(0.05, 0.9)
        middles += shake[:, :2] @ [1, 1j]
        factors *= np.exp(shake[:, 2:] @ [1j, 0.4] / SIDE)
    if rng.often(0.2):
        middles += time * SIDE * rng.uniform(0.1, 0.4) * np.exp(1j * rng.uniform(0, 7))
    if rng.often(0.15):
        factors *= np.exp(time * rng.normal(0, 0.5))
    if rng.often(0.25):  # It follows the subject, and the scene goes by.
        middles += uniform_filter1d(path.real, 15) + 1j * uniform_filter1d(path.imag, 15) - path.mean()
        pace = rng.scale(0.2, 4) * (1 + rng.scale(0.01, 0.5) * rng.wander(rows, 1, 30)[:, 0])
        slide = np.cumsum(pace) * np.exp(1j * rng.normal(0, 0.2))
    return factors, middles, slide


def _texture(rng):
    """Blotches and edges at several scales. Some have flat stretches, and some a regular fence."""
    side = 2 * SIDE
    picture = np.zeros((side, side), np.float32)
    slope = rng.uniform(0.2, 1)
    for cells in (4, 8, 16, 32, 64, 128):
        picture += (
            cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side)) * (4 / cells) ** slope
        )
    picture = (rng.uniform(60, 190) + rng.scale(3, 40) * picture).clip(0, 255).astype(np.uint8)
    for _ in range(int(rng.scale(2, 150))):
        start = rng.integers(side, size=2)
        along = rng.choice([[1, 0], [0, 1], rng.normal(size=2)]) * rng.scale(3, side)
        grey = float(rng.normal(picture.mean(), 50))
        cv2.line(picture, start.tolist(), (start + along).astype(int).tolist(), grey, int(rng.scale(1, 40)))
    if rng.often(0.12):
        top, gap = rng.integers(side), rng.integers(4, 24)
        picture[top : top + rng.integers(10, 100), ::gap] = rng.integers(256)
    return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1))


def _view(texture, factor, middle):
    step = 1 / factor
    corner = middle + CENTRE - step * CENTRE
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(texture, matrix, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _backdrop(views, rng):
    """It may have a nearer part, which slides further, or ripples like water."""
    factors, middles, slide = views
    texture = _texture(rng)
    frames = np.stack([_view(texture, *view) for view in zip(factors, middles + slide, strict=True)])
    if rng.often(0.2):
        near, edge = _texture(rng), rng.integers(SIDE * 3 // 4)
        places = (middles + slide) * rng.uniform(1, 2) + np.arange(len(frames)) * rng.normal(
            0, 0.5
        ) * rng.often(0.5)
        for frame, factor, place in zip(frames, factors, places, strict=True):
            frame[edge:] = _view(near, factor, place)[edge:]
    if rng.often(0.2):
        cells, edge = int(rng.scale(8, 40)), rng.integers(SIDE * 3 // 4)
        waves = rng.scale(4, 30) * rng.wander(len(frames), cells**2, rng.scale(1, 10)).astype(np.float32)
        for frame, wave in zip(frames, waves, strict=True):
            ripples = cv2.resize(
                wave.reshape(cells, cells), (SIDE, SIDE - edge), interpolation=cv2.INTER_CUBIC
            )
            frame[edge:] = cv2.add(frame[edge:], ripples, dtype=cv2.CV_8U)
    return frames


def _paint(frames, strokes, views):
    factors, middles, _ = views
    _draw(
        frames,
        replace(strokes, ends=(strokes.ends - middles[:, None, None]) * factors[:, None, None] + CENTRE),
    )


def _draw(frames, strokes):
    places = np.stack([strokes.ends.real, strokes.ends.imag], axis=3) * 2**SUBPIXEL_BITS
    looks = list(zip(strokes.greys.tolist(), np.ceil(strokes.widths).astype(int).tolist(), strict=True))
    for frame, lines in zip(frames, places.round().astype(int).tolist(), strict=True):
        for (start, end), (grey, width) in zip(lines, looks, strict=True):
            cv2.line(frame, start, end, grey, width, cv2.LINE_AA, SUBPIXEL_BITS)


def _paint_panel(frames, subject, path, size, rng):
    """The subject takes its own surroundings along, as a rower does a boat. They may move in whole steps."""
    side = int(min(size * rng.uniform(1.5, 5), 0.6 * SIDE))
    panels = np.repeat(_texture(rng)[None, :side, :side], len(frames), axis=0)
    _draw(panels, subject.moved(np.full(len(frames), side / 2 * (1 + 1j))))
    step = rng.uniform(0.3, 0.8) if rng.often(0.5) else 0.01
    corners = np.round(path / step) * step - side / 2 * (1 + 1j)
    for frame, panel, corner in zip(frames, panels, corners, strict=True):
        matrix = np.array([[1, 0, corner.real], [0, 1, corner.imag]])
        cv2.warpAffine(panel, matrix, (SIDE, SIDE), frame, borderMode=cv2.BORDER_TRANSPARENT)


def _record(frames, rng):
    """Exposure, sensor noise and, for some, a codec."""
    gains = (rng.scale(0.1, 1) if rng.often(0.25) else 1) * (
        1 + rng.scale(0.0005, 0.02) * rng.wander(len(frames), 1, rng.scale(2, 40))[:, 0]
    )
    grain = rng.scale(0.2, 2.5) * rng.standard_normal((4 * SIDE, 4 * SIDE), np.float32)
    for frame, gain, (top, left) in zip(
        frames, gains, rng.integers(3 * SIDE, size=(len(frames), 2)), strict=True
    ):
        frame[:] = cv2.addWeighted(
            frame, gain, grain[top : top + SIDE, left : left + SIDE], 1, 0, dtype=cv2.CV_8U
        )
    if not rng.often(0.4):
        return frames
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = SIDE, SIDE, "gray", 30
    encoder.thread_count = decoder.thread_count = 1
    quality, keys = rng.integers(14, 30), rng.choice([12, 30, 60, 250])
    encoder.options = {"preset": "superfast", "crf": str(quality), "g": str(keys)}
    pictures = [av.VideoFrame.from_ndarray(frame, "gray") for frame in frames]
    for number, picture in enumerate(pictures):
        picture.pts = number
    packets = [packet for picture in [*pictures, None] for packet in encoder.encode(picture)]
    decoded = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
    return np.stack([np.frombuffer(one.planes[0], np.uint8).reshape(SIDE, -1)[:, :SIDE] for one in decoded])
