"""How a scene is furnished, painted and lit. A scene's number decides all of it, so nothing needs saving.

The canonical and the random form of one scene have the same walls and objects. Unseen scenes are random ones with
other layouts, and with kinds of texture that no training uses.
"""

import functools
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.render.raycast import BOX, CYLINDER, PLANE, SPHERE, TEXELS, Shapes, Shots
from tutee.render.view import SKY, TOWARDS_LIGHT

WALLS, OBJECTS, DISTRACTORS = 4, 8, 6
WALL_COLOUR, OBJECT_COLOUR = (0.3, 0.47, 1.0), (0.69, 0.23, 0.18)
CAMERA_SHIFT, CAMERA_TURN = 0.01, np.radians(0.5)
"""How far a random scene moves the camera along each axis, in metres, and turns it about each."""
TEXTURES = 96
"""How many there are for training; as many again are held out."""
RESERVED_HUE = np.cos(np.radians(25))
"""Random colours this near a landmark's hue are washed out, since nothing else tells a few pixels apart."""


class SceneRandom(NamedTuple):
    """Random numbers that are a function of each scene's number and of what they are for."""

    numbers: Array
    unseen: bool

    def __call__(self, purpose: int, *shape: int) -> Array:
        """Uniform in [0, 1), (scenes, *shape), by the SplitMix64 hash."""
        counter = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64((2 * purpose + self.unseen) << 24)
        bits = ((self.numbers.astype(np.uint64)[:, None] << np.uint64(32)) + counter) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return ((bits >> np.uint64(40)).astype(np.float32) / np.float32(2**24)).reshape(-1, *shape)


def canonical_shots(position: Array, rotation: Array) -> Shots:
    """Cameras in a steady white light from above."""
    lights = (np.tile(one, (len(position), 1)) for one in (TOWARDS_LIGHT, [0.6] * 3, [0.4] * 3, SKY))
    return Shots(position, rotation, *lights)


def random_shots(shots: Shots, random: SceneRandom, reserved: Array) -> Shots:
    """Cameras a little out of place, under a light of any direction, strength and tint."""
    shift, turn, light, tint, strength, sky = random(0, 6, 3).transpose(1, 0, 2)
    # Small enough for a first-order rotation.
    rotation = shots.rotation @ (np.eye(3) + np.cross(np.eye(3), CAMERA_TURN * (2 * turn[:, None] - 1)))
    light = light * [2, 2, 1] + [-1, -1, 0.3]
    tint = 0.9 + 0.2 * tint
    return Shots(
        shots.position + CAMERA_SHIFT * (2 * shift - 1),
        rotation,
        light / np.linalg.norm(light, axis=1, keepdims=True),
        tint * (0.45 + 0.3 * strength[:, :1]),
        tint * (0.15 + 0.45 * strength[:, 1:2]),
        _avoiding(sky, reserved),
    )


def furniture(random: SceneRandom, room: float, distractors: bool) -> Shapes:
    """Four walls, objects along them, and flat distractors on the floor, around a clear radius ``room``."""
    count = WALLS + OBJECTS + DISTRACTORS
    draws = random(1, count, 7)
    walls, objects, flat = slice(WALLS), slice(WALLS, -DISTRACTORS), slice(-DISTRACTORS, None)
    kind = np.array([BOX, CYLINDER, SPHERE], np.int32)[(draws[..., 0] * 3).astype(int)]
    kind[:, walls] = PLANE
    kind[:, flat] = np.where(kind[:, flat] == BOX, BOX, CYLINDER) if distractors else -1

    size = room * (0.05 + 0.1 * draws[..., 1:4])
    size[:, walls] = room * np.array([2.0, 0.5, 0.0])
    size[:, flat] *= 0.6
    # Which of a shape's sizes is its half-height.
    upward = np.select([kind == BOX, kind == SPHERE], [2, 0], 1)[..., None]
    height = np.take_along_axis(size, upward, axis=2)[..., 0]
    height[:, flat] = 2e-4 * (1 + draws[:, flat, 3])
    np.put_along_axis(size, upward, height[..., None], axis=2)
    reach = np.where(kind == PLANE, 0, np.linalg.norm(size, axis=2))

    bearing, yaw = 2 * np.pi * draws[..., 4], 2 * np.pi * draws[..., 5]
    bearing[:, walls] = bearing[:, :1] + np.pi / 2 * np.arange(WALLS)
    distance = room * np.sqrt(draws[..., 6])
    distance[:, walls] = room * (1.2 + 0.5 * draws[:, walls, 6])
    distance[:, objects] = room * (1 + 0.3 * draws[:, objects, 6]) + reach[:, objects]
    position = np.stack([distance * np.cos(bearing), distance * np.sin(bearing), height], axis=-1)
    yaw[:, walls] = bearing[:, walls] - np.pi / 2
    cos, sin, zero = np.cos(yaw), np.sin(yaw), np.zeros_like(yaw)
    rotation = np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], axis=-1).reshape(-1, count, 3, 3)
    # A plane faces along its z axis, which is turned to the middle of the room.
    rotation[:, walls] = rotation[:, walls][..., [0, 2, 1]] * [1, 1, -1]

    paint = np.zeros((len(kind), count, 8), np.float32)
    paint[:, walls, :3], paint[:, WALLS:, :3] = WALL_COLOUR, OBJECT_COLOUR
    return Shapes(kind, size, reach, position, rotation, paint, np.zeros(kind.shape, bool))


