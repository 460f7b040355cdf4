"""The command that encodes videos."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ovpipe import pipeline
from ovpipe.cli.app import app, exit_if
from ovpipe.cli.options import STORE, AnnotationsOption, FrameRateOption, StoreOption, TimeUnitOption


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
    frame_rate: FrameRateOption = None,
    time_unit: TimeUnitOption = None,
    encoder: Annotated[
        list[str] | None,
        Option(
            help="clip, clip-b32, vivit, vivit-google, resnet-flow, an open_clip model or a folder. "
            "Repeat it to run several on one decode."
        ),
    ] = None,
    fps: Annotated[
        list[float] | None,
        Option(help="Rows a second, for all encoders or for each. By default 4 for CLIP and 3.75 for ViViT."),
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
        frame_rate=frame_rate,
        time_unit=time_unit,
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
