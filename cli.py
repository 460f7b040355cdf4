"""The `ovpipe` command: parse, call one function, print."""

import io
import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal, cast

import typer
from typer import Argument, Option

from ovpipe import pipeline
from ovpipe.errors import InputError

SOME_FAILED, UNUSABLE_INPUT = 1, 2
STORE = "store"

app = typer.Typer(
    help="Encode videos once, then find and count actions in them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StoreOption = Annotated[
    str, Option("--store", metavar="DIR", help="The feature store: a folder or an s3:// URL.")
]
DeviceOption = Annotated[str | None, Option(help="cpu, cuda or cuda:N. By default a GPU if there is one.")]
AnnotationsOption = Annotated[Path | None, Option(help="The dataset's annotation file or folder.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command(epilog="Example: ovpipe features thumos --videos ~/thumos --annotations ~/thumos")
def features(
    sources: Annotated[
        list[str],
        Argument(
            metavar="DATASET|PATH...",
            help="thumos, activitynet, kinetics, ego4d, ovr-kinetics, ovr-ego4d, countix or repcount; "
            "or your own folders, videos, CSVs or manifests.",
        ),
    ],
    videos: Annotated[Path | None, Option(metavar="DIR", help="Where the dataset's videos are.")] = None,
    annotations: AnnotationsOption = None,
    encoder: Annotated[
        str | None,
        Option(help="clip, clip-b32, vivit, vivit-google, an open_clip model or a folder."),
    ] = None,
    fps: Annotated[
        float | None, Option(help="Rows a second. By default 4 for CLIP and 3.75 for ViViT.")
    ] = None,
    grid: Annotated[
        int | None, Option(help="The side to which ViViT's tokens are pooled. By default 7.")
    ] = None,
    store: StoreOption = STORE,
    format: Annotated[
        Literal["zarr", "webdataset"], Option(help="webdataset also exports shards at the end.")
    ] = "zarr",
    device: Annotated[
        str | None, Option(help="cpu, cuda:N, or several with commas. By default every GPU.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    decoder: Annotated[
        Literal["auto", "pyav", "decord"], Option(help="auto is PyAV on the cores, with NVDEC on a GPU.")
    ] = "auto",
    workers: Annotated[int | None, Option(help="Decoding processes. By default one a core.")] = None,
    timeout: Annotated[float, Option(help="Seconds without progress before a video counts as hung.")] = 60,
    compile: Annotated[
        bool | None, Option(help="By default, when the job is long enough to repay it.")
    ] = None,
) -> None:
    """Encode videos into the store. A rerun does only what is missing."""
    outcome = pipeline.extract_features(
        sources,
        videos=videos,
        annotations=annotations,
        encoder=encoder,
        fps=fps,
        grid=grid,
        store=store,
        format=format,
        device=device,
        scheduler=scheduler,
        decoder=decoder,
        workers=workers,
        timeout=timeout,
        compile=compile,
    )
    print(
        f"{outcome.extracted:,} extracted, {outcome.already_stored:,} already stored, "
        f"{len(outcome.failures):,} failed, {len(outcome.missing):,} missing.",
        *(f"Shards are in {folder}" for folder in outcome.exports),
        sep="\n",
    )
    exit_if(outcome.failures)


@app.command(epilog="Example: ovpipe status --missing")
def status(
    store: StoreOption = STORE,
    missing: Annotated[bool, Option("--missing", help="List the videos that are not on disk.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what the store holds, and why any video failed."""
    statuses = pipeline.store_status(store)
    if as_json:
        print(json.dumps([asdict(each) for each in statuses]))
    else:
        print("\n".join(each.describe(list_missing=missing) for each in statuses))


@app.command(epilog="Example: ovpipe verify --store /mnt/features")
def verify(store: StoreOption = STORE) -> None:
    """Check every stored row, and mark the videos of damaged ones for redoing."""
    outcome = pipeline.verify_store(store)
    print(f"{outcome.shards:,} shards checked, {len(outcome.damaged):,} damaged.")
    for path in outcome.damaged:
        print(f"Damaged: {path}")
    for video in outcome.unfinished:
        print(f"To extract or import again: {video}")
    exit_if(outcome.damaged)


@app.command("import", epilog="Example: ovpipe import i3d/ --encoder i3d --fps 7.5 --dataset thumos")
def import_(
    folder: Annotated[Path, Argument(help="One npy, npz or pt file a video, with time first.")],
    encoder: Annotated[
        str | None, Option(help="What made them. Name a CLIP model exactly, to query them with text.")
    ] = None,
    fps: Annotated[float | None, Option(help="Rows a second.")] = None,
    offset: Annotated[float, Option(help="The time of the first row, in seconds.")] = 0.0,
    key: Annotated[str | None, Option(help="The array to take from files that hold several.")] = None,
    dataset: Annotated[str | None, Option(help="A dataset's name or a CSV, for labels and splits.")] = None,
    annotations: AnnotationsOption = None,
    store: StoreOption = STORE,
) -> None:
    """Store published features, to train on them without any video."""
    outcome = pipeline.import_features(
        folder,
        encoder=encoder,
        fps=fps,
        offset=offset,
        key=key,
        dataset=dataset,
        annotations=annotations,
        store=store,
    )
    print(
        f"{outcome.imported:,} imported, {outcome.already_stored:,} already stored, "
        f"{len(outcome.failures):,} failed."
    )
    exit_if(outcome.failures)


@app.command(epilog="Example: ovpipe export s3://bucket/shards --format webdataset --shards 64")
def export(
    format: Annotated[Literal["webdataset", "npy"], Option(help="npy is for ActionFormer and OpenTAD.")],
    out: Annotated[str | None, Argument(help="A folder or an s3:// URL. By default one in exports/.")] = None,
    shards: Annotated[int, Option(min=1, help="The fewest tar files for each split.")] = 1,
    store: StoreOption = STORE,
    dataset: Annotated[str | None, Option(help="Which dataset, if the store has several.")] = None,
    encoder: Annotated[str | None, Option(help="Which encoder's features, if the store has several.")] = None,
    fps: Annotated[float | None, Option(help="Which rate, if the store has several.")] = None,
    device: DeviceOption = None,
) -> None:
    """Write a dataset's features and labels for other tools."""
    done = pipeline.export_features(
        out,
        format=format,
        shards=shards,
        store=store,
        dataset=dataset,
        encoder=encoder,
        fps=fps,
        device=device,
    )
    print(f"{done.videos:,} videos in {done.files:,} files in {done.folder}\n{done.advice}")


@app.command(epilog="Example: ovpipe reclaim --store /mnt/features")
def reclaim(store: StoreOption = STORE) -> None:
    """Free the space of replaced videos and of runs that died."""
    print(f"{pipeline.reclaim_space(store):,} bytes freed.")


def exit_if(failures: object) -> None:
    if failures:
        raise typer.Exit(SOME_FAILED)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # Looked up each time, since a progress bar replaces it.


def main() -> None:
    logger = logging.getLogger("ovpipe")
    logger.handlers, logger.propagate = [_ToStderr()], False
    logger.setLevel(logging.INFO)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # File names need not be UTF-8.
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(UNUSABLE_INPUT)


if __name__ == "__main__":
    main()
