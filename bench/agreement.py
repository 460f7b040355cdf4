"""The cosine of every stored CLIP row to open_clip's own pipeline in fp32, with real weights.

It takes upright, square-pixelled SDR videos that start at zero, as the reference here corrects none of that.
"""

import argparse
from statistics import fmean

import av
import open_clip
import torch

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline import open_store


def images_on_screen(path, times):
    with av.open(str(path)) as container:  # In AVI with B-frames, PyAV's times are late and out of order.
        starts = sorted(frame.time for frame in container.decode(video=0))
    with av.open(str(path)) as container:
        frames = zip((start - starts[0] for start in starts), container.decode(video=0), strict=True)
        shown, following = next(frames), next(frames, None)
        for time in times:
            while following is not None and following[0] <= time + 1e-6:
                shown, following = following, next(frames, None)
            yield shown[1].to_image()


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("datasets", nargs="+")
    options = parser.parse_args()
    for dataset in options.datasets:
        store, cosines = open_store(options.store, dataset=dataset), []
        repository = find_encoder(store.feature_set.encoder).source.location
        model, transform = open_clip.create_model_from_pretrained(f"hf-hub:{repository}")
        for video in (video for video in store.dataset.videos if video.id in store):
            record = store[video.id]
            pixels = torch.stack([transform(image) for image in images_on_screen(video.path, record.times)])
            expected = torch.cat([model.eval().encode_image(batch) for batch in pixels.split(16)])
            cosines += torch.cosine_similarity(torch.tensor(record.features).float(), expected).tolist()
        print(f"{dataset}: {len(cosines):,} rows, mean {fmean(cosines):.5f}, worst {min(cosines):.5f}")


if __name__ == "__main__":
    main()
