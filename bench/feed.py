"""The feed: everything but the encoder, beside decord and torchcodec. See docs/performance.md.

Each contender turns files into CLIP's cropped frames on the encoder's device. Two more columns show the
codec's limit: FFmpeg decoding every frame to nothing, and only the frames that others are predicted from.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import av
import rivals
import workloads

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.events import Frames
from ovpipe.pipeline.decoding.messages import SLOT_BYTES, Sampling, Span, Task
from ovpipe.pipeline.decoding.nvdec import MIN_PIXELS
from ovpipe.pipeline.decoding.pool import DecoderPool
from ovpipe.pipeline.extraction.preprocessing import Preprocessor

FRAMING = Framing(size=224, shortest_edge=224, interpolation="bicubic", margin="round", mean=(), std=())
CLIP = SimpleNamespace(fps=4, frames_per_row=1, window=1, framing=FRAMING)
LIMITS = {"FFmpeg to nothing": "DEFAULT", "FFmpeg, reference frames only": "NONREF"}
VIDEO_SECONDS_A_WORKER = 6000  # More than any contender gets through.


def decoded(spec, workload, clips):
    """The deliveries of ovpipe's decoders, set up as in a run."""
    sampling = Sampling(spec.fps * spec.frames_per_row, spec.window, spec.framing)
    with DecoderPool("pyav", workers=rivals.WORKERS, timeout=60) as pool:
        if rivals.ON_GPU:
            pool.most_frame_bytes = SLOT_BYTES
            if workload.width * workload.height >= MIN_PIXELS:
                pool.allow_nvdec(0)
        for key, (path, start, end) in enumerate(clips):
            pool.submit([Task(path, (Span(key, sampling, start, 0, int((end - start) * sampling.rate)),))])
        while not pool.finished:
            yield from (event for event in pool.poll() if isinstance(event, Frames))


def ours(workload, clips):
    """Yields the number of frames in each delivery, as the other contenders do."""
    preprocess = Preprocessor(FRAMING, rivals.DEVICE)
    return (len(preprocess(frames)) for frames in decoded(CLIP, workload, clips))


def rival(reader, clips):
    for windows, frames in rivals.load(rivals.Pieces(CLIP, clips, reader), reader):
        windows.to(rivals.DEVICE, non_blocking=True)
        yield frames


class DecodedToNothing(rivals.Pieces):
    """PyAV's FFmpeg, which is ovpipe's. The `ffmpeg` program would be another version."""

    def __init__(self, clips, skip):
        super().__init__(CLIP, clips, "decord")
        self.skip = skip

    def __getitem__(self, index):
        path, start, end = self.pieces[index]
        with av.open(path) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_count, stream.codec_context.skip_frame = 1, self.skip
            container.seek(int(start / stream.time_base), stream=stream)
            last = int(end / stream.time_base)
            for packet in container.demux(stream):
                if packet.size and packet.dts > last:
                    break
                packet.decode()
        return len(rivals.frame_numbers(CLIP, start, end, self.source_fps))


def compare(workload, folder, seconds):
    """Sampled frames a second, by contender."""
    clips = workloads.make(workload, folder, VIDEO_SECONDS_A_WORKER * rivals.WORKERS)
    contenders = {"ovpipe": partial(ours, workload, clips)}
    contenders |= {reader: partial(rival, reader, clips) for reader in rivals.installed_readers()}
    contenders |= {
        name: partial(rivals.load, DecodedToNothing(clips, skip), "decord") for name, skip in LIMITS.items()
    }
    return {name: rivals.steady_rate(start(), seconds) for name, start in contenders.items()}


def print_table(chosen, folder, seconds=2):
    """Gives the best reader of each workload."""
    readers, best = rivals.installed_readers(), {}
    columns = ["workload", "ovpipe", *readers, *LIMITS, "x the best reader", "x FFmpeg to nothing"]
    print(f"|{'|'.join(columns)}|\n|{'---|' * len(columns)}", flush=True)
    for workload in chosen:
        rates = compare(workload, folder, seconds)
        best[workload] = max(readers, key=rates.get)
        ratios = [rates["ovpipe"] / rates[other] for other in (best[workload], "FFmpeg to nothing")]
        cells = [*(f"{each:,.0f}" for each in rates.values()), *(f"{ratio:.2f}" for ratio in ratios)]
        print(f"|{workload.name}|{'|'.join(cells)}|", flush=True)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS, default=[*workloads.WORKLOADS])
    parser.add_argument(
        "--real", nargs="+", type=workloads.of_file, metavar="VIDEO", help="use these instead"
    )
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each contender")
    parser.add_argument("--folder", type=Path, help="where the videos' seeds are kept between runs")
    options = parser.parse_args()
    chosen = options.real or [workloads.WORKLOADS[name] for name in options.workloads]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(chosen, options.folder or Path(scratch), options.seconds)


if __name__ == "__main__":
    main()
