"""Numbers and times as people and spreadsheets write them."""

import math
import re
from functools import lru_cache

_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+|[-+]?\d{1,3}(?:[.\s']\d{3})+,\d+")
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,\s'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


@lru_cache(maxsize=4096)  # Long tables repeat a few values.
def parse_number(text: str) -> float | None:
    """None for anything but a finite number. A lone point or comma is taken as the decimal mark."""
    value = _as_float(text)
    if value is None and (grouped := _GROUPED.fullmatch(text)):
        return _as_float(text.replace(grouped[1], ""))
    return value


def parse_clock(text: str) -> float | None:
    """The seconds in 1:05.5 or 0:01:05.5. None for any other form."""
    if (clock := _CLOCK.fullmatch(text)) is None:
        return None
    hours, minutes, seconds = clock.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def may_be_thousands(text: str) -> bool:
    """True for 1,234 and 1.234, which read one way in England and the other in Germany."""
    return bool(_THOUSANDS_OR_DECIMAL.fullmatch(text))


def has_decimal_comma(text: str) -> bool:
    """True for 2,5, but not for 1,234."""
    return bool(_DECIMAL_COMMA.fullmatch(text)) and not may_be_thousands(text)


def _as_float(text: str) -> float | None:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
