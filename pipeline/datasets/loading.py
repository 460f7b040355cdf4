"""From what a user types (a name, a folder, a video, a file of labels or a manifest) to a Dataset."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import msgspec

from ovpipe.arguments import as_list, user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import ANNOTATION_SUFFIXES, is_frame_folder, suffix_of
from ovpipe.pipeline.datasets.from_manifest import load_folder, load_labelled
from ovpipe.pipeline.datasets.manifest import (
    MAX_RATE,
    Manifest,
    built_in_manifest,
    built_in_names,
    own_manifest,
)
from ovpipe.pipeline.datasets.records import Dataset, TimeUnit, Video

SPREADSHEET_SUFFIXES = frozenset({"xlsx", "xls", "ods", "numbers"})
COUNTING_ENCODER = "resnet-flow"  # CLIP's rate would miss quick repetitions.
EARLIER_COUNTING_ENCODERS = {"resnet-smooth": 30.0, "resnet": 15.0}  # The defaults of 0.2.0 and 0.1.0.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Options:
    videos: Path | None = None
    annotations: Path | None = None
    frame_rate: float | None = None
    time_unit: TimeUnit | None = None
    stored: Sequence[Dataset] = ()

    def __post_init__(self) -> None:
        if self.videos is not None and not Path(self.videos).is_dir():
            raise InputError(f"--videos {self.videos} is not a folder.")
        if self.annotations is not None and not Path(self.annotations).exists():
            raise InputError(f"--annotations {self.annotations} does not exist.")
        if self.frame_rate is not None and not 0 < self.frame_rate <= MAX_RATE:
            raise InputError(f"--frame-rate is frames a second, above 0, not {self.frame_rate}.")
        if self.time_unit not in (None, *get_args(TimeUnit)):
            raise InputError(
                f"--time-unit is one of {', '.join(get_args(TimeUnit))}, not {self.time_unit!r}."
            )

    def over(self, manifest: Manifest) -> Manifest:
        return msgspec.structs.replace(
            manifest,
            videos=str(Path(self.videos or manifest.videos).resolve()),
            annotations=str(Path(self.annotations).absolute()) if self.annotations else manifest.annotations,
            frame_rate=self.frame_rate or manifest.frame_rate,
            time_unit=self.time_unit or manifest.time_unit,
        )


def load_datasets(
    sources: Sequence[str | Path],
    *,
    videos: Path | None = None,
    annotations: Path | None = None,
    frame_rate: float | None = None,
    time_unit: TimeUnit | None = None,
    stored: Sequence[Dataset] = (),
) -> list[Dataset]:
    """A Dataset for each source, in order. Video files that share a folder make one Dataset.

    `stored` are the datasets of a store, once for each encoder and rate. They need no videos on disk.
    """
    if not sources:
        raise InputError(f"Name a folder, a video, a CSV or one of: {', '.join(built_in_names())}.")
    options = _Options(videos, annotations, frame_rate, time_unit, stored)
    chosen: dict[str | Path, set[str] | None] = {}  # For a folder, the files named in it. None is all.
    for given in sources:
        source = _deleted_folder(given, options) or _identify(given)
        if isinstance(source, Path) and _is_video(source, frame_rate):
            if (names := chosen.setdefault(source.parent, set())) is not None:
                names.add(source.name)
        else:
            chosen[source] = None
    datasets = [_load(source, options, only) for source, only in chosen.items()]
    if frame_rate and not any(
        video.frame_rate or video.native_rate for dataset in datasets for video in dataset.videos
    ):
        logger.warning(
            "--frame-rate changes nothing: it is for folders of frames, and labels that count frames."
        )
    return datasets


def load_dataset(
    source: str | Path,
    *,
    videos: Path | None = None,
    annotations: Path | None = None,
    frame_rate: float | None = None,
    time_unit: TimeUnit | None = None,
    need_videos: bool = True,
) -> Dataset:
    """One source. Without `need_videos` labels are enough, and files are looked for only if they must be."""
    found, only = _identify(source), None
    if isinstance(found, Path) and _is_video(found, frame_rate):
        found, only = found.parent, {found.name}
    options = _Options(videos, annotations, frame_rate, time_unit)
    return _load(found, options, only, need_videos=need_videos)


def gather_videos(
    sources: Sequence[str | Path] | str | Path, *, frame_rate: float | None = None
) -> list[Video]:
    """The videos of several sources as one list. Those that would share an id go by their paths."""
    datasets = load_datasets(as_list(sources), frame_rate=frame_rate)
    once: dict[object, Video] = {}  # A folder and its CSV name the same videos. The labelled record stays.
    for video in (video for dataset in datasets for video in dataset.videos):
        if (place := (video.id, video.path, video.window)) not in once or video.is_labelled:
            once[place] = video
    videos = once.values()
    uses = Counter(video.id for video in videos)
    return [video if uses[video.id] == 1 else replace(video, id=video.path or video.id) for video in videos]


def load_truth(
    path: Path,
    *,
    videos: Path | None = None,
    frame_rate: float | None = None,
    time_unit: TimeUnit | None = None,
    draw: bool = True,
) -> Dataset:
    """Labels to score against, from a file, a folder or a manifest. Even impossible segments are kept."""
    path = _existing(path)
    if suffix_of(path.name) == "toml":
        manifest = own_manifest(path)
    else:
        manifest = Manifest(path.stem, str(path if path.is_dir() else path.parent), annotations=str(path))
    manifest = _Options(videos, None, frame_rate, time_unit).over(manifest)
    return load_labelled(manifest, need_videos=False, as_truth=True, draw=draw)


def read_annotations(path: Path) -> tuple[Video, ...]:
    """The videos that a file or folder of annotations names, with the labels and splits written there."""
    return load_truth(user_path(path), draw=False).videos


def _identify(source: str | Path) -> str | Path:
    """A built-in name, or an absolute path. For a folder with a dataset's name, users write ./thumos."""
    name = str(source).lower()
    if name in built_in_names() and (isinstance(source, str) or not source.exists()):
        return name
    if not os.path.lexists(path := user_path(source)):
        raise InputError(
            f"{str(source)!r} is not a file, a folder or a built-in dataset ({', '.join(built_in_names())}). "
            "Put quotes around any name or query that has spaces."
        )
    return _existing(path)


