"""What a report shows, as plain data. Tasks and studies describe figures; ``views`` draws them."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Numbers = Any
"""An array or nested list of numbers. Non-finite entries leave gaps."""

BLUE, ORANGE, GREEN, RED, YELLOW = "#2f6fcf", "#e8701e", "#26a269", "#c01c28", "#d9a400"
GREY, INK = "#5e5c64", "#241f31"


class _Data(msgspec.Struct, tag=True):
    pass


class Line(_Data):
    """A curve, with a band between ``low`` and ``high``. Layers with one label share a colour."""

    x: Numbers
    y: Numbers
    label: str = ""
    low: Numbers = None
    high: Numbers = None
    colour: str | None = None
    dashed: bool = False
    faint: bool = False


class Points(_Data):
    """Markers, with vertical intervals between ``low`` and ``high``."""

    x: Numbers
    y: Numbers
    label: str = ""
    low: Numbers = None
    high: Numbers = None
    colour: str | None = None
    size: float = 4.0
    faint: bool = False


class Area(_Data):
    """A filled polygon."""

    x: Numbers
    y: Numbers
    label: str = ""
    colour: str | None = None

    @classmethod
    def disc(cls, centre: Numbers, radius: float, label: str = "", colour: str = RED) -> "Area":
        angles = np.linspace(0, 2 * np.pi, 64)
        return cls(centre[0] + radius * np.cos(angles), centre[1] + radius * np.sin(angles), label, colour)

    @classmethod
    def box(cls, left: float, right: float, bottom: float, top: float, label: str = "", colour: str = RED) -> "Area":
        return cls([left, right, right, left], [bottom, bottom, top, top], label, colour)


class Grid(_Data):
    """Values as colours, the first row at the bottom of ``extent``: left, right, bottom, top."""

    values: Numbers
    extent: tuple[float, float, float, float]
    label: str = ""
    colours: str = "viridis"
    limits: tuple[float, float] | None = None


class Chart(_Data):
    """Layers on one pair of axes. ``categories`` names the positions 0, 1, … along x."""

    title: str
    x_label: str
    y_label: str
    layers: Sequence[Line | Points | Area | Grid]
    caption: str = ""
    equal: bool = False
    log_y: bool = False
    categories: Sequence[str] = ()


class Picture(_Data):
    """An encoded PNG or WebP image, still or moving."""

    title: str
    data: bytes
    format: str = "png"
    caption: str = ""

    @classmethod
    def of(cls, title: str, pixels: NDArray[np.uint8], caption: str = "") -> "Picture":
        """Encode RGB pixels, (height, width, 3)."""
        from PIL import Image

        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, "png")
        return cls(title, encoded.getvalue(), caption=caption)


class Table(_Data):
    """Rows of text, numbers and :class:`Estimate` objects. A ``folded`` one opens on a click."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    folded: bool = False


class Text(_Data):
    """A paragraph of plain text."""

    title: str
    text: str


Figure = Chart | Picture | Table | Text


@dataclass(frozen=True)
class Page:
    """One HTML page. ``headline`` holds its main results, each as a name, a value and a remark."""

    title: str
    lead: str
    sections: Mapping[str, Sequence[Figure]]
    headline: Sequence[tuple[str, str, str]] = ()

    @property
    def tables(self) -> list[Table]:
        return [one for figures in self.sections.values() for one in figures if isinstance(one, Table)]


@dataclass(frozen=True)
class Replay:
    """A recorded motion whose frames are drawn on demand, so that memory stays flat.

    Attributes:
        frames: how many there are.
        period: seconds between frames.
        draw: from a frame's index to its RGB pixels, (height, width, 3). Each is asked for once, in order.
    """

    frames: int
    period: float
    draw: Callable[[int], NDArray[np.uint8]]
