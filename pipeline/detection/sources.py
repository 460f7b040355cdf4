"""Where a `Detector` gets a video's footage: from its extractors, or from imported features."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.models.encoders.spec import WHOLE_SUFFIX
from ovpipe.pipeline.datasets import Video, load_dataset, match_videos
from ovpipe.pipeline.detection.footage import MOTION, Footage, has_text_tower, open_like, timeline_of
from ovpipe.pipeline.detection.movement import Movement
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.extraction import Extractor, Failure, extract_together
from ovpipe.pipeline.storage import FeatureSet, open_store
from ovpipe.pipeline.storage.rows import Rows

logger = logging.getLogger(__name__)

GLANCES_A_SECOND = 1.0
"""The encoder's rate with no training. Movement, which is cheap, gives the finer timing."""
SHORT_SECONDS = 50

MakeExtractor = Callable[..., Extractor]


class Extracted:
    """The rows of a checkpoint's encoders: the main one and perhaps its companion."""

    def __init__(self, make: MakeExtractor, extractors: list[Extractor]) -> None:
        self.extractors, self._motion = extractors, make(MOTION)
        self._latest: tuple[object, Footage] | None = None

    @classmethod
    def remaking(
        cls, make: MakeExtractor, sets: Sequence[FeatureSet], encoder: str | None, fps: float | None
    ) -> "Extracted":
        """`encoder` says where the weights of the first set are now."""
        first, *others = sets
        return cls(make, [_remake(make, first, encoder, fps), *(_remake(make, each) for each in others)])

    def each(
        self, videos: Sequence[Video], *, movement: bool, examples: bool = False
    ) -> Iterator[tuple[Video, Footage | Failure]]:
        """`examples` says that the rows will be compared with pictures that the first extractor encoded."""
        groups = defaultdict(list)
        for video in videos:
            groups[self._choose(video, examples)].append(video)
        for extractors, group in groups.items():
            for video, rows in extract_together([*extractors, *[self._motion] * movement], group):
                yield video, rows if isinstance(rows, Failure) else self._footage(rows, extractors)

    def _choose(self, video: Video, examples: bool) -> tuple[Extractor, ...]:
        return tuple(self.extractors)

    def _join(self, timelines: list[Timeline]) -> Footage:
        return Footage(timelines[0], timelines[1] if len(timelines) > 1 else None)

    def _footage(self, rows: Sequence[Rows], extractors: Sequence[Extractor]) -> Footage:
        """The latest is kept with its scenes and bursts, which no query changes."""
        key = extractors, [(each.features.tobytes(), each.damaged) for each in rows]
        if self._latest is None or self._latest[0] != key:
            footage = self._join(list(map(timeline_of, rows, (each.feature_set for each in extractors))))
            movement = Movement(rows[-1]) if len(rows) > len(extractors) else None
            self._latest = key, replace(footage, movement=movement, damaged=rows[-1].damaged)
        return self._latest[1]


class Glanced(Extracted):
    """The rows for detection with no training. They show all of the frame, unless a store has others.

    A short video is seen as the square at each end of its frame. That costs twice as much as squashing the
    frame into one square, and finds many more of the small actions near its edge.
    """

    def __init__(self, make: MakeExtractor, encoder: str, fps: float | None) -> None:
        glance = partial(make, fps=GLANCES_A_SECOND if fps is None else fps)
        self._stored = make(encoder, fps=fps, cache=False)  # It is only asked for rows that it knows.
        chosen, self._told = bool(self._stored.spec.view), False
        crops = not chosen and self._stored.spec.framing.shortest_edge is not None
        self._ends = (glance(encoder + "+start"), glance(encoder + "+end")) if crops else ()
        super().__init__(make, [glance(encoder if chosen else encoder + WHOLE_SUFFIX)])

    def _choose(self, video: Video, examples: bool) -> tuple[Extractor, ...]:
        """Rows that are known already come first, so that no video is encoded twice."""
        whole = tuple(self.extractors)
        if self._stored.known(video):
            if self._ends and not self._told:
                self._told = True
                logger.info(
                    "The store's rows show only the middle of the frame. --encoder %s sees its edges too.",
                    whole[0].spec.name,
                )
            return (self._stored,)
        if examples or not self._ends:  # An example shows its whole frame, and fits a part of one poorly.
            return whole
        if self._ends[0].known(video):
            return self._ends
        return whole if whole[0].known(video) or not _is_short_and_oblong(video) else self._ends

    def _join(self, timelines: list[Timeline]) -> Footage:
        return Footage.of_views(timelines)


def _is_short_and_oblong(video: Video) -> bool:
    """By its header. A file whose header cannot be read is left to the decoder, which names the fault."""
    from ovpipe.pipeline.decoding.container import VideoFile, naming_the_cause  # Known rows need no FFmpeg.

    if not (video.path and Path(video.path).is_file()):
        return False
    with suppress(InputError), naming_the_cause(), VideoFile(video.path) as file:
        start, end = video.window or (0, file.duration)
        short, long = sorted((file.stream.codec_context.width, file.stream.codec_context.height))
        # The two squares would leave out the middle of a frame that is more than twice as long as wide.
        return 0 < end - start < SHORT_SECONDS and short < long <= 2 * short
    return False


class Imported:
    """Features that ovpipe cannot make. A video's are found in the store by its name."""

    extractors: Sequence[Extractor] = ()

    def __init__(self, store: str | Path | None, main: FeatureSet, companion: FeatureSet | None) -> None:
        try:
            self._stored = open_like(main, companion, store or "", None)
        except InputError as error:
            raise InputError(
                "The checkpoint was trained on imported features, which ovpipe cannot make from a video. "
                f"Import those of your videos too, and give their --store. {error}"
            ) from error

    def videos_of(self, source: str | Path) -> Sequence[Video]:
        """Those of a file of labels, a stored dataset or a stored video's name. No video need be on disk."""
        store, name = self._stored.store, str(source)
        if user_path(source).exists():
            return load_dataset(source, need_videos=False).videos
        if id := match_videos([name], list(map(Video, store))).get(name):
            return [Video(id)]
        with suppress(InputError):
            found = open_store(store.root, dataset=name, feature_set=store.feature_set.name)
            return found.dataset.videos or list(map(Video, found))
        raise InputError(
            f"{name!r} is no file, and no video or dataset with imported features in {store.root}."
        )

    def each(
        self, videos: Sequence[Video], *, movement: bool, examples: bool = False
    ) -> Iterator[tuple[Video, Footage | Failure]]:
        ids = match_videos([video.id for video in videos], [Video(id) for id in self._stored.store])
        for video in videos:
            if ids.get(video.id, "") in self._stored:
                yield video, self._stored.read(ids[video.id])
            else:
                yield video, Failure(video, "missing: the store has no imported features under this name")


def can_be_made(made_by: FeatureSet) -> bool:
    """Imported features can, if they were named after one of ovpipe's image-text encoders."""
    return made_by.family != "imported" or has_text_tower(made_by)


def _remake(
    make: MakeExtractor, wanted: FeatureSet, encoder: str | None = None, fps: float | None = None
) -> Extractor:
    extractor = make(encoder or wanted.encoder, fps=wanted.fps if fps is None else fps, grid=wanted.grid)
    made = extractor.feature_set
    as_imported = wanted.family == "imported" and (made.encoder, made.fps) == (wanted.encoder, wanted.fps)
    if made != wanted and not as_imported:
        raise InputError(
            f"The checkpoint was trained on the features {wanted}, not on {made}. "
            "Leave out --encoder and --fps, or train on these."
        )
    return extractor
