"""Flat pictures with smooth edges."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw, ImageFont

from tutee.arrays import Array
from tutee.figures import GREY, INK, Area, Line, Points

FINE = 2
"""Pictures are drawn so many times larger and then reduced, since Pillow does not smooth edges."""
PAPER = "#f4f6f9"
Colour = str | tuple[int, ...]
"""As in CSS, or RGB; with an optional opacity."""


class Canvas:
    """A picture of ``width`` × ``height`` pixels. Widths of lines and radii of dots are in thousandths of its width.

    Args:
        height: by default five eighths of the width.
        backdrop: a colour, or RGB pixels.
        view: the coordinates of its left, right, bottom and top. By default they are thousandths of its width, counted
            from the top left.
        equal: whether both axes keep one scale, in which case it may show more than the view.
    """

    def __init__(
        self,
        width: int,
        height: int | None = None,
        backdrop: Colour | Array = PAPER,
        view: tuple[float, float, float, float] | None = None,
        equal: bool = False,
    ):
        size = FINE * width, FINE * (height or 2 * round(width * 5 / 16))
        is_picture = isinstance(backdrop, np.ndarray)
        self._image = Image.fromarray(backdrop).resize(size, 0) if is_picture else Image.new("RGB", size, backdrop)  # type: ignore[arg-type]
        self._pen, self._unit = ImageDraw.Draw(self._image, "RGBA"), size[0] / 1000
        ends = np.reshape(view or (0, 1000, size[1] / self._unit, 0), (2, 2))
        scale = np.array(size) / (ends[:, 1] - ends[:, 0]) * [1, -1]
        self._scale, self._centre = np.sign(scale) * np.abs(scale).min() if equal else scale, ends.mean(axis=1)

    def copy(self) -> Self:
        other = copy.copy(self)
        other._image = self._image.copy()
        other._pen = ImageDraw.Draw(other._image, "RGBA")
        return other

    def _placed(self, points: ArrayLike) -> list[Any]:
        pixels = (np.reshape(points, (-1, 2)) - self._centre) * self._scale + np.array(self._image.size) / 2
        return list(map(tuple, np.clip(pixels, -1e4, 1e4).tolist()))

    def _thickness(self, width: float) -> int:
        return max(round(width * self._unit), 1)

    def line(self, points: ArrayLike, colour: Colour, width: float = 3) -> None:
        self._pen.line(self._placed(points), colour, self._thickness(width), "curve")

    def dots(self, points: ArrayLike, colour: Colour | None, radius: float, outline: Colour | None = None) -> None:
        for centre in self._placed(points):
            self._pen.circle(centre, radius * self._unit, colour, outline, self._thickness(3))

    def polygon(self, points: ArrayLike, colour: Colour) -> None:
        self._pen.polygon(self._placed(points), colour)

    def box(self, corner: ArrayLike, opposite: ArrayLike, colour: Colour, rounding: float = 0) -> None:
        corners = np.sort(self._placed(np.array([corner, opposite])), axis=0).ravel().tolist()
        self._pen.rounded_rectangle(corners, rounding * self._unit, colour)

    def stencil(self, mask: Array, colour: Colour) -> None:
        """Fill the true cells of a grid that spans the picture."""
        grid = Image.fromarray(mask.astype(np.uint8) * 255)
        self._image.paste(colour, mask=grid.resize(self._image.size, Image.Resampling.BILINEAR))

    def text(self, at: ArrayLike, words: str, colour: Colour = INK, anchor: str = "lm", size: float = 21) -> None:
        """``anchor`` is Pillow's: left, middle or right; and then top, middle or baseline (s)."""
        self._pen.text(self._placed(at)[0], words, colour, ImageFont.load_default(max(size * self._unit, 1)), anchor)

    def title(self, words: str, colour: Colour = INK) -> None:
        """Text in the top left corner, whatever the view."""
        self._pen.text(
            (14 * self._unit, 11 * self._unit), words, colour, ImageFont.load_default(max(21 * self._unit, 6))
        )

    def shapes(self, shapes: Iterable[Line | Points | Area]) -> None:
        """Draw the layers of a chart."""
        for shape in shapes:
            points, colour = np.column_stack([shape.x, shape.y]), ImageColor.getrgb(shape.colour or GREY)
            if isinstance(shape, Area):
                self.polygon(points, (*colour, 48)[:4])
            elif isinstance(shape, Points):
                self.dots(points, colour, shape.size * 1.07)
            elif len(points) > 1:
                self.line(points, (*colour, 170 if shape.faint else 255)[:4], 2.1 if shape.faint else 5.4)

    def pixels(self) -> Array:
        """RGB, (height, width, 3)."""
        return np.asarray(self._image.reduce(FINE))
