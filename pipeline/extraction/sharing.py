"""Cut a run into shares of about equal decoding cost, for the workers of a cluster."""

from collections import defaultdict
from collections.abc import Sequence

from ovpipe.pipeline.extraction.planning import Work

SHARES_A_WORKER = 8
MOST_SHARE_BYTES = 16 << 30  # A minute or two on a large GPU, which repays starting its decoders.
WINDOW_BYTES_A_SECOND = 1 << 20
OPENING_BYTES = 50_000


def cost(work: Work) -> float:
    """Decoding takes time in step with the bytes that it reads, and their number is known without a look."""
    size = work.origin.version.partition(":")[0]
    file_bytes = int(size) if size.isdigit() else 0
    start, end = work.job.video.window or (0, float("inf"))
    return OPENING_BYTES + min(file_bytes, (end - start) * WINDOW_BYTES_A_SECOND)


def share_out(work: Sequence[Work], workers: int) -> list[list[Work]]:
    """The dearest files come first, so that the run ends on small ones. A file's windows stay together."""
    files: dict[str, list[Work]] = defaultdict(list)
    for each in work:
        files[each.origin.path].append(each)
    costs = {path: sum(map(cost, windows)) for path, windows in files.items()}
    budget = min(MOST_SHARE_BYTES, sum(costs.values()) / (SHARES_A_WORKER * workers))
    shares: list[list[Work]] = []
    load = budget
    for path in sorted(costs, key=costs.__getitem__, reverse=True):
        if load + costs[path] / 2 > budget:
            shares.append([])
            load = 0
        shares[-1] += files[path]
        load += costs[path]
    return shares
