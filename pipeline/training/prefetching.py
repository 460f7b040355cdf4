"""Draw batches ahead of the steps that need them, in threads."""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch

from ovpipe.models.devices import single_threaded_pool

Batch = TypeVar("Batch", bound=tuple)


def prefetch(
    draw_batch: Callable[[int, np.random.Generator], Batch],
    numbers: Sequence[int],
    seed: int,
    device: torch.device,
    loaders: int,
) -> Generator[tuple[Batch, float], None, None]:
    """Yield each numbered batch on the device, with the seconds spent waiting for it."""

    def load(number: int) -> Any:
        batch = draw_batch(number, np.random.default_rng([seed, number]))
        return type(batch)(*(part.pin_memory() for part in batch)) if device.type == "cuda" else batch

    with single_threaded_pool(loaders) as pool:
        submitted = (pool.submit(load, number) for number in numbers)
        pending = deque(islice(submitted, loaders + 1))
        while pending:
            asked = time.perf_counter()
            batch = pending.popleft().result()
            waited = time.perf_counter() - asked
            pending.extend(islice(submitted, 1))
            yield type(batch)(*(part.to(device, non_blocking=True) for part in batch)), waited
