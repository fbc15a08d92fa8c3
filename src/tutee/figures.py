"""What a report shows, as plain data. Tasks and studies describe figures; ``views`` draws them."""

import colorsys
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from tutee.errors import InputError

Numbers = Any
"""An array or nested list of numbers. Non-finite entries leave gaps."""

BLUE, ORANGE, GREEN, RED, YELLOW = "#2f6fcf", "#e8701e", "#26a269", "#c01c28", "#d9a400"
GREY, INK = "#5e5c64", "#241f31"
PALETTE = (BLUE, ORANGE, GREEN, "#a347ba", RED, "#1b9aaa", "#986a44", YELLOW, GREY, "#f27fb4", "#16306b", "#94bd2e")

Tone = Literal["good", "doubtful", "bad", ""]


def series_colour(index: int) -> str:
    """A colour of its own for each series, however many there are."""
    if index < len(PALETTE):
        return PALETTE[index]
    # Steps of the golden angle never come back to a hue.
    rgb = colorsys.hls_to_rgb(0.381966 * index % 1, (0.35, 0.5, 0.65)[index % 3], 0.6)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


class Metric(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one of a task's metrics is. A task lists these by name in ``meanings``.

    Attributes:
        meaning: a few words, such as "from the tip to the goal, at the end".
        better: whether a "higher" or a "lower" value is the better one.
        target: the value from which a result counts as good, or the name of another metric that it should beat.
        limits: the least and the most that it can be. No interval is shown to reach beyond them.
        share: whether it is a fraction of 1, which pages show as a percentage. A Boolean metric always is.
    """

    meaning: str = ""
    unit: str = ""
    better: Literal["higher", "lower"] | None = None
    target: float | str | None = None
    limits: tuple[float | None, float | None] = (None, None)
    share: bool = False

    def but(self, **changes: object) -> "Metric":
        """A copy with some attributes changed."""
        return msgspec.structs.replace(self, **changes)

    def checked(self, where: str) -> "Metric":
        """The same in plain Python values, as it is stored."""
        try:
            plain = msgspec.convert(msgspec.to_builtins(self, enc_hook=lambda x: np.asarray(x).tolist()), Metric)
        except (msgspec.ValidationError, RecursionError) as error:
            raise InputError(f'{where} is wrong: {error}. Write it as Metric("to the goal", "m", "lower").') from None
        if plain.target is not None and not plain.better:
            raise InputError(f'{where} has a target, so it must say better="higher" or better="lower".')
        return plain

    @property
    def bounds(self) -> tuple[float, float]:
        """The limits, with infinity where there is none."""
        low, high = (0.0, 1.0) if self.share else self.limits
        return -np.inf if low is None else low, np.inf if high is None else high

    def label(self, name: str) -> str:
        """A name with the unit, for an axis or a column."""
        return f"{name} ({self.unit})" if self.unit else name


class Verdict(msgspec.Struct, frozen=True):
    """A judgement in a few words, and the reason for it."""

    tone: Tone
    title: str
    text: str = ""


class Marked(str):
    """A table's text that a page colours, or links to a file or a folder."""

    tone: Tone
    link: Path | None

    def __new__(cls, text: str, tone: Tone = "", link: Path | None = None) -> Self:
        marked = super().__new__(cls, text)
        marked.tone, marked.link = tone, link
        return marked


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
    """Layers on one pair of axes. ``categories`` names the positions 0, 1, … along x.

    With ``share_y``, the values along y are fractions of 1, and are labelled as percentages.
    """

    title: str
    x_label: str
    y_label: str
    layers: Sequence[Line | Points | Area | Grid]
    caption: str = ""
    equal: bool = False
    log_y: bool = False
    categories: Sequence[str] = ()
    share_y: bool = False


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
    """Rows of text, numbers and :class:`Estimate` objects. A ``folded`` one opens on a click.

    ``metrics`` gives, by their headers, the columns that have a unit or are shares.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    folded: bool = False
    metrics: Mapping[str, Metric] = {}


class Text(_Data):
    """A paragraph of plain text."""

    title: str
    text: str


Figure = Chart | Picture | Table | Text


class Card(NamedTuple):
    """One of a page's main results."""

    name: str
    value: str
    remark: str = ""
    unit: str = ""
    meaning: str = ""
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Page:
    """One HTML page.

    Attributes:
        headline: the main results, the first of them foremost. A name, a value and a remark will do for a card.
        verdicts: what a reader must see before those.
        facts: a few words each, such as the seed, shown under the title.
        notes: paragraphs on how to read the results.
        progress: the share that is done of work still going on. The page then reloads itself.
    """

    title: str
    lead: str
    sections: Mapping[str, Sequence[Figure]]
    headline: Sequence[Card | tuple[str, str, str]] = ()
    verdicts: Sequence[Verdict] = ()
    facts: Sequence[str] = ()
    notes: Sequence[str] = ()
    progress: float | None = None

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
