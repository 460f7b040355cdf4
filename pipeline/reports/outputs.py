"""`--out`, `--clips` and `--report`, for every command that finds moments in videos."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.extraction import Failure
from ovpipe.pipeline.reports import subtitles
from ovpipe.pipeline.reports.destination import (
    check_destination,
    check_folder,
    check_replaceable,
    check_unused,
)
from ovpipe.pipeline.reports.findings import Finding, safe_name
from ovpipe.pipeline.reports.table import format_table, is_table_of_findings
from ovpipe.pipeline.storage.files import write_atomically

logger = logging.getLogger(__name__)


class Outputs:
    """Make it before the slow work: it refuses a place that is unusable or holds something of the user's.

    `in_use` are the command's other files. `counts` adds a column to the table.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        *,
        out: str | Path | None = None,
        clips: str | Path | None = None,
        report: str | Path | None = None,
        in_use: Sequence[str | Path | None] = (),
        counts: bool = False,
    ) -> None:
        self._out, self._clips = (None if place is None else user_path(place) for place in (out, clips))
        self._counts = counts
        self._subtitle_files: dict[str, Path] = {}
        if self._out is not None:
            self._check_out(self._out, videos, in_use)
        self.report = None if report is None else check_destination(report, in_use=in_use)
        if self._clips is not None:
            check_unused(self._clips, "--clips", [self._out, self.report])
            check_folder(self._clips, "--clips")

    def write(self, findings: Iterable[Finding]) -> list[Failure]:
        """Write `out` and `clips`. Returns the videos whose clips could not be cut."""
        if self._out is None and self._clips is None:
            return []
        findings = list(findings)
        moments = [found for found in findings if found.count != 0]
        if self._out is not None and self._out.suffix.lower() == ".csv":
            write_atomically(self._out, format_table(findings, counts=self._counts))
            logger.info("The results are in %s", self._out)
        elif self._out is not None:
            self._write_subtitles(self._out, moments)
        if self._clips is None:
            return []
        from ovpipe.pipeline.reports.clips import cut_clips  # Only clips need FFmpeg.

        return cut_clips(moments, self._clips)

    def _check_out(self, out: Path, videos: Sequence[Video], in_use: Iterable[str | Path | None]) -> None:
        if out.suffix.lower() not in (".csv", *subtitles.SUFFIXES):
            advice = " For JSON, redirect what --json prints." * (out.suffix.lower() == ".json")
            raise InputError(f"--out takes a name that ends in .csv, .srt or .vtt, not {out}.{advice}")
        check_unused(out, "--out", in_use)
        if out.suffix.lower() == ".csv":
            check_replaceable(out, "--out", is_table_of_findings)
        else:
            self._subtitle_files = _name_subtitle_files(out, videos)
            for path in self._subtitle_files.values() or [out]:
                check_replaceable(path, "--out", subtitles.are_subtitles_of_findings)
        check_folder(out.parent, "--out")

    def _write_subtitles(self, out: Path, findings: Sequence[Finding]) -> None:
        by_file = defaultdict(list)
        for found in findings:
            by_file[self._subtitle_files[found.video.id]].append(found)
        # A video with no findings needs a file only if it is the one asked for, or to replace stale ones.
        paths = [
            path for path in self._subtitle_files.values() if path in by_file or path == out or path.exists()
        ]
        for path in paths:
            write_atomically(path, subtitles.format_subtitles(by_file[path], out.suffix))
        if paths == [out]:
            logger.info("The subtitles are in %s", out)
        else:
            pattern = out.with_stem(f"{out.stem}.VIDEO")
            logger.info("Each video with results has its own subtitles, %d in all: %s", len(by_file), pattern)


def _name_subtitle_files(out: Path, videos: Sequence[Video]) -> dict[str, Path]:
    """By video id. Subtitles belong to one video, so several videos get a file each."""
    if len(videos) == 1:
        return {videos[0].id: out}
    paths, uses = {}, Counter[str]()
    for id in sorted(video.id for video in videos):
        name = safe_name(id)
        uses[name.casefold()] += 1
        repeat = uses[name.casefold()]
        paths[id] = out.with_stem(f"{out.stem}.{name}" + f".{repeat}" * (repeat > 1))
    return paths
