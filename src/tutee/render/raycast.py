"""Small shaded images of MuJoCo's shapes, compiled by Numba.

Rays travel in packets. A packet is tested only against the shapes whose bounding spheres touch its cone, in
branch-free loops that the compiler turns into vector instructions. All numbers are float32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.compiling import compiled
from tutee.render.clusters import Clusters
from tutee.render.lens import FINE, SIDE, Packets

# MuJoCo's numbers for its shapes.
PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = 0, 2, 3, 4, 5, 6
PRIMITIVES = (PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX)
FAR = np.float32(1e4)
"""The distance of a ray that hits nothing."""
TEXELS = 64
NEAR, LIT, BEFORE = 8, 9, 10
"""Rows of the work array: the least distance that counts; the light on a ray's triangle; its length before a mesh."""
RAYS, FINER = SIDE**2, FINE**2
ZERO, HALF, ONE, TINY, WHITE = np.array([0, 0.5, 1, 1e-12, 255], np.float32)


class Shapes(NamedTuple):
    """Every frame's shapes, (frames, shapes, ...). A negative ``kind`` is absent, and a ``reach`` of 0 unbounded.

    ``paint`` holds two colours, the texture that blends them, and that texture's texels per metre (0 for none).
    """

    kind: Array
    size: Array
    reach: Array
    position: Array
    rotation: Array
    paint: Array
    landmark: Array


class Shots(NamedTuple):
    """Every frame's camera and light, (frames, ...). ``ambient``, ``diffuse`` and ``sky`` are colours."""

    position: Array
    rotation: Array
    towards_light: Array
    ambient: Array
    diffuse: Array
    sky: Array


class Frames(NamedTuple):
    """Images in uint8; each pixel's distance in metres; and the share of each pixel that a landmark covers."""

    image: Array
    depth: Array
    landmark: Array


def _compiled(function: Callable[..., Any], inline: str = "never") -> Any:
    return compiled(function, nogil=True, fastmath={"contract"}, inline=inline)


def _inlined(function: Callable[..., Any]) -> Any:
    return _compiled(function, "always")


def draw(
    packets: Packets,
    shapes: Shapes,
    shots: Shots,
    meshes: Clusters,
    near: float,
    textures: Array,
    out: Frames,
    rows: range,
) -> None:
    """Fill some rows of ``out``, whose arrays are (frames, pixels, ...). Other threads may fill others meanwhile.

    As in MuJoCo, the backs of triangles are not drawn, and nor is anything that is nearer than ``near``.
    """
    count = shapes.kind.shape[1]
    scratch = (
        np.zeros((count, 20), np.float32),
        np.zeros((2, count), np.int32),
        np.zeros((11, RAYS), np.float32),
        np.zeros(RAYS, np.int32),
    )
    # Numba's cache would tie itself to the classes of named tuples.
    plain = tuple(packets), tuple(shapes), tuple(shots), tuple(meshes)
    _draw(*plain, np.float32(near), textures, tuple(out), rows.start, rows.stop, scratch)


@_compiled
def _draw(
    packets: Any,
    shapes: Any,
    shots: Any,
    meshes: Any,
    clip: Any,
    textures: Any,
    out: Any,
    start: int,
    stop: int,
    scratch: Any,
) -> None:
    rays, pixels, cones = packets
    kinds, sizes, _, _, _, paints, landmarks = shapes
    local, lists, work, winner = scratch
    coarse = len(rays) // (1 + FINER)
    for frame in range(start, stop):
        _localise(shapes, shots, frame, local)
        kind, size, landmark = kinds[frame], sizes[frame], landmarks[frame]
        image, depth, covered = out[0][frame], out[1][frame], out[2][frame]
        for tile in range(coarse):
            count, has_landmark = 0, False
            for shape in range(len(kind)):
                if kind[shape] >= 0 and _touches(cones, tile, local, shape):
                    lists[0, count] = shape
                    count += 1
                    has_landmark |= landmark[shape]
            for part in range(-1, FINER if has_landmark else 0):
                packet = tile if part < 0 else coarse + tile * FINER + part
                near, wanted = 0, part < 0
                for shape in lists[0, :count]:
                    if _touches(cones, packet, local, shape):
                        lists[1, near] = shape
                        near += 1
                        wanted |= landmark[shape]
                if not wanted:
                    continue
                for ray in range(RAYS):
                    work[3, ray], winner[ray] = FAR, -1
                    # The near plane, which a fisheye's outermost rays would never cross.
                    work[NEAR, ray] = clip / _larger(-rays[packet, 2, ray], HALF)
                for shape in lists[1, :near]:
                    _intersect(rays[packet], kind[shape], size[shape], local[shape], shape, work, winner)
                    if not (kind[shape] == PLANE or SPHERE <= kind[shape] <= BOX):
                        _intersect_mesh(cones[packet], meshes, local[shape], shape, work, winner)
                looks = kind, size, paints[frame], landmark
                _shade(rays[packet], looks, shots, frame, textures, local, work, winner)
                if part < 0:
                    for ray in range(RAYS):
                        depth[pixels[packet, ray]] = work[3, ray]
                    _store(work, pixels[packet], 1, image, covered)
                else:
                    _store(work, pixels[packet], FINE, image, covered)


