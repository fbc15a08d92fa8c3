"""Reading a robot's file."""

import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from tutee.errors import InputError
from tutee.robots.specs import Description, parsed
from tutee.robots.urdf import read_urdf

LARGEST_FILE = 50_000_000
"""Bytes. The largest real descriptions have about a hundredth of that."""


def read(path: Path) -> Description:
    """A URDF or an MJCF, whatever its name ends in."""
    if not path.is_file():
        raise InputError(f"The robot's file {path} {'is a folder' if path.is_dir() else 'does not exist'}.")
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE // 10**6} MB, so it is no URDF or MJCF that tutee will read.")
    try:
        # MuJoCo and ROS allow "--" in a comment, which Python's parser does not.
        root = ElementTree.fromstring(re.sub(rb"(?s)<!--.*?-->", b"", path.read_bytes()).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        if path.suffix != ".xacro":
            raise InputError(f"{path} is not XML ({error}). Give a URDF or an MJCF file.") from None
        root = None
    if root is None or any(map(_is_macro, root.iter())):
        plain = Path(path.name.removesuffix(".xacro")).stem + "_expanded" * (path.suffix == ".urdf")
        raise InputError(f"{path} holds xacro macros. Expand them first: xacro {path} -o {path.parent / plain}.urdf")
    if root.tag == "robot":
        return read_urdf(path, root)
    if root.tag != "mujoco":
        raise InputError(f"{path} begins with <{root.tag}>. Give a URDF (<robot>) or an MJCF (<mujoco>).")
    spec = parsed(ElementTree.tostring(root, "unicode"), path) if path.suffix != ".xml" else parsed(None, path)
    return Description(spec, tuple(map(Path, {path, *mujoco.mju_getXMLDependencies(str(path))})))


def _is_macro(element: ElementTree.Element) -> bool:
    return "xacro" in element.tag.partition("}")[0] or any("${" in value for value in element.attrib.values())
