"""Charts as inline SVG."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tutee.figures import BLUE, GREEN, GREY, ORANGE, RED, YELLOW, Area, Chart, Grid, Line, Points

PALETTE = (BLUE, ORANGE, GREEN, "#a347ba", RED, "#1b9aaa", "#986a44", YELLOW, GREY)
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tutee",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3b0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf1",
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def svg(chart: Chart) -> str:
    """Draw without pyplot, and without touching the caller's Matplotlib settings."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.0, 3.2))
        axes = figure.add_axes((0.13, 0.15, 0.84, 0.82), xlabel=chart.x_label, ylabel=chart.y_label)
        labels = list(dict.fromkeys(layer.label for layer in chart.layers if not isinstance(layer, Grid)))
        legend = {}
        for layer in chart.layers:
            if isinstance(layer, Grid):
                _grid(figure, axes, layer)
            else:
                artist = _draw(axes, layer, layer.colour or PALETTE[labels.index(layer.label) % len(PALETTE)])
                if layer.label and (layer.label not in legend or not getattr(layer, "faint", False)):
                    legend[layer.label] = artist
        if chart.log_y:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        if chart.equal:
            axes.set_aspect("equal", "box" if any(isinstance(one, Grid) for one in chart.layers) else "datalim")
        if chart.categories:
            slant: Any = {"rotation": 30, "ha": "right"} if sum(map(len, chart.categories)) > 50 else {}
            axes.set_xticks(range(len(chart.categories)), chart.categories, **slant)
            axes.set_xlim(-0.5, len(chart.categories) - 0.5)
        elif axes.get_xlim()[1] >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if legend:
            columns = max(1, 64 // (max(map(len, legend)) + 8))
            axes.legend(legend.values(), legend, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)
        # Fitting the margins draws everything twice, so it is done only where something may stick out.
        crowded = legend or chart.categories or len(figure.axes) > 1
        drawn = io.StringIO()
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(drawn, format="svg", metadata=blank, bbox_inches="tight" if crowded else None)
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]


def _numbers(values: Any) -> Any:
    return np.array(values, float)


def _draw(axes: Any, layer: Line | Points | Area, colour: str) -> Any:
    x, y = _numbers(layer.x), _numbers(layer.y)
    if isinstance(layer, Area):
        return axes.fill(x, y, color=colour, alpha=0.22, linewidth=0)[0]
    alpha = 0.35 if layer.faint else 1.0
    if isinstance(layer, Points):
        if layer.low is not None:
            axes.vlines(x, _numbers(layer.low), _numbers(layer.high), color=colour, linewidth=1.5)
        return axes.plot(x, y, "o", color=colour, markersize=layer.size, markeredgewidth=0, alpha=alpha)[0]
    if layer.low is not None:
        axes.fill_between(x, _numbers(layer.low), _numbers(layer.high), color=colour, alpha=0.16, linewidth=0)
    style = ("--" if layer.dashed else "-") + ("o" if x.size == 1 else "")
    return axes.plot(x, y, style, color=colour, linewidth=0.7 if layer.faint else 1.7, alpha=alpha)[0]


def _grid(figure: Figure, axes: Any, layer: Grid) -> None:
    low, high = layer.limits or (None, None)
    image = axes.imshow(
        _numbers(layer.values),
        layer.colours,
        vmin=low,
        vmax=high,
        extent=layer.extent,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    axes.grid(False)
    if layer.label:
        figure.colorbar(image, ax=axes, label=layer.label)
