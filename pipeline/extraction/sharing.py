"""Cut a run into shares for the workers of a cluster, each when a worker is ready for it."""

from collections import defaultdict
from collections.abc import Sequence

from ovpipe.pipeline.extraction.planning import Work
from ovpipe.pipeline.storage.stamps import size_of

SHARES_A_WORKER = 8
SHARE_SECONDS = 120  # Long enough to repay reading the store's index, and short for a worker that joins late.
FIRST_SHARE_BYTES = 256 << 20
WINDOW_BYTES_A_SECOND = 1 << 20
OPENING_BYTES = 50_000


def cost(work: Work) -> float:
    """Decoding takes time in step with the bytes that it reads, and their number is known without a look."""
    file_bytes = size_of(work.origin.version) or 0
    start, end = work.job.video.window or (0, float("inf"))
    return OPENING_BYTES + min(file_bytes, (end - start) * WINDOW_BYTES_A_SECOND)


class Backlog:
    """The dearest files go first, so that the run ends on small ones. All work on a file stays together."""

    def __init__(self, work: Sequence[Work]) -> None:
        self._files = [(sum(map(cost, each)), each) for each in by_file(work)]
        self._files.sort(key=lambda file: file[0])
        self._total = sum(file_cost for file_cost, _ in self._files)
        self._done = self._seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._files)

    def take(self, workers: int) -> list[Work]:
        """`workers` is how many there are now."""
        affordable = SHARE_SECONDS * self._done / self._seconds if self._seconds else FIRST_SHARE_BYTES
        budget = min(affordable, self._total / (SHARES_A_WORKER * workers))
        load, share = self._files.pop()
        while self._files and load + self._files[-1][0] / 2 <= budget:
            file_cost, work = self._files.pop()
            load += file_cost
            share += work
        return share

    def learn(self, share: Sequence[Work], seconds: float) -> None:
        """Later shares are sized by how long the earlier ones took."""
        self._done += sum(map(cost, share))
        self._seconds += seconds


def by_file(work: Sequence[Work]) -> list[list[Work]]:
    files: dict[str, list[Work]] = defaultdict(list)
    for each in work:
        files[each.job.path].append(each)
    return list(files.values())
