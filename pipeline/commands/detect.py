"""`ovpipe detect`: from video files and queries to segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Video, gather_videos
from ovpipe.pipeline.detection.detector import Detector
from ovpipe.pipeline.extraction import Failure
from ovpipe.pipeline.reports.findings import Finding
from ovpipe.pipeline.reports.outputs import Outputs
from ovpipe.pipeline.scoring.segments import Detection, predictions_to_json
from ovpipe.pipeline.scoring.truth import with_truth
from ovpipe.pipeline.storage import DEFAULT_STORE
from ovpipe.pipeline.text.bank import read_concepts


@dataclass(frozen=True)
class Detections:
    results: dict[str, list[Detection]]
    """By video id, in the order of their starts."""
    failures: list[Failure]

    def to_json(self) -> dict[str, object]:
        return predictions_to_json(self.results)

    def describe(self) -> str:
        lines = []
        for video, detections in self.results.items():
            lines.append(video if detections else f"{video}: nothing found")
            lines += [
                f"{found.start:9.2f} to {found.end:7.2f} s   score {found.score:.2f}   {found.label}"
                for found in detections
            ]
        return "\n".join(lines)


def detect_actions(
    sources: Sequence[str | Path] | str | Path,
    *,
    queries: Sequence[str] = (),
    like: Sequence[str] = (),
    encoder: str | None = None,
    fps: float | None = None,
    checkpoint: str | Path | None = None,
    threshold: float | None = None,
    concepts: Sequence[str] = ("default",),
    store: str | Path | None = DEFAULT_STORE,
    frame_rate: float | None = None,
    out: str | Path | None = None,
    clips: str | Path | None = None,
    report: str | Path | None = None,
    truth: str | Path | None = None,
    device: str | None = None,
) -> Detections:
    """Find each query in videos or folders, with a `Detector`.

    `report` names an HTML page to write. It shows the labels in `truth`, or else those of the sources.
    """
    if truth is not None and report is None:
        raise InputError("--truth is shown in a report. Add --report FILE, or score with `ovpipe score`.")
    options: dict[str, Any] = {"fps": fps, "concepts": concepts, "store": store, "device": device}
    open_detector = cache(partial(Detector, encoder, checkpoint=checkpoint, **options))
    try:
        videos = gather_videos(sources, frame_rate=frame_rate)
    except InputError as error:  # Imported features often come without their videos.
        if not (checkpoint and (videos := open_detector().imported_videos(as_list(sources)))):
            raise
        if clips is not None:
            raise InputError("--clips cuts the videos' own files. Name those, or leave it out.") from error
    if truth is not None:
        videos = with_truth(videos, user_path(truth))
    outputs = Outputs(videos, out=out, clips=clips, report=report, in_use=[truth, *as_list(like)])
    detector = open_detector()
    search = detector.ask(queries, like)
    page = None
    if outputs.report is not None:
        from ovpipe.pipeline.reports.detection import DetectionPage  # Plotly is slow to import.

        page = DetectionPage(outputs.report, detector.finder, read_concepts(concepts))

    results: dict[Video, list[Detection]] = {}
    failures = []
    for video, result in detector.each(videos, search, threshold):
        if isinstance(result, Failure):
            result.warn()
            failures.append(result)
            continue
        results[video] = result.detections
        if page:
            page.add(video, result)
    ordered = sorted(results, key=lambda video: video.id)
    failures += outputs.write(
        Finding(video, one.label, one.start, one.end, one.score)
        for video in ordered
        for one in results[video]
    )
    if page:
        page.write(
            queries=search.labels,
            threshold=detector.threshold if threshold is None else threshold,
            failures=failures,
        )
    return Detections({video.id: results[video] for video in ordered}, failures)
