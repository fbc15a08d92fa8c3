"""Triangles into pixels, compiled by Numba."""

import numpy as np

from tutee.arrays import Array
from tutee.compiling import compiled

TILE = 0.5
"""The side of the floor's squares, in metres."""


@compiled
def rasterise(points: Array, faces: Array, nearness: Array, seen: Array) -> None:
    """Keep, at each sample, the index of the nearest triangle that faces it, and that triangle's nearness.

    A point is (x w, y w, w, nearness × w), in samples. In these homogeneous coordinates a triangle that passes behind
    the camera needs no clipping (Olano and Greer, 1997).
    """
    height, width = nearness.shape
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, aw, bx, by, bw = points[i, 0], points[i, 1], points[i, 2], points[j, 0], points[j, 1], points[j, 2]
        cx, cy, cw = points[k, 0], points[k, 1], points[k, 2]
        top, bottom = 0, height
        if min(aw, bw, cw) > 0:
            top = int(min(max(min(ay / aw, by / bw, cy / cw) + 0.5, 0.0), height))
            bottom = int(min(max(max(ay / aw, by / bw, cy / cw) + 0.5, 0.0), height))
        is_aside = max(ax, bx, cx) < 0 or min(ax - width * aw, bx - width * bw, cx - width * cw) > 0
        if top >= bottom or is_aside or max(aw, bw, cw) <= 0:
            continue
        # Each edge is a function e = p x + q y + r of the sample, which is positive inside.
        p = by * cw - bw * cy, cy * aw - cw * ay, ay * bw - aw * by
        q = bw * cx - bx * cw, cw * ax - cx * aw, aw * bx - ax * bw
        r = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
        area = ax * p[0] + ay * q[0] + aw * r[0]
        if not area < 0:
            continue
        a, b, c = points[i, 3] / area, points[j, 3] / area, points[k, 3] / area
        slope = a * p[0] + b * p[1] + c * p[2]
        for row in range(top, bottom):
            left, right, y = 0.0, float(width), row + 0.5
            for edge in range(3):
                crossing = -(q[edge] * y + r[edge]) / (p[edge] - 1e-30)
                left, right = (max(left, crossing), right) if p[edge] <= 0 else (left, min(right, crossing))
            if left < right:
                first, stop = int(left + 0.5), int(right + 0.5)
                level = a * (q[0] * y + r[0]) + b * (q[1] * y + r[1]) + c * (q[2] * y + r[2]) + slope * (first + 0.5)
                near, own = nearness[row, first:stop], seen[row, first:stop]
                for step in range(stop - first):
                    value = np.float32(level + slope * step)
                    own[step] = face if value > near[step] else own[step]
                    near[step] = max(value, near[step])


@compiled
def shade(
    nearness: Array,
    seen: Array,
    shadows: Array,
    owners: Array,
    normals: Array,
    looks: Array,
    scene: Array,
    image: Array,
) -> None:
    """Colour each pixel from its 2 × 2 samples. Those that show one triangle are shaded once.

    A row of ``looks`` holds a geom's rotation (9), its colour (3), and whether it is a floor. The rows of ``scene`` are
    the camera's place and haze distance; a sample's ray for x, y and 1; the shadow map's three coordinates, the last of
    them towards the light; and the sky's colour with the size of a texel.
    """
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            top, left = 2 * row, 2 * column
            first = seen[top, left]
            is_plain = (
                first == seen[top, left + 1] and first == seen[top + 1, left] and first == seen[top + 1, left + 1]
            )
            count, red, green, blue = 1 if is_plain else 4, 0.0, 0.0, 0.0
            for sample in range(count):
                y, x = top + (sample >> 1), left + (sample & 1)
                face, haze, light, geom = seen[y, x], 1.0, 0.0, 0
                if face >= 0:
                    geom, depth = owners[face], 1 / nearness[y, x]
                    u, v, w = normals[face, 0], normals[face, 1], normals[face, 2]
                    nx = looks[geom, 0] * u + looks[geom, 1] * v + looks[geom, 2] * w
                    ny = looks[geom, 3] * u + looks[geom, 4] * v + looks[geom, 5] * w
                    nz = looks[geom, 6] * u + looks[geom, 7] * v + looks[geom, 8] * w
                    u = scene[1, 0] * x + scene[2, 0] * y + scene[3, 0]
                    v = scene[1, 1] * x + scene[2, 1] * y + scene[3, 1]
                    w = scene[1, 2] * x + scene[2, 2] * y + scene[3, 2]
                    length = np.sqrt(u * u + v * v + w * w)
                    light = 0.55 + 0.2 * abs(nx * u + ny * v + nz * w) / length
                    # A little off the surface, so that it does not shadow itself.
                    u = scene[0, 0] + depth * u + 2 * scene[7, 3] * nx
                    v = scene[0, 1] + depth * v + 2 * scene[7, 3] * ny
                    w = scene[0, 2] + depth * w + 2 * scene[7, 3] * nz
                    lit = max(nx * scene[6, 0] + ny * scene[6, 1] + nz * scene[6, 2], 0.0)
                    across = scene[4, 0] * u + scene[4, 1] * v + scene[4, 2] * w + scene[4, 3] - 0.5
                    down = scene[5, 0] * u + scene[5, 1] * v + scene[5, 2] * w + scene[5, 3] - 0.5
                    if min(across, down) > 0 and max(across, down) < len(shadows) - 1:
                        level, i, j = (
                            scene[6, 0] * u + scene[6, 1] * v + scene[6, 2] * w + scene[6, 3],
                            int(down),
                            int(across),
                        )
                        across, down = across - j, down - i
                        upper = (1 - across) * (shadows[i, j] < level) + across * (shadows[i, j + 1] < level)
                        lower = (1 - across) * (shadows[i + 1, j] < level) + across * (shadows[i + 1, j + 1] < level)
                        lit *= upper + down * (lower - upper)
                    light += 0.35 * lit
                    if looks[geom, 12]:
                        # Waves, sharpened by a pixel's size on the floor, give squares with smooth edges.
                        u, v = u / (2 * TILE), v / (2 * TILE)
                        u, v = abs(u - np.floor(u) - 0.5) - 0.25, abs(v - np.floor(v) - 0.5) - 0.25
                        wave = min(abs(u), abs(v)) * image.shape[0] / (depth * length) ** 2
                        light *= 1 + np.copysign(0.03 * min(wave, 1.0), u * v)
                    haze = min(max(depth * length / scene[0, 3] - 0.5, 0.0), 1.0)
                red += looks[geom, 9] * light * (1 - haze) + scene[7, 0] * haze
                green += looks[geom, 10] * light * (1 - haze) + scene[7, 1] * haze
                blue += looks[geom, 11] * light * (1 - haze) + scene[7, 2] * haze
            share = 255.0 if is_plain else 63.75
            image[row, column, 0] = min(red * share + 0.5, 255.0)
            image[row, column, 1] = min(green * share + 0.5, 255.0)
            image[row, column, 2] = min(blue * share + 0.5, 255.0)
