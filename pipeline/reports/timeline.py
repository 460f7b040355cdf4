"""The plot of one video's predictions against its truth: a lane for each label."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from ovpipe.pipeline.reports.figures import GREY, GRID, Figure, figure, plain, short, time_axis
from ovpipe.pipeline.reports.page import clock
from ovpipe.pipeline.scoring.segments import Detection

LANE_PIXELS, AXIS_PIXELS = 40, 50
FAINTEST = 0.25


def plot_timeline(
    lanes: Sequence[str],
    found: Sequence[Detection],
    truth: Sequence[Detection],
    colours: Mapping[str, str],
    seconds: float,
) -> Figure:
    """Predictions are coloured, and fainter as their scores fall. The truth lies under them in grey."""
    predicted = _bars(lanes, found, [f"score {one.score:.2f}" for one in found])
    predicted.update(
        width=0.44,
        offset=-0.36 if truth else -0.22,
        marker_color=[colours[one.label] for one in found],
        marker_opacity=[FAINTEST + (1 - FAINTEST) * one.score for one in found],
    )
    true = _bars(lanes, truth, ["truth"] * len(truth)).update(width=0.2, offset=0.14, marker_color=GREY)
    return figure(
        [predicted, true],
        height=AXIS_PIXELS + LANE_PIXELS * len(lanes),
        barmode="overlay",
        barcornerradius=3,
        showlegend=False,
        xaxis=time_axis(seconds),
        yaxis={
            "range": [len(lanes) - 0.5, -0.5],
            "tickvals": list(range(len(lanes))),
            "ticktext": [short(label) for label in lanes],
            "showgrid": False,
            "minor": {
                "tickvals": [lane + 0.5 for lane in range(len(lanes))],
                "showgrid": True,
                "gridcolor": GRID,
            },
            "fixedrange": True,
        },
    )


def _bars(lanes: Sequence[str], segments: Sequence[Detection], remarks: Sequence[str]) -> go.Bar:
    return go.Bar(
        orientation="h",
        y=[lanes.index(one.label) for one in segments],
        base=[one.start for one in segments],
        x=[one.end - one.start for one in segments],
        hovertext=[
            f"{plain(one.label)}<br>{clock(one.start)} to {clock(one.end)}, {remark}"
            for one, remark in zip(segments, remarks, strict=True)
        ],
        hoverinfo="text",
        marker_line_width=0,
    )
