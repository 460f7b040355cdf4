"""The `resnet-flow` encoder, whose rows each need the next frame too."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter, shift

from ovpipe.models.encoders.families.flow import CELLS, looks_and_maps
from ovpipe.models.encoders.optical_flow import flow_and_brightness
from ovpipe.pipeline import Extractor
from ovpipe.pipeline.counting.staging import write_video
from ovpipe.pipeline.decoding import splitting


def texture(seed):
    noise = np.random.default_rng(seed).normal(size=(160, 160))
    picture = sum(gaussian_filter(noise, size, mode="wrap") * size for size in (1.5, 4, 10))
    return 128 + 40 * picture / picture.std()


@pytest.mark.parametrize("camera", [(0, 0), (2.5, -4)])
@pytest.mark.parametrize(("right", "down"), [(0.2, 0), (-1, 0.5), (3, -2)])
def test_finds_how_a_patch_moves_against_the_scene(right, down, camera):
    earlier, later = texture(0), shift(texture(0), camera, mode="grid-wrap")
    patch = np.s_[48:112, 48:112]
    earlier[patch] = texture(1)[patch]
    later[patch] = shift(texture(1), np.add(camera, (down, right)), mode="grid-wrap")[patch]
    (rows,) = flow_and_brightness(torch.tensor(np.array([[earlier, later]])).float(), 20).numpy()
    assert rows[:2, 8:12, 8:12].mean(axis=(1, 2)) == pytest.approx([right, down], rel=0.25, abs=0.05)
    assert np.abs(rows[:2, 1:4, 1:-1]).mean() < 0.05 + 0.02 * np.hypot(*camera)
    np.testing.assert_allclose(rows[2], earlier.reshape(20, 8, 20, 8).mean(axis=(1, 3)) / 255, atol=1e-5)


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_picture_has_no_flow(level):
    assert not flow_and_brightness(torch.full((1, 2, 160, 160), float(level)), 20)[:, :2].abs().gt(1e-3).any()


@pytest.mark.parametrize("frames", [1, 2, 2 * splitting.MAX_SECONDS])
def test_every_row_joins_its_frame_to_the_next_even_where_the_work_is_cut(tmp_path, frames):
    scene, places = (
        texture(0).clip(0, 255).astype(np.uint8),
        np.random.default_rng(0).integers(4, size=frames),
    )
    pictures = np.repeat(scene[None], frames, axis=0)
    for picture, place in zip(pictures, places, strict=True):
        picture[20:60, 90 + place : 130 + place] = scene[100:140, :40]
    write_video(tmp_path / "video.mp4", (Image.fromarray(one).convert("RGB") for one in pictures), fps=1)
    _, maps = looks_and_maps(Extractor("resnet-flow", fps=1, cache=False)(tmp_path / "video.mp4").features)
    assert maps.shape == (frames, 3, CELLS, CELLS)
    assert maps[:, 0, 2:4, 8].mean(axis=1) == pytest.approx(np.diff(places, append=places[-1]), abs=0.6)
