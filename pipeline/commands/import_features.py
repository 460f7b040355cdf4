"""`ovpipe import`: store features that were computed elsewhere."""

from dataclasses import dataclass, replace
from pathlib import Path

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Dataset, TimeUnit, Video, find_frame_rates, load_dataset
from ovpipe.pipeline.extraction import Failure
from ovpipe.pipeline.storage import DEFAULT_STORE
from ovpipe.pipeline.storage.exported import Export
from ovpipe.pipeline.storage.files import locate
from ovpipe.pipeline.storage.importing.finding import find_feature_files
from ovpipe.pipeline.storage.importing.storing import Importer
from ovpipe.pipeline.storage.importing.timing import Spacing, TimeAxis


@dataclass
class Import:
    imported: int
    already_stored: int
    failures: list[Failure]


def import_features(
    folder: Path | str,
    *,
    encoder: str | None = None,
    fps: float | None = None,
    stride: float | None = None,
    offset: float = 0.0,
    key: str | None = None,
    time_axis: TimeAxis | None = None,
    dataset: str | Path | None = None,
    annotations: Path | str | None = None,
    videos: Path | str | None = None,
    frame_rate: float | None = None,
    time_unit: TimeUnit | None = None,
    store: Path | str = DEFAULT_STORE,
) -> Import:
    """Rows are `1 / fps` seconds or `stride` frames apart, from `offset`. `dataset` supplies the labels.

    A folder that `ovpipe export` wrote says all of that itself.
    """
    place, spacing = user_path(folder).resolve(), Spacing(fps, stride, offset, frame_rate)
    videos, annotations = (user_path(path) if path else None for path in (videos, annotations))
    if (annotations or time_unit) and not dataset:
        raise InputError("--annotations and --time-unit need --dataset, to say whose labels they are about.")
    if (videos or frame_rate) and not (dataset or stride):
        raise InputError("--videos and --frame-rate are for --stride, or for labels that count frames.")
    labels = None
    if dataset:
        labels = load_dataset(
            dataset,
            videos=videos,
            annotations=annotations,
            frame_rate=frame_rate,
            time_unit=time_unit,
            need_videos=False,
        )
    if (export := Export.find(place)) and export.kind == "npy":
        made_by = export.feature_set
        contradicted = encoder not in (None, made_by.encoder) or fps not in (None, made_by.fps)
        if contradicted or any((offset, stride, key, time_axis)):
            raise InputError(
                f"{place} was exported with {made_by}. Leave out the options that describe features."
            )
        importer = Importer.of_export(export, labels)
    elif encoder is None:
        raise InputError("Say what made the features with --encoder.")
    else:
        files = find_feature_files(place, key, labels)
        labels = labels or Dataset(place.name if place.is_dir() else place.stem, (), origin=str(place))
        if stride and not frame_rate:
            spacing = replace(spacing, own_rates=find_frame_rates(files, labels, videos))
        importer = Importer.of_files(files, labels, encoder, spacing, time_axis)
    tally = importer.store(locate(store))
    failures = [Failure(Video(id, str(importer.files[id].path)), cause) for id, cause in tally.causes.items()]
    return Import(tally.imported, tally.already_stored, failures)
