"""Score the counter that needs no training, on real videos.

python bench/counting.py LABELS.csv UCF101_FOLDER

The CSV has the columns video, count, description and source, and lies beside its videos. The folder has a
subfolder for each class.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

import av
import numpy as np

from ovpipe.pipeline.counting import rhythm
from ovpipe.pipeline.counting.naming import Namer, look_at_bouts
from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.datasets.tables import read_table
from ovpipe.pipeline.decoding import read_frames
from ovpipe.pipeline.extraction import encode_videos
from ovpipe.pipeline.scoring.counting import Answer, always, best_constant, score_counts, tabulate

IDLE_SECONDS = 4
RUN_UPS_AND_TURNS = {"HammerThrow", "HighJump", "JavelinThrow", "LongJump", "PoleVault"}  # These do repeat.
UNRELATED = (
    *("playing the piano", "a dog wags its tail", "hammering a nail", "brushing teeth", "clapping hands"),
    *("a bird flaps its wings", "playing the drums", "knitting", "a man plays the guitar", "juggling balls"),
    *("a person rows a boat", "a child on a swing", "shovelling snow", "a horse gallops", "boxing"),
)


def encode(videos):
    results = encode_videos(videos, encoder=rhythm.ENCODER, fps=rhythm.FPS)
    return {result.video.id: result.features for result in results}


def with_idle_ends(video, folder):
    """Holds the first and last frames under sensor noise, with a key frame each second."""
    frames = [frame for _, frame in read_frames(video.path, fps=rhythm.FPS)]
    rng = np.random.default_rng(0)

    def held(frame):
        for _ in range(IDLE_SECONDS * rhythm.FPS):
            yield (frame + rng.integers(-3, 4, frame.shape, np.int16)).clip(0, 255).astype(np.uint8)

    path = str(Path(folder) / video.id)
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264", rhythm.FPS, {"preset": "veryfast", "g": "30", "threads": "1"}
        )
        stream.height, stream.width = (side // 2 * 2 for side in frames[0].shape[:2])
        for part in (held(frames[0]), frames, held(frames[-1])):
            for frame in part:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    return Video(video.id, path)


def report_counts(rows, variants):
    truth = Counter()
    for row in rows:
        truth[row.text("video")] += row.whole_number("count")
    table = {}
    for source in dict.fromkeys(row.text("source") for row in rows):
        ids = sorted({row.text("video") for row in rows if row.text("source") == source})
        for variant, counts in variants.items():
            answers = [Answer(id, counts[id].count, truth[id]) for id in ids]
            table[f"{source} ({len(ids)}), {variant}"] = score_counts(answers)
        guess = best_constant(answers)
        table[f"{source}, always {guess}"] = score_counts(always(guess, answers))
    print(tabulate(table))
    for variant, counts in variants.items():
        print(
            variant,
            {id: (count.count, truth[id]) for id, count in counts.items() if count.count != truth[id]},
        )


def report_texts(rows, videos, counts):
    namer, looks = Namer(), look_at_bouts([(video, counts[video.id]) for video in videos])
    own = {row.text("video"): row.text("description") for row in rows}
    texts = sorted({*own.values(), *UNRELATED})
    embedded = dict(zip(texts, namer.embed(texts), strict=True))

    def count(id, text):
        return namer.keep_named(counts[id], looks[id], embedded[text]).count

    print(f"Own text keeps it: {sum(count(id, own[id]) == counts[id].count for id in own)} of {len(own)}")
    print(
        f"Unrelated text gives 0: {np.mean([count(id, text) == 0 for id in own for text in UNRELATED]):.0%}"
    )
    others = [count(id, text) == 0 for id in own for text in set(own.values()) - {own[id]}]
    print(f"Another video's text, related or not, gives 0: {np.mean(others):.0%}")


def main(labels, ucf101):
    rows = list(read_table(labels, required=("video", "count", "description", "source")))
    videos = [
        Video(id, str(labels.resolve().with_name(id))) for id in sorted({row.text("video") for row in rows})
    ]
    started, cpu = time.perf_counter(), sum(os.times()[:4])
    features = encode(videos)
    counts = {id: rhythm.count_rhythms(part) for id, part in features.items()}
    seconds = sum(map(len, features.values())) / rhythm.FPS
    print(
        f"For each second of video: {(time.perf_counter() - started) / seconds:.2f} s, "
        f"and {(sum(os.times()[:4]) - cpu) / seconds:.2f} s of CPU time. Load: {os.getloadavg()[0]:.1f}"
    )

    clips = sorted(
        path for path in ucf101.resolve().glob("*/*.avi") if path.parent.name not in RUN_UPS_AND_TURNS
    )
    single = [part for _, part in sorted(encode([Video(path.name, str(path)) for path in clips]).items())]
    zeros = sum(rhythm.count_rhythms(part).count == 0 for part in single)
    print(f"Nothing repeats, and the count is 0: {zeros} of {len(single)}")

    with tempfile.TemporaryDirectory() as folder:
        idle = encode([with_idle_ends(video, folder) for video in videos])
    spliced = {
        video.id: np.concatenate([single[n % len(single)], features[video.id], single[~(n % len(single))]])
        for n, video in enumerate(videos)
    }
    variants = {"idle ends": idle, "between other clips": spliced}
    counted = {
        name: {id: rhythm.count_rhythms(part) for id, part in each.items()} for name, each in variants.items()
    }
    report_counts(rows, {"as is": counts, **counted})
    report_texts(rows, videos, counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("ucf101", type=Path)
    main(**vars(parser.parse_args()))
