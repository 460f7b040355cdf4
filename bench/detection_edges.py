"""How often detection with no training finds an action that lies outside the encoder's centre crop.

    python bench/detection_edges.py UCF101_CLIPS OTHER_VIDEOS

Each picture of `search_edges.py` is a still video. Each class name is asked of it alone.
"""

import numpy as np
from search_edges import LAYOUTS, compose, read_arguments

from ovpipe.pipeline import Extractor
from ovpipe.pipeline.detection.finder import Finder
from ovpipe.pipeline.detection.footage import Footage
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.vectors import unit


def main() -> None:
    encoder, actions, classes, backgrounds = read_arguments(__doc__)
    shown = classes[:, None] == np.unique(classes)
    for views in ([""], ["+whole"], ["+start", "+end"]):
        extractors = [Extractor(encoder + view, fps=1, cache=False) for view in views]
        finder = Finder(extractors[0].feature_set)
        searches = [finder.ask([name]) for name in np.unique(classes).tolist()]
        for title, layout in LAYOUTS.items():
            frames = np.stack(list(compose(actions, backgrounds, *layout)))
            rows = np.stack([unit(extract(frames, frame_rate=1).features) for extract in extractors], axis=1)
            stills = [Footage.of_views([Timeline.of_steps(row[None]) for row in each]) for each in rows]
            fired = np.array([[bool(search(still, None)) for search in searches] for still in stills])
            present, absent = fired[shown].mean(), fired[~shown].mean()
            print(f"{' and '.join(views) or 'crop'}, {title}: present {present:.0%}, absent {absent:.1%}")


if __name__ == "__main__":
    main()
