"""Worlds from fastsim's XML files and from pictures."""

import math
import os
import warnings
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageOps

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.sim.planar.arenas import ARENAS, arena
from tutee.sim.planar.layout import (
    FARTHEST,
    MOST_BEAMS,
    Goal,
    Lamp,
    Laser,
    Layout,
    LightSensor,
    Pose,
    Radar,
    Scanner,
    radians,
)

LARGEST_SIDE = 2048
LARGEST_XML = 2**20


def load(source: str | os.PathLike[str]) -> Layout:
    path = Path(source).expanduser()
    if isinstance(source, str) and source in ARENAS and not path.is_file():
        return arena(source)
    if not path.is_file():
        raise InputError(f"There is no world file {source}. Give an XML file, a picture, or: {', '.join(ARENAS)}.")
    if path.suffix.lower() in Image.registered_extensions():
        walls = read_walls(path)
        return Layout(walls, float(walls.shape[1]), files=(path,))
    try:
        return _from_xml(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_walls(path: Path) -> Array:
    """Ink of any dark or strong colour is wall. White, pale and transparent pixels are floor."""
    too_large = f"is larger than {LARGEST_SIDE} × {LARGEST_SIDE} pixels. Scale it down; 600 × 600 is plenty."
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as raw:
            if max(raw.size) > LARGEST_SIDE:
                raise InputError(f"The map {path}, at {raw.width} × {raw.height}, {too_large}")
            if raw.mode.startswith("I"):
                # Pillow would clip 16-bit greys instead of scaling them.
                return np.asarray(raw) < 2**15
            ink = ImageOps.exif_transpose(raw).convert("RGBA")
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"The map {path} {too_large}") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the map {path} ({error}). Save it again as PNG or PBM.") from None
    on_paper = np.asarray(Image.alpha_composite(Image.new("RGBA", ink.size, "white"), ink))
    return np.asarray(np.minimum(np.minimum(on_paper[..., 0], on_paper[..., 1]), on_paper[..., 2]) < 128)


class _Element:
    """An XML element whose attributes are all required."""

    def __init__(self, element: ElementTree.Element):
        self._element = element

    def text(self, name: str) -> str:
        if name not in self._element.attrib:
            raise InputError(f'<{self._element.tag}> lacks an attribute. Add {name}="…" to it.')
        return self._element.attrib[name].strip()

    def number(self, name: str, positive: bool = False) -> float:
        text = self.text(name)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= FARTHEST or (positive and value <= 0):
            span = f"above 0 and up to {FARTHEST:,}" if positive else f"within ±{FARTHEST:,}"
            raise InputError(f'<{self._element.tag}> has {name}="{text}". Give a number {span}, written as in 12.5.')
        return value

    def whole(self, name: str, positive: bool = False) -> int:
        if not (value := self.number(name, positive)).is_integer():
            raise InputError(f'<{self._element.tag}> has {name}="{value}". Give a whole number.')
        return int(value)

    def angle(self, name: str, positive: bool = False) -> float:
        return radians(self.number(name, positive))


def _from_xml(path: Path) -> Layout:
    try:
        if path.stat().st_size > LARGEST_XML:
            raise InputError("This is over 1 MB, too large for a world's XML file. Is it the right file?")
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"This is not well-formed XML ({error}). Correct it, and save it as UTF-8.") from None
    if root.tag != "fastsim":
        raise InputError(f"The outermost element is <{root.tag}>, but a world's is <fastsim>.")

    def each(tag: str) -> list[_Element]:
        return [_Element(element) for element in root.findall(tag)]

    for tag in ("map", "robot"):
        if len(each(tag)) != 1:
            raise InputError(f"A world needs one <{tag}> element, and this has {len(each(tag))}.")
    (drawing,), (robot,) = each("map"), each("robot")
    goals = tuple(Goal(goal.number("x"), goal.number("y")) for goal in each("goal"))
    picture = _find_map(drawing.text("name"), path.parent)
    return Layout(
        size=drawing.number("size", positive=True),
        start=Pose(robot.number("x"), robot.number("y"), robot.angle("theta")),
        # fastsim takes this "diameter" for the radius, and its worlds are written to suit.
        radius=robot.number("diameter", positive=True),
        goals=goals,
        scanners=tuple(map(_scanner, each("laser_scanner"))),
        lasers=tuple(Laser(one.angle("angle"), one.number("range", positive=True)) for one in each("laser")),
        radars=tuple(_radar(one, len(goals)) for one in each("radar")),
        lamps=tuple(
            Lamp(one.number("x"), one.number("y"), one.whole("color"), one.number("radius"), one.text("on") == "true")
            for one in each("illuminated_switch")
        ),
        light_sensors=tuple(
            LightSensor(one.angle("angle"), one.whole("color"), one.angle("angular_range"))
            for one in each("light_sensor")
        ),
        walls=read_walls(picture),
        files=(path, picture),
    )


def _find_map(name: str, folder: Path) -> Path:
    """Beside the XML first, so that a world means the same from any working directory; fastsim looks only there."""
    written = PureWindowsPath(name)
    places = [folder / written.as_posix(), folder / written.name, folder.parent / written.as_posix(), Path(name)]
    for place in places:
        if os.path.isfile(place):  # noqa: PTH113 - Path.is_file raises on a name that is too long.
            return place
    raise InputError(f"The map {name!r} is missing. Put it beside the XML file, or correct the name in <map>.")


def _scanner(element: _Element) -> Scanner:
    scanner = Scanner(
        element.angle("angle_min"),
        element.angle("angle_max"),
        element.angle("angle_inc", positive=True),
        element.number("range", positive=True),
    )
    if not 0 <= scanner.last - scanner.first < MOST_BEAMS * scanner.step:
        raise InputError(
            f"<laser_scanner> needs angle_min ≤ angle_max, and an angle_inc for {MOST_BEAMS:,} beams at most."
        )
    return scanner


def _radar(element: _Element, goals: int) -> Radar:
    radar = Radar(element.whole("slices", positive=True), element.whole("color"))
    if not 0 <= radar.goal < goals:
        raise InputError(
            f'<radar> has color="{radar.goal}", which counts the goals from 0, but there are {goals}. Add a <goal>.'
        )
    return radar
