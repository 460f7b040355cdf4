"""`ovpipe count`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ovpipe.pipeline.counting.counter import Counter, check_texts
from ovpipe.pipeline.counting.records import Count, Counts
from ovpipe.pipeline.datasets import Video, gather_videos
from ovpipe.pipeline.extraction import Failure
from ovpipe.pipeline.reports.findings import Finding
from ovpipe.pipeline.reports.outputs import Outputs
from ovpipe.pipeline.storage import DEFAULT_STORE

UNNAMED = "repetitions"


def count_repetitions(
    sources: Sequence[str | Path] | str | Path,
    *,
    text: Sequence[str] | str | None = None,
    checkpoint: Path | str | None = None,
    store: Path | str | None = DEFAULT_STORE,
    frame_rate: float | None = None,
    out: str | Path | None = None,
    clips: str | Path | None = None,
    report: str | Path | None = None,
    device: str | None = None,
) -> Counts:
    """Count in videos or folders of them, with a `Counter`: whatever repeats, or each action in `text`."""
    texts = check_texts(() if text is None else text)
    videos = sorted(gather_videos(sources, frame_rate=frame_rate), key=lambda video: video.id)
    outputs = Outputs(videos, out=out, clips=clips, report=report, counts=True)
    found, failures = {}, []
    for video, result in Counter(checkpoint, store=store, device=device).each(videos, texts):
        if isinstance(result, Failure):
            result.warn()
            failures.append(result)
        else:
            found[video.id] = result
    counted = [video for video in videos if video.id in found]
    failures += outputs.write(finding for video in counted for finding in _findings(video, found[video.id]))
    counts = Counts({video.id: found[video.id] for video in counted}, failures)
    if outputs.report is not None:
        from ovpipe.pipeline.reports.counting import write_counts  # Plotly is slow to import.

        write_counts(outputs.report, videos, counts, trained=checkpoint is not None, text=", ".join(texts))
    return counts


def _findings(video: Video, count: Count) -> Iterator[Finding]:
    """One for each bout, and one for whatever was asked for and counted 0."""
    for bout in count.bouts:
        yield Finding(video, bout.label or UNNAMED, bout.start, bout.end, bout.confidence, bout.count)
    for label, total in (count.counts or {UNNAMED: count.count}).items():
        if not total:
            yield Finding(video, label, 0.0, count.seconds, 0.0, 0)
