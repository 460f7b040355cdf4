"""A stretch of a file's sound, as an AAC track."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from ovpipe.pipeline.datasets.pyav import OPEN_OPTIONS
from ovpipe.pipeline.decoding.container import naming_the_cause

SAMPLES_A_SECOND = 48_000
BITS_A_SECOND_A_CHANNEL = 80_000
LAYOUTS = {1: "mono", 6: "5.1"}
LEAD_SECONDS = 2  # A decoder needs a run-up, and a seek can land late.
MOST_DRIFT_SAMPLES = SAMPLES_A_SECOND // 25  # Timestamps jitter. Only a larger step is a gap or an overlap.


def add_sound(
    clip: OutputContainer, source: str, start: Fraction, end: Fraction
) -> Iterator[tuple[Fraction, av.Packet]]:
    """Add the track now, and give its packets with their seconds in the clip. Times are the file's own."""
    with naming_the_cause(), _open(source) as container:
        best = container.streams.best("audio")
        if not isinstance(best, av.AudioStream) or best.codec_context is None:
            return iter(())
        layout = LAYOUTS.get(best.codec_context.channels, "stereo")
    track = clip.add_stream("aac", SAMPLES_A_SECOND, layout=layout)
    track.codec_context.bit_rate = BITS_A_SECOND_A_CHANNEL * track.codec_context.channels
    blocks = _resample(_decode(source, start), start, layout)
    return _encode(track, _gapless(blocks, round((end - start) * SAMPLES_A_SECOND)))


def _open(source: str) -> av.container.InputContainer:
    return av.open(str(Path(source).absolute()), **OPEN_OPTIONS)


def _decode(source: str, start: Fraction) -> Iterator[av.AudioFrame]:
    """From some time before `start`. What is damaged or cut off is left out, and becomes silence."""
    with suppress(av.FFmpegError), _open(source) as container:
        if (lead := round((start - LEAD_SECONDS) * av.time_base)) > (container.start_time or 0):
            with suppress(av.FFmpegError):  # A file that cannot seek is read from its start.
                container.seek(lead)
        for packet in container.demux(cast(av.AudioStream, container.streams.best("audio"))):
            with suppress(av.FFmpegError):
                yield from packet.decode()


def _resample(
    frames: Iterator[av.AudioFrame], start: Fraction, layout: str
) -> Iterator[tuple[int | None, np.ndarray]]:
    """Blocks of (channels, samples), each with its place in samples after `start`."""
    # A broadcast can change its format midway, and a resampler cannot.
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("fltp", layout, SAMPLES_A_SECOND)
        for block in chain.from_iterable(map(resampler.resample, alike)):
            place = None if block.time is None else round((block.time - start) * SAMPLES_A_SECOND)
            yield place, block.to_ndarray()


def _gapless(blocks: Iterator[tuple[int | None, np.ndarray]], length: int) -> Iterator[np.ndarray]:
    """The samples from 0 to `length`, with silence in the gaps."""
    written = 0
    for place, block in blocks:
        if place is None or (written and abs(place - written) <= MOST_DRIFT_SAMPLES):
            place = written
        while (gap := min(place, length, written + SAMPLES_A_SECOND) - written) > 0:
            yield np.zeros((len(block), gap), np.float32)
            written += gap
        if written >= length:
            return
        if (kept := block[:, written - place : length - place]).size:
            yield kept
            written += kept.shape[1]


def _encode(track: av.AudioStream, blocks: Iterator[np.ndarray]) -> Iterator[tuple[Fraction, av.Packet]]:
    written = 0
    for block in blocks:
        frame = av.AudioFrame.from_ndarray(
            np.ascontiguousarray(block), "fltp", track.codec_context.layout.name
        )
        frame.pts, frame.time_base = written, Fraction(1, SAMPLES_A_SECOND)
        frame.sample_rate = SAMPLES_A_SECOND
        written += frame.samples
        yield from ((Fraction(written, SAMPLES_A_SECOND), packet) for packet in track.encode(frame))
    yield from ((Fraction(written, SAMPLES_A_SECOND), packet) for packet in track.encode())
