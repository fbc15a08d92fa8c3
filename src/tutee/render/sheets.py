"""Small camera images, laid out for a report."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from tutee.arrays import Array

CELL, GAP = 192, 6
NEAREST, FARTHEST = 0.2, 5.0
"""The metres that a picture of depth shows as white and as black."""


def shades(depth: Array) -> Array:
    """Depth as grey RGB pixels, the nearest lightest."""
    far = np.log(np.clip(depth, NEAREST, FARTHEST) / NEAREST) / np.log(FARTHEST / NEAREST)
    return np.asarray(255 * (1 - far), np.uint8)[..., None].repeat(3, axis=-1)


def sheet(rows: Sequence[Array], points: Sequence[Array] = ()) -> Array:
    """Rows of small images, enlarged, with rings at some ``points`` in each image of the first rows."""
    pitch, scale = CELL + GAP, CELL / rows[0].shape[1]
    page = Image.new("RGB", (pitch * len(rows[0]) - GAP, pitch * len(rows) - GAP), "white")
    for top, row in enumerate(rows):
        for left, pixels in enumerate(row):
            page.paste(
                Image.fromarray(pixels).resize((CELL, CELL), Image.Resampling.NEAREST), (pitch * left, pitch * top)
            )
    for top, row in enumerate(points):
        for left, own in enumerate(row):
            for x, y in scale * own:
                ImageDraw.Draw(page).circle((pitch * left + x, pitch * top + y), 5, outline="black")
    return np.asarray(page)