def random_paint(shapes: Shapes, random: SceneRandom, reserved: Array) -> Array:
    """Two colours and a texture on everything but the landmarks."""
    paint = random(2, shapes.kind.shape[1], 8)
    paint[..., :3], paint[..., 3:6] = _avoiding(paint[..., :3], reserved), _avoiding(paint[..., 3:6], reserved)
    paint[..., 6] = np.floor(TEXTURES * paint[..., 6]) + TEXTURES * random.unseen
    # A texture repeats every 1.5 to 6 m, and has up to twelve bands in that length.
    paint[..., 7] = TEXELS / 6 * 4 ** paint[..., 7]
    return np.where(shapes.landmark[..., None], shapes.paint, paint)


def _avoiding(colours: Array, reserved: Array) -> Array:
    grey = (colours @ np.full(3, 1 / 3, np.float32))[..., None]
    chroma, hues = colours - grey, reserved - reserved.mean(axis=1, keepdims=True)
    strength = np.linalg.norm(hues, axis=1)
    hues = hues[strength > 0.1] / strength[strength > 0.1, None]
    length = np.sqrt(np.einsum("...i,...i", chroma, chroma))[..., None]
    return np.where((chroma @ hues.T > RESERVED_HUE * length).any(axis=-1, keepdims=True), grey + chroma / 5, colours)


@functools.cache
def textures() -> Array:
    """Tiling patterns from 0 to 1: plain, squares, stripes, clouds; then, held out, dots, bricks, rings, marble."""
    rng = np.random.default_rng(0)
    x, y = np.meshgrid(*[(np.arange(TEXELS) + 0.5) / TEXELS] * 2)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(TEXELS, 1 / TEXELS)] * 2))

    def wave(phase: Array) -> Array:
        return np.asarray(np.sin(2 * np.pi * phase))

    def pattern(family: int) -> Array:
        across, down = rng.integers(1, 7, 2)
        clouds = np.fft.ifft2(np.fft.fft2(rng.standard_normal(x.shape)) / (1 + frequency) ** rng.uniform(0.5, 2.5)).real
        clouds = (clouds - clouds.mean()) / clouds.std()
        signed = (
            np.zeros_like(x),
            wave(across * x) * wave(down * y),
            wave(across * x + (down - 3) * y),
            clouds / 2,
            0.3 - np.hypot(across * x % 1 - 0.5, across * y % 1 - 0.5),
            np.minimum((across * x + np.floor(2 * down * y) / 2) % 1, 2 * down * y % 1) - 0.2,
            wave(2 * across * np.hypot(x - 0.5, y - 0.5)),
            wave(across * x + clouds / 3),
        )[family]
        return np.asarray(np.clip(0.5 + signed * rng.choice([1, 20]), 0, 1))

    return np.array([pattern(4 * index // TEXTURES) for index in range(2 * TEXTURES)], np.float32)
