"""One module a form of annotation file. A reader returns None for a document that is not in its form."""

from collections.abc import Callable

from ovpipe.pipeline.datasets.documents import Document
from ovpipe.pipeline.datasets.entries import Entry
from ovpipe.pipeline.datasets.readers import activitynet, countix, ego4d, kinetics, ovr, repcount, thumos

Reader = Callable[[Document], list[Entry] | None]

READERS: dict[str, Reader] = {
    "thumos": thumos.read,
    "activitynet": activitynet.read,
    "kinetics": kinetics.read,
    "ego4d": ego4d.read,
    "ovr-kinetics": ovr.read_kinetics,
    "ovr-ego4d": ovr.read_ego4d,
    "countix": countix.read,
    "repcount": repcount.read,
}