@_compiled
def _localise(shapes: Any, shots: Any, frame: int, local: Any) -> None:
    """For each shape: the camera's rotation (9 numbers), its place (3) and the light (3), all in the shape's own
    frame; then the cone (5) in which the camera sees its bounding sphere."""
    reach, position, rotation = shapes[2][frame], shapes[3][frame], shapes[4][frame]
    eye, turn, light = shots[0][frame], shots[1][frame], shots[2][frame]
    for shape in range(len(reach)):
        x, y, z = eye[0] - position[shape, 0], eye[1] - position[shape, 1], eye[2] - position[shape, 2]
        distance = np.sqrt(x * x + y * y + z * z) + TINY
        for i in range(3):
            a, b, c = rotation[shape, 0, i], rotation[shape, 1, i], rotation[shape, 2, i]
            for j in range(3):
                local[shape, 3 * i + j] = a * turn[0, j] + b * turn[1, j] + c * turn[2, j]
            local[shape, 9 + i] = a * x + b * y + c * z
            local[shape, 12 + i] = a * light[0] + b * light[1] + c * light[2]
            local[shape, 15 + i] = -(turn[0, i] * x + turn[1, i] * y + turn[2, i] * z) / distance
        sine = reach[shape] / distance
        # An impossible sine makes a cone that touches every other.
        local[shape, 18], local[shape, 19] = (np.sqrt(ONE - sine * sine), sine) if ZERO < sine < ONE else (ZERO, FAR)


@_inlined
def _touches(cones: Any, packet: int, local: Any, shape: int) -> Any:
    along = cones[packet, 0] * local[shape, 15] + cones[packet, 1] * local[shape, 16]
    along += cones[packet, 2] * local[shape, 17]
    return along >= cones[packet, 3] * local[shape, 18] - cones[packet, 4] * local[shape, 19]


@_inlined
def _larger(first: Any, second: Any) -> Any:
    return first if first > second else second


@_inlined
def _smaller(first: Any, second: Any) -> Any:
    return first if first < second else second


@_inlined
def _slab(origin: Any, direction: Any, half: Any) -> Any:
    """Where a ray enters and leaves the space between two parallel planes."""
    inverse = ONE / (direction + TINY)
    return -origin * inverse - half * abs(inverse), -origin * inverse + half * abs(inverse)


@_inlined
def _roots(a: Any, b: Any, c: Any) -> Any:
    """The roots of a t² + 2 b t + c; the first is FAR if there are none."""
    square, inverse = b * b - a * c, ONE / (a + TINY)
    root = np.sqrt(abs(square))
    return ((-b - root) * inverse if square >= ZERO else FAR), (root - b) * inverse


@_inlined
def _keep(work: Any, winner: Any, ray: int, distance: Any, hit: Any, shape: int) -> None:
    nearer = hit & (distance > work[NEAR, ray]) & (distance < work[3, ray])
    work[3, ray] = distance if nearer else work[3, ray]
    winner[ray] = shape if nearer else winner[ray]


