"""What the plots have in common."""

import html
import json
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative

Figure = dict[str, Any]

INK, GREY, GRID, ACCENT = "#1b2330", "#8993a3", "#e8ebf0", "#3366cc"
PALETTE = qualitative.G10 + qualitative.Pastel
LONGEST_TICK = 28

_AXIS = {
    "showgrid": True,
    "ticklabelstandoff": 5,
    "gridcolor": GRID,
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 8},
}
_STYLE = {
    "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
    "margin": {"l": 10, "r": 16, "t": 10, "b": 10},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
}


def figure(traces: Sequence[Any], **layout: Any) -> Figure:
    """Plain JSON data. Plotly's own dictionary keeps some arrays, such as empty ones, as they are."""
    return json.loads(go.Figure(traces, {"template": {"layout": _STYLE}, **layout}).to_json())


def time_axis(seconds: float) -> dict[str, object]:
    return {"range": [0, seconds], "minallowed": 0, "maxallowed": seconds, "ticksuffix": " s"}


def colours_of(labels: Iterable[str]) -> dict[str, str]:
    return dict(zip(labels, cycle(PALETTE)))


def plain(text: str) -> str:
    """Plotly reads tags and entities in every label."""
    return html.escape(text, quote=False)


def short(text: str) -> str:
    """`plain`, cut to fit beside an axis or in a legend."""
    return plain(text if len(text) <= LONGEST_TICK else f"{text[: LONGEST_TICK - 1]}…")
