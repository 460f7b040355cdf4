"""Optical flow by the method of Lucas and Kanade, coarse to fine, with the camera's own motion taken out.

Every blur and change of size is a product with a small matrix, which is the quickest way that torch has.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

# Flow is given for cells of 8x8 pixels. The coarsest picture has a pixel for each.
REACHES = (3.5, 1.75, 1.25, 1.0)  # In cells: how far around a cell each level looks, from the coarsest on.
CONTRAST, FLAT = 50, 8  # In grey levels. Frames are scaled to the first deviation, unless under the second.
TEXTURE = 4.0  # Where the squared gradient is under this, the coarser level's flow stands.
MISMATCH = 0.05  # It also stands where the frames differ in a way that no shift explains.
BLANK_BELOW = 0.15  # The share of a picture that has texture. The camera's motion needs twice this.
CAMERA_SLACK = (1.0, 0.3, 0.1)  # In pixels. Each round of the camera's fit ignores cells further off.


def flow_and_brightness(pairs: Tensor, cells: int) -> Tensor:
    """From (pairs, 2, side, side) grey levels to (pairs, 3, cells, cells).

    These are the pixels that each cell moves right and down, and its brightness in the earlier frame.
    """
    pyramid = [pairs]
    for _ in REACHES[1:]:
        rows = pyramid[0][..., ::2, :] + pyramid[0][..., 1::2, :]
        pyramid.insert(0, (rows[..., ::2] + rows[..., 1::2]) / 4)
    brightness = pyramid[0][:, :1]
    gain = CONTRAST / (brightness.std(dim=(2, 3), keepdim=True) + FLAT)
    flow = torch.zeros_like(pyramid[0])
    for level, reach in zip(pyramid, REACHES, strict=True):
        flow, sureness = _refine(level[:, :1], level[:, 1:], 2 * flow, reach, gain)
    maps = torch.cat([(flow - _camera(flow, sureness)) * sureness, brightness / 255], dim=1)
    pool = functional.normalize(_nearness(maps.shape[-1], cells, 1.0, maps.device), p=1, dim=0)
    return pool.T @ maps @ pool


def _refine(
    earlier: Tensor, later: Tensor, guess: Tensor, reach: float, gain: Tensor
) -> tuple[Tensor, Tensor]:
    """One step from a guess. Gives the flow, and from 0 to 1 how well the picture shows it."""
    side, cells, device = later.shape[-1], guess.shape[-1], later.device
    spread = functional.normalize(_nearness(side, cells, 1.0, device), p=1, dim=1)
    places = (spread @ guess @ (spread.T * (2 / side))).add_(_places(side, device)).movedim(1, 3)
    later = functional.grid_sample(later, places, padding_mode="border", align_corners=False)
    both, change = earlier + later, 4 * (later - earlier)
    across = functional.pad(both[..., 2:] - both[..., :-2], (1, 1))
    down = functional.pad(both[..., 2:, :] - both[..., :-2, :], (0, 0, 1, 1))
    window = functional.normalize(_nearness(side, cells, reach, device), p=1, dim=0) / 4
    pairs = (across, across), (across, down), (down, down), (across, change), (down, change), (change, change)
    xx, xy, yy, xt, yt, tt = (window.T @ (one * other @ window) for one, other in pairs)
    doubt = TEXTURE / gain**2 + MISMATCH * tt
    sureness = (xx + yy) / (xx + yy + doubt)
    xx, yy = xx + doubt, yy + doubt
    return guess + torch.cat([xy * yt - yy * xt, xy * xt - xx * yt], dim=1) / (xx * yy - xy * xy), sureness


def _camera(flow: Tensor, sureness: Tensor) -> Tensor:
    """The affine motion that most of the picture shares."""
    basis = functional.pad(_places(flow.shape[-1], flow.device).flatten(1), (0, 0, 0, 1), value=1)
    seen, trust = flow.flatten(2), sureness.flatten(2)
    fitted = seen.median(dim=2, keepdim=True).values
    for slack in CAMERA_SLACK:
        weighted = basis * trust / (1 + ((seen - fitted) / slack).square().sum(dim=1, keepdim=True))
        normal = weighted @ basis.T + 1e-4 * torch.eye(3, device=flow.device)
        fitted = torch.linalg.solve(normal, weighted @ seen.mT).mT @ basis
    # Before a blank wall, all that can be seen to move is the subject.
    seen_enough = (sureness.mean(dim=(2, 3), keepdim=True) / BLANK_BELOW - 1).clamp(0, 1)
    return seen_enough * fitted.view_as(flow)


@cache
def _places(side: int, device: torch.device) -> Tensor:
    """(2, side, side): each pixel's x and y, from -1 to 1."""
    line = (2 * torch.arange(side, device=device) + 1) / side - 1
    return torch.stack(torch.meshgrid(line, line, indexing="xy"))


@cache
def _nearness(side: int, cells: int, reach: float, device: torch.device) -> Tensor:
    """(side, cells): falls from each cell's middle to 0 at `reach` cells from it."""
    pixels = (torch.arange(side, device=device) + 0.5) * cells / side
    return (reach - (pixels[:, None] - torch.arange(cells, device=device) - 0.5).abs()).clamp(min=0)