@_compiled
def _intersect(rays: Any, kind: int, size: Any, local: Any, shape: int, work: Any, winner: Any) -> None:
    """Shorten the rays that enter one shape. Rows 0 to 2 of ``work`` take their directions; row 3 has the lengths."""
    for axis in range(3):
        a, b, c = local[3 * axis], local[3 * axis + 1], local[3 * axis + 2]
        for ray in range(RAYS):
            work[axis, ray] = a * rays[0, ray] + b * rays[1, ray] + c * rays[2, ray]
    x, y, z, first, second, third = local[9], local[10], local[11], size[0], size[1], size[2]
    if kind == PLANE and z > ZERO:
        first, second = first if first > ZERO else FAR, second if second > ZERO else FAR
        for ray in range(RAYS):
            t = -z / (work[2, ray] + TINY)
            _keep(
                work,
                winner,
                ray,
                t,
                (abs(x + t * work[0, ray]) <= first) & (abs(y + t * work[1, ray]) <= second),
                shape,
            )
    elif kind == BOX:
        for ray in range(RAYS):
            enter_x, leave_x = _slab(x, work[0, ray], first)
            enter_y, leave_y = _slab(y, work[1, ray], second)
            enter_z, leave_z = _slab(z, work[2, ray], third)
            t = _larger(_larger(enter_x, enter_y), enter_z)
            _keep(work, winner, ray, t, t <= _smaller(_smaller(leave_x, leave_y), leave_z), shape)
    elif kind == ELLIPSOID:
        p, q, r = ONE / (first * first), ONE / (second * second), ONE / (third * third)
        for ray in range(RAYS):
            u, v, w = work[0, ray], work[1, ray], work[2, ray]
            outside = p * x * x + q * y * y + r * z * z - ONE
            t = _roots(p * u * u + q * v * v + r * w * w, p * x * u + q * y * v + r * z * w, outside)[0]
            _keep(work, winner, ray, t, True, shape)
    if kind in (CYLINDER, CAPSULE):
        for ray in range(RAYS):
            u, v = work[0, ray], work[1, ray]
            enter, leave = _roots(u * u + v * v, x * u + y * v, x * x + y * y - first * first)
            enter_z, leave_z = _slab(z, work[2, ray], second)
            t = _larger(enter, enter_z)
            _keep(work, winner, ray, t, t <= _smaller(leave, leave_z), shape)
    for end in range(2 if kind == CAPSULE else 1 if kind == SPHERE else 0):
        above = z if kind == SPHERE else z - second if end else z + second
        for ray in range(RAYS):
            along = x * work[0, ray] + y * work[1, ray] + above * work[2, ray]
            _keep(work, winner, ray, _roots(ONE, along, x * x + y * y + above * above - first * first)[0], True, shape)


@_compiled
def _intersect_mesh(cone: Any, meshes: Any, local: Any, shape: int, work: Any, winner: Any) -> None:
    """The same for a mesh, once ``work`` has the rays' directions. It also keeps how brightly each hit is lit."""
    spans, spheres, starts, triangles = meshes
    x, y, z = local[9], local[10], local[11]
    u = local[0] * cone[0] + local[1] * cone[1] + local[2] * cone[2]
    v = local[3] * cone[0] + local[4] * cone[1] + local[5] * cone[2]
    w = local[6] * cone[0] + local[7] * cone[1] + local[8] * cone[2]
    for ray in range(RAYS):
        work[BEFORE, ray] = work[3, ray]
    for cluster in range(spans[shape], spans[shape + 1]):
        a, b, c = spheres[cluster, 0] - x, spheres[cluster, 1] - y, spheres[cluster, 2] - z
        along = a * u + b * v + c * w
        if np.sqrt(abs(a * a + b * b + c * c - along * along)) * cone[3] - along * cone[4] > spheres[cluster, 3]:
            continue
        for face in range(starts[cluster], starts[cluster + 1]):
            ax, ay, az = triangles[face, 0] - x, triangles[face, 1] - y, triangles[face, 2] - z
            nx, ny, nz = triangles[face, 9], triangles[face, 10], triangles[face, 11]
            offset = ax * nx + ay * ny + az * nz
            if offset >= ZERO:
                continue
            bx, by, bz = triangles[face, 3] - x, triangles[face, 4] - y, triangles[face, 5] - z
            cx, cy, cz = triangles[face, 6] - x, triangles[face, 7] - y, triangles[face, 8] - z
            # A ray meets the triangle if it is inside the three planes through the camera and an edge.
            p = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            q = by * cz - bz * cy, bz * cx - bx * cz, bx * cy - by * cx
            r = cy * az - cz * ay, cz * ax - cx * az, cx * ay - cy * ax
            if _misses(p, u, v, w, cone[4]) | _misses(q, u, v, w, cone[4]) | _misses(r, u, v, w, cone[4]):
                continue
            # Most triangles are smaller than a pixel and meet no ray, which this loop finds out without storing.
            met = np.int32(0)
            for ray in range(RAYS):
                met |= np.int32(_is_inside(work[0, ray], work[1, ray], work[2, ray], p, q, r))
            light = nx * local[12] + ny * local[13] + nz * local[14]
            if not met:
                continue
            for ray in range(RAYS):
                a, b, c = work[0, ray], work[1, ray], work[2, ray]
                t = offset / (a * nx + b * ny + c * nz - TINY)
                nearer = _is_inside(a, b, c, p, q, r) & (t > work[NEAR, ray]) & (t < work[3, ray])
                work[LIT, ray] = light if nearer else work[LIT, ray]
                work[3, ray] = t if nearer else work[3, ray]
    for ray in range(RAYS):
        winner[ray] = shape if work[3, ray] < work[BEFORE, ray] else winner[ray]