def _deleted_folder(source: str | Path, options: _Options) -> Path | None:
    """A stored folder can be given new labels after it is gone."""
    path = user_path(source)
    if not options.annotations or os.path.lexists(path) or str(source).lower() in built_in_names():
        return None
    folder = path.resolve()
    return folder if any((s.name, s.origin) == (folder.name, str(folder)) for s in options.stored) else None


def _is_folder(source: str | Path) -> bool:
    return isinstance(source, Path) and (source.is_dir() or not os.path.lexists(source))


def _existing(path: Path) -> Path:
    if suffix_of(path.name) in SPREADSHEET_SUFFIXES:
        raise InputError(f'{path} is a spreadsheet. Save it as "CSV UTF-8" and name that file.')
    # A linked file keeps its own name and folder, as it does when the folder is listed.
    return path.resolve() if path.is_dir() else path.absolute().parent.resolve() / path.name


def _is_video(path: Path, frame_rate: float | None) -> bool:
    """Any other file that the user names is tried as a video, whatever its suffix."""
    if _is_folder(path):
        return frame_rate is not None and is_frame_folder(path)
    return suffix_of(path.name) not in {"toml", *ANNOTATION_SUFFIXES}


def _load(
    source: str | Path,
    options: _Options,
    only: set[str] | None,
    *,
    need_videos: bool = True,
) -> Dataset:
    manifest = options.over(_manifest_for(source, options))
    origin = str(source) if isinstance(source, Path) else None
    namesakes = [s for s in options.stored if s.name == manifest.name and bool(s.origin) == bool(origin)]
    stored = [each for each in namesakes if each.origin == origin]
    if not (manifest.annotations or manifest.reader):
        dataset = load_folder(manifest, only)
    else:
        dataset = load_labelled(
            manifest,
            need_videos=need_videos or _is_folder(source),
            may_be_gone=bool(stored) and only is None,
            whole_folder=_is_folder(source),
            only=only,
        )
    dataset = replace(dataset, origin=origin, encoder=manifest.encoder or dataset.encoder, fps=manifest.fps)
    notes = (note for video in dataset.videos for note in video.annotations)
    if manifest.encoder is None and any(note.count is not None for note in notes):
        return _for_counting(dataset, stored or namesakes)  # A namesake is likely the same one, moved.
    return dataset


def _for_counting(dataset: Dataset, stored: Sequence[Dataset]) -> Dataset:
    """A dataset that is stored with an earlier default goes on with it, so that nothing is encoded again."""
    held = {(each.encoder, each.fps) for each in stored}
    if all(encoder != COUNTING_ENCODER for encoder, _ in held):
        for encoder, usual_fps in EARLIER_COUNTING_ENCODERS.items():
            if (encoder, fps := dataset.fps or usual_fps) in held:
                return replace(dataset, encoder=encoder, fps=fps)
    return replace(dataset, encoder=COUNTING_ENCODER)


def _manifest_for(source: str | Path, options: _Options) -> Manifest:
    if isinstance(source, str):
        return built_in_manifest(source)
    if _is_folder(source):
        if options.videos is not None:
            raise InputError(f"The videos of {source} are in that folder. Leave out --videos.")
        return Manifest(source.name or "root", str(source))
    if suffix_of(source.name) == "toml":
        return own_manifest(source)
    if options.annotations is not None:
        raise InputError(f"{source} holds the labels already. Leave out --annotations.")
    return Manifest(source.stem, str(source.parent), annotations=str(source))
