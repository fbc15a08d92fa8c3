"""Charts as inline SVG. Their labels and legends are left to the page, where long ones can wrap."""

import io
import textwrap
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from tutee.arrays import Array
from tutee.figures import Area, Chart, Grid, Line, Numbers, Points, series_colour
from tutee.statistics import number

WIDTH, HEIGHT, LETTER, LINE = 250, 160, 6.0, 12
"""In points: the chart, which a phone shows at about its own size; and the room for a letter and a line of text."""
LETTERS_ACROSS = 42
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tutee",
    "text.parse_math": False,
    "font.size": 9.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b4bcc8",
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf1",
    "grid.linewidth": 0.6,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.labelcolor": "#566072",
    "ytick.labelcolor": "#566072",
}


class Key(NamedTuple):
    """An entry of the legend. Its shape is "line", "dashed", "points" or "area"."""

    label: str
    colour: str
    shape: str


class Scale(NamedTuple):
    """What a grid's colours stand for."""

    label: str
    colours: list[str]
    low: str
    high: str


class Drawing(NamedTuple):
    svg: str
    x_label: str
    y_label: str
    keys: list[Key]
    scales: list[Scale]


def draw(chart: Chart) -> Drawing:
    """Draw without pyplot, and without touching the caller's Matplotlib settings."""
    # Names that do not fit side by side each get a row.
    is_crowded = len(chart.categories) * max(map(len, chart.categories), default=0) > LETTERS_ACROSS - 8
    in_rows = is_crowded and all(isinstance(layer, Points) for layer in chart.layers)
    with matplotlib.rc_context(STYLE):
        figure = Figure()
        axes = figure.add_axes((0, 0, 1, 1))
        keys, scales = _layers(axes, chart, in_rows)
        along, values = (axes.yaxis, axes.xaxis) if in_rows else (axes.xaxis, axes.yaxis)
        _ticks(along, False)
        _ticks(values, chart.share_y)
        if chart.log_y:
            (axes.set_xscale if in_rows else axes.set_yscale)("log")
            values.set_major_formatter("{x:g}")
            values.set_minor_locator(NullLocator())
        if chart.equal:
            axes.set_aspect("equal", "box" if any(isinstance(one, Grid) for one in chart.layers) else "datalim")
        height, below = float(HEIGHT), LINE + 4
        if in_rows:
            height = _rows(axes, chart)
        elif chart.categories:
            names = [
                textwrap.fill(one, max(LETTERS_ACROSS // len(chart.categories) - 1, 3)) for one in chart.categories
            ]
            axes.set_xticks(range(len(names)), names)
            axes.set_xlim(-0.5, len(names) - 0.5)
            below += LINE * max(name.count("\n") for name in names)
        _fit(figure, axes, height, below)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    labels = (chart.y_label, chart.x_label) if in_rows else (chart.x_label, chart.y_label)
    return Drawing(drawn.getvalue()[drawn.getvalue().index("<svg") :], *labels, keys, scales)


def _layers(axes: Axes, chart: Chart, in_rows: bool) -> tuple[list[Key], list[Scale]]:
    labels = list(dict.fromkeys(layer.label for layer in chart.layers if not isinstance(layer, Grid)))
    keys, scales = dict[str, Key](), []
    for layer in chart.layers:
        if isinstance(layer, Grid):
            scales += _grid(axes, layer)
            continue
        colour = layer.colour or series_colour(labels.index(layer.label))
        shape = _draw(axes, layer, colour, in_rows)
        if layer.label and (layer.label not in keys or keys[layer.label].shape == "dashed"):
            keys[layer.label] = Key(layer.label, to_hex(colour), shape)
    return list(keys.values()), scales


def _numbers(values: Numbers) -> Array:
    return np.array(values, float)


def _draw(axes: Axes, layer: Line | Points | Area, colour: str, in_rows: bool) -> str:
    """Gives the shape of its key."""
    x, y = _numbers(layer.x), _numbers(layer.y)
    if isinstance(layer, Area):
        axes.fill(x, y, color=colour, alpha=0.22, linewidth=0)
        return "area"
    alpha = 0.35 if layer.faint else 1.0
    if isinstance(layer, Points):
        if layer.low is not None:
            bars = axes.hlines if in_rows else axes.vlines
            bars(x, _numbers(layer.low), _numbers(layer.high), color=colour, linewidth=1.3)
        place = (y, x) if in_rows else (x, y)
        axes.plot(*place, "o", color=colour, markersize=0.8 * layer.size, markeredgewidth=0, alpha=alpha)
        return "points"
    if layer.low is not None:
        axes.fill_between(x, _numbers(layer.low), _numbers(layer.high), color=colour, alpha=0.16, linewidth=0)
    style = ("--" if layer.dashed else "-") + ("o" if x.size == 1 else "")
    axes.plot(x, y, style, color=colour, linewidth=0.55 if layer.faint else 1.3, markersize=4, alpha=alpha)
    return "dashed" if layer.dashed else "line"


def _grid(axes: Axes, layer: Grid) -> list[Scale]:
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
    colours, (low, high) = [to_hex(image.cmap(share)) for share in np.linspace(0, 1, 9)], image.get_clim()
    return [Scale(layer.label, colours, number(low), number(high))] if layer.label else []


def _ticks(axis: Axis, is_share: bool) -> None:
    """Few ticks, each of which reads by itself, with no offset or power beside the axis."""

    def text(value: float, _: int) -> str:
        low, high = sorted(axis.get_view_interval())
        value = 0.0 if abs(value) < 1e-9 * (high - low) else value
        if is_share:
            return f"{100 * value:g}%" if 0 <= value <= 1 + 1e-9 else ""
        return EngFormatter(sep="")(value) if max(-low, high) >= 10_000 else f"{value:g}".replace("-", "−")

    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(text))


def _rows(axes: Axes, chart: Chart) -> float:
    """Write each category's name above its row. Gives the height that they need."""
    names = [textwrap.fill(name, LETTERS_ACROSS) for name in chart.categories]
    pitch = LINE * (1 + max(name.count("\n") for name in names)) + 14
    for row, name in enumerate(names):
        axes.text(0.005, row - 5 / pitch, name, transform=axes.get_yaxis_transform(), va="bottom", color="#1d2430")
    axes.set_ylim(len(names) - 1 + 10 / pitch, 10 / pitch - 1)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return pitch * len(names)


def _fit(figure: Figure, axes: Axes, height: float, below: float) -> None:
    """Leave room for the ticks by counting their letters, since measuring them would draw everything twice."""
    whole = height + below + LINE / 2

    def letters(axis: Axis) -> int:
        return max(map(len, axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))), default=0)

    figure.set_size_inches(WIDTH / 72, whole / 72)
    # Equal scales may widen the limits, and so change the ticks.
    axes.set_position((0.12, below / whole, 0.84, height / whole))
    axes.apply_aspect()
    right = min(LETTER * letters(axes.xaxis) / 2, 16)
    left = max(LETTER * letters(axes.yaxis) + 7, right)
    axes.set_position((left / WIDTH, below / whole, 1 - (left + right) / WIDTH, height / whole))