@_inlined
def _misses(plane: Any, u: Any, v: Any, w: Any, sine: Any) -> Any:
    """Whether a whole cone about the axis (u, v, w) lies outside a plane through its apex."""
    along = plane[0] * u + plane[1] * v + plane[2] * w
    return along * abs(along) > sine * sine * (plane[0] * plane[0] + plane[1] * plane[1] + plane[2] * plane[2])


@_inlined
def _is_inside(a: Any, b: Any, c: Any, p: Any, q: Any, r: Any) -> Any:
    side = _larger(a * p[0] + b * p[1] + c * p[2], a * q[0] + b * q[1] + c * q[2])
    return _larger(side, a * r[0] + b * r[1] + c * r[2]) <= ZERO


@_inlined
def _normal(kind: int, size: Any, shape: int, x: Any, y: Any, z: Any) -> Any:
    """The outward direction at a point on a primitive, of any length."""
    first, second, third = size[shape, 0], size[shape, 1], size[shape, 2]
    if kind == SPHERE:
        return x, y, z
    if kind == ELLIPSOID:
        return x / (first * first), y / (second * second), z / (third * third)
    if kind == CAPSULE:
        return x, y, z - _larger(_smaller(z, second), -second)
    if kind == CYLINDER:
        return (ZERO, ZERO, z) if abs(z) - second > np.sqrt(x * x + y * y) - first else (x, y, ZERO)
    if abs(z) - third > _larger(abs(x) - first, abs(y) - second):
        return ZERO, ZERO, z
    return (x, ZERO, ZERO) if abs(x) - first > abs(y) - second else (ZERO, y, ZERO)


@_compiled
def _shade(rays: Any, looks: Any, shots: Any, frame: int, textures: Any, local: Any, work: Any, winner: Any) -> None:
    """Put each ray's colour in rows 4 to 6 of ``work``, and whether it meets a landmark in row 7."""
    kinds, size, paint, landmark = looks
    ambient, diffuse, sky = shots[3][frame], shots[4][frame], shots[5][frame]
    is_uniform = False
    for ray in range(RAYS):
        shape = winner[ray]
        if is_uniform and shape == winner[ray - 1]:
            for row in range(4, 8):
                work[row, ray] = work[row, ray - 1]
            continue
        if shape < 0:
            work[4, ray], work[5, ray], work[6, ray], work[7, ray], is_uniform = sky[0], sky[1], sky[2], ZERO, True
            continue
        kind, scale, t = kinds[shape], paint[shape, 7], work[3, ray]
        a, b, c = t * rays[0, ray], t * rays[1, ray], t * rays[2, ray]
        x = local[shape, 9] + local[shape, 0] * a + local[shape, 1] * b + local[shape, 2] * c
        y = local[shape, 10] + local[shape, 3] * a + local[shape, 4] * b + local[shape, 5] * c
        z = local[shape, 11] + local[shape, 6] * a + local[shape, 7] * b + local[shape, 8] * c
        if kind == PLANE:
            lit = local[shape, 14]
        elif SPHERE <= kind <= BOX:
            u, v, w = _normal(kind, size, shape, x, y, z)
            lit = (u * local[shape, 12] + v * local[shape, 13] + w * local[shape, 14]) / np.sqrt(u * u + v * v + w * w)
        else:
            lit = work[LIT, ray]
        lit, blend = _larger(lit, ZERO), ZERO
        if scale > ZERO:
            # Sheared along z, so that every face shows the pattern.
            across, down = int((x + HALF * z) * scale + FAR), int((y - z) * scale + FAR)
            blend = textures[int(paint[shape, 6]), down & (TEXELS - 1), across & (TEXELS - 1)]
        for channel in range(3):
            colour = paint[shape, channel] + blend * (paint[shape, 3 + channel] - paint[shape, channel])
            work[4 + channel, ray] = _smaller(colour * (ambient[channel] + diffuse[channel] * lit), ONE)
        work[7, ray], is_uniform = landmark[shape], kind == PLANE and scale == ZERO


@_inlined
def _store(work: Any, pixels: Any, side: int, image: Any, covered: Any) -> None:
    """Average squares of ``side`` × ``side`` rays into their pixels."""
    share = ONE / np.float32(side * side)
    for top in range(0, RAYS, SIDE * side):
        for corner in range(top, top + SIDE, side):
            red = green = blue = marked = ZERO
            for down in range(side):
                for ray in range(corner + down * SIDE, corner + down * SIDE + side):
                    red, green, blue = red + work[4, ray], green + work[5, ray], blue + work[6, ray]
                    marked += work[7, ray]
            pixel = pixels[corner]
            image[pixel, 0] = np.uint8(red * share * WHITE + HALF)
            image[pixel, 1] = np.uint8(green * share * WHITE + HALF)
            image[pixel, 2] = np.uint8(blue * share * WHITE + HALF)
            covered[pixel] = marked * share
