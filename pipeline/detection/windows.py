"""Running the network over a video of any length, in overlapping windows and at several speeds."""

from collections.abc import Sequence

import numpy as np
import torch

from ovpipe.models.csp.network import Csp

WINDOWS_A_BATCH = 64


@torch.inference_mode()
def scan(
    model: Csp, steps: np.ndarray, length: int, speeds: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The actionness of each step, and the regressed proposals as rows of (start, end, score)."""
    device = model.concepts.device
    video = torch.from_numpy(steps).to(device)
    mean = video.mean(dim=0)
    windows = np.concatenate([_plan(len(steps), length, speed) for speed in speeds])
    samples, proposals = [], [np.empty((0, 3))]
    for batch in np.split(windows, range(WINDOWS_A_BATCH, len(windows), WINDOWS_A_BATCH)):
        speed, start, low, high = batch.T[..., None]
        middles = start + np.arange(length) + 0.5
        index = torch.from_numpy(middles * speed).long().to(device)
        output = model(
            video[index.clamp(max=len(steps) - 1)], index < len(steps), mean.expand(len(batch), -1)
        )
        sampled = np.broadcast_arrays(speed, middles * speed, output.mask_logits.sigmoid().cpu().numpy())
        samples.append(np.dstack(sampled)[(low <= middles) & (middles < high)])
        if output.proposals is not None:
            logits, bounds, centres, _ = (part.cpu() for part in output.proposals)
            found = np.dstack(
                [(bounds.numpy() + start[..., None]) * speed[..., None], logits.sigmoid().numpy()]
            )
            points = start + centres.numpy()
            proposals.append(found[(low <= points) & (points < high)])
    speed, position, actionness = np.concatenate(samples).T
    wanted = np.arange(len(steps)) + 0.5
    masks = [
        np.interp(wanted, position[speed == each], actionness[speed == each]) for each in np.unique(speed)
    ]
    return np.mean(masks, axis=0), np.concatenate(proposals)


def _plan(steps: int, length: int, speed: float) -> np.ndarray:
    """Rows of (speed, start, low, high). Windows overlap by half, and each answers for low to high alone."""
    played = max(1, round(steps / speed))
    starts = np.arange(0, max(1, played - length // 2), length // 2)
    borders = np.r_[0, starts[1:] + length // 4, played]
    return np.column_stack([np.full(len(starts), steps / played), starts, borders[:-1], borders[1:]])
