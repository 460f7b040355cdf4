"""A detector that loads once and answers many questions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ovpipe.arguments import as_list
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Video, comparable, distinct
from ovpipe.pipeline.detection.finder import Finder, Search, load_detector
from ovpipe.pipeline.detection.footage import Footage
from ovpipe.pipeline.detection.sources import Extracted, Glanced, Imported, can_be_made
from ovpipe.pipeline.extraction import Extractor, Failure, VideoLike, as_video
from ovpipe.pipeline.scoring.segments import Detection
from ovpipe.pipeline.storage.layout import check_optional_store
from ovpipe.pipeline.text.examples import embed_examples
from ovpipe.pipeline.training.checkpoints import find_checkpoint

MAX_QUERIES = 1000


@dataclass(frozen=True)
class Searched:
    """One video's segments, in the order of their starts, and what they were found in."""

    detections: list[Detection]
    footage: Footage


class Detector:
    """Finds actions from texts or examples. Without a checkpoint, the encoder and movement do the work.

    Rows are read from `store` when it has them. Others are kept in the user's cache, unless `cache` is False.
    """

    def __init__(
        self,
        encoder: str | None = None,
        *,
        checkpoint: str | Path | None = None,
        fps: float | None = None,
        concepts: Sequence[str] = ("default",),
        store: str | Path | None = None,
        cache: bool = True,
        device: str | None = None,
    ) -> None:
        check_optional_store(store)
        make = partial(Extractor, store=store, cache=cache, device=device)
        self._source: Extracted | Imported
        if checkpoint is None:
            trained, self._source = None, Glanced(make, encoder or "clip", fps)
            made_by = self._source.extractors[0].feature_set
        else:
            trained = load_detector(find_checkpoint("csp", checkpoint), device)
            made_by, sets = trained.made_by, [each for each in (trained.made_by, trained.companion) if each]
            if encoder or fps or all(map(can_be_made, sets)):
                self._source = Extracted.remaking(make, sets, encoder, fps)
                made_by = self._source.extractors[0].feature_set
            else:
                self._source = Imported(store, made_by, trained.companion)
        self.finder = Finder(made_by, trained, concepts=concepts, cache=cache, device=device)

    @property
    def threshold(self) -> float:
        """The least score by default: the checkpoint's own, if there is one."""
        return self.finder.threshold

    def __call__(
        self,
        video: VideoLike,
        queries: Sequence[str] = (),
        *,
        like: Sequence[str] = (),
        threshold: float | None = None,
        frame_rate: float | None = None,
    ) -> list[Detection]:
        """One segment for each occurrence. `frame_rate` is for an array of frames, or a folder of them."""
        with as_video(video, frame_rate) as source:
            ((_, result),) = self.each([source], self.ask(queries, like), threshold)
        if isinstance(result, Failure):
            raise result.as_error()
        return result.detections

    def ask(self, queries: Sequence[str] = (), like: Sequence[str] = ()) -> Search:
        """With neither texts nor examples, a checkpoint looks for the classes that it was trained on."""
        queries, like = as_list(queries), as_list(like)
        if not queries and not like and self.finder.detector:
            return self.finder.ask(self.finder.detector.classes)
        if not (queries or like) or not all(map(comparable, queries)):
            raise InputError(
                'Say what to find, as in -q "golf swing" or --like photo.jpg. A query cannot be empty.'
            )
        if len(queries) > MAX_QUERIES:
            raise InputError(
                f"{len(queries):,} queries are over the limit of {MAX_QUERIES:,}. Ask in several runs."
            )
        if like and not self._source.extractors:
            raise InputError(
                "--like needs features that ovpipe can make, and this checkpoint's were imported."
            )
        queries = distinct(queries)  # A repeated query would compete with itself.
        likes = list(dict.fromkeys(map(str, like)))
        examples = embed_examples(self._source.extractors[0], likes) if likes else []
        names = [example.name for example in examples]
        if len({*names, *queries}) < len(names) + len(queries):
            names = likes
        return self.finder.ask(queries, {name: one.vector for name, one in zip(names, examples, strict=True)})

    def imported_videos(self, sources: Iterable[str | Path]) -> list[Video]:
        """Those that the sources name in the store. There are none unless the features were imported."""
        if not isinstance(self._source, Imported):
            return []
        return list({video.id: video for each in sources for video in self._source.videos_of(each)}.values())

    def each(
        self, videos: Iterable[Video], search: Search, threshold: float | None = None
    ) -> Iterator[tuple[Video, Searched | Failure]]:
        """One result for each video, as it finishes. This is faster than a call for each."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"--threshold lies between 0 and 1, not {threshold}.")
        each = self._source.each(list(videos), movement=search.needs_movement, examples=search.has_examples)
        for video, footage in each:
            if isinstance(footage, Failure):
                yield video, footage
            else:
                yield video, Searched(search(footage, threshold), footage)
