"""The tIoU thresholds at which each benchmark is scored."""

from dataclasses import dataclass

import numpy as np

from ovpipe.errors import InputError

DEFAULT_TIOU = (0.3, 0.4, 0.5, 0.6, 0.7)


@dataclass(frozen=True)
class Protocol:
    tiou: tuple[float, ...]
    shown: tuple[float, ...]
    """The columns that papers print. The average is over all of `tiou`."""


_DEFAULT = Protocol(DEFAULT_TIOU, DEFAULT_TIOU)
PROTOCOLS = {
    "thumos": _DEFAULT,
    # The toolkit's own floats, one of which is a hair under 0.9.
    "activitynet": Protocol(tuple(np.linspace(0.5, 0.95, 10).tolist()), (0.5, 0.75, 0.95)),
    "ego4d": Protocol((0.1, 0.2, 0.3, 0.4, 0.5), (0.1, 0.2, 0.3, 0.4, 0.5)),
}


def protocol_of(dataset: str) -> Protocol:
    return PROTOCOLS.get(dataset, _DEFAULT)


def parse_tiou(text: str) -> tuple[float, ...]:
    """Thresholds separated by commas, or the name of a benchmark."""
    if text.lower() in PROTOCOLS:
        return PROTOCOLS[text.lower()].tiou
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError as error:
        raise InputError(
            f"--tiou takes numbers such as 0.3,0.5 or one of {', '.join(PROTOCOLS)}, not {text!r}."
        ) from error
