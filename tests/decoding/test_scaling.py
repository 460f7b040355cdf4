"""The workers' resize, against Pillow."""

from dataclasses import replace

import numpy as np
import pytest
from footage import write_numbered
from hypothesis import given, settings
from hypothesis import strategies as st

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding import scaling
from ovpipe.pipeline.decoding.clock import Clock
from ovpipe.pipeline.decoding.container import VideoFile
from ovpipe.pipeline.decoding.geometry import Geometry, Orientation
from ovpipe.pipeline.decoding.pixels import Converter
from ovpipe.pipeline.decoding.sampling import Sampler

sides = st.integers(1, 400) | st.just(1100)
orientations = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())
geometries = st.builds(Geometry, sides, sides, st.sampled_from([1, 1.005, 0.75, 2]), orientations)
framings = st.builds(
    Framing,
    size=st.just(48),
    shortest_edge=st.sampled_from([48, 57, None]),
    interpolation=st.sampled_from(["bicubic", "bilinear"]),
    margin=st.sampled_from(["round", "floor"]),
    mean=st.just(()),
    std=st.just(()),
)


def noise(geometry):
    return np.random.default_rng(0).integers(0, 256, (geometry.height, geometry.width, 3), np.uint8)


@settings(max_examples=300)
@given(geometry=geometries, framing=framings)
def test_nearly_every_value_is_pillows(geometry, framing):
    rgb = noise(geometry)
    errors = np.abs(scaling.scale(rgb, geometry, framing).astype(int) - geometry.frame(rgb, framing))
    assert errors.max() <= 2
    assert errors.mean() < 0.05


@given(geometry=geometries, framing=framings, level=st.integers(0, 255))
def test_a_flat_frame_keeps_its_level(geometry, framing, level):
    assert (scaling.scale(np.full_like(noise(geometry), level), geometry, framing) == level).all()


def test_without_the_library_pillow_does_the_work(monkeypatch):
    monkeypatch.setattr(scaling, "HAS_VECTOR_RESIZER", False)
    framing = Framing(size=48, shortest_edge=48, interpolation="bicubic", margin="round", mean=(), std=())
    geometry = Geometry(100, 70)
    rgb = noise(geometry)
    assert np.array_equal(scaling.scale(rgb, geometry, framing), geometry.frame(rgb, framing))


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.parametrize("kind", ["area", "grey area"])
def test_area_averaging_is_upright_and_near_pillows(tmp_path, kind, degrees):
    framing = Framing(size=16, shortest_edge=None, interpolation=kind, margin="round", mean=(), std=())
    with VideoFile(str(write_numbered(tmp_path / "clip.mp4", 8, degrees=degrees))) as file:
        shown = next(Sampler().sample(file, Clock(file, 30), 7))
    converter, packed = Converter(), np.empty((16, 16, 3), np.uint8)
    converter.pack(shown, converter.choose_format(shown, framing, 1 << 20), framing, packed)
    expected = shown.geometry.frame(converter.rgb(shown.frame), replace(framing, interpolation="area"))
    if kind == "grey area":
        expected = (expected @ [0.299, 0.587, 0.114])[..., None]
    assert np.abs(packed.astype(int) - expected).mean() < 4
