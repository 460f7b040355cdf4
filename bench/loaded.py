"""CPU seconds of the objects that stay loaded, on a usual video and on one ten times as long."""

from functools import partial

import workloads
from commands import SCALES, cpu_seconds, scratch_folder

from ovpipe.pipeline import Counter, Detector, Extractor

WORKLOAD, SECONDS = workloads.WORKLOADS["thumos"], 30


def main():
    with scratch_folder() as folder:
        warm_up = workloads.seed(WORKLOAD, folder)
        videos = [folder / f"{scale}.mp4" for scale in SCALES]
        for video, scale in zip(videos, SCALES, strict=True):
            workloads.repeat(warm_up, video, scale * SECONDS // WORKLOAD.keyframe_seconds)
        extractor, detector, counter = Extractor(), Detector(), Counter()
        first_and_second_calls = {
            "Extractor": (extractor, extractor),
            "Detector": [partial(detector, queries=[query]) for query in ("diving", "golf swing")],
            "Counter": (counter, counter),
        }
        print(f"| | {SECONDS} s of video | again | ten times as long | again |\n|---|---|---|---|---|")
        for name, calls in first_and_second_calls.items():
            calls[0](warm_up)
            times = (cpu_seconds(call, video) for video in videos for call in calls)
            print(f"| `{name}` | {' | '.join(f'{seconds:.2f}' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    main()
