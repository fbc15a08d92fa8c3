"""Reading a robot's file, and compiling it."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco

from tutee.errors import InputError

LARGEST_FILE = 50_000_000
"""Bytes. The largest real descriptions have about a hundredth of that."""


class Description(NamedTuple):
    """A model as its file gives it, the files that it was read from, and what had to be repaired."""

    spec: mujoco.MjSpec
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    is_urdf: bool = False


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
        from tutee.robots.urdf import read_urdf

        return read_urdf(path, root)
    if root.tag != "mujoco":
        raise InputError(f"{path} begins with <{root.tag}>. Give a URDF (<robot>) or an MJCF (<mujoco>).")
    spec = parsed(ElementTree.tostring(root, "unicode"), path) if path.suffix != ".xml" else parsed(None, path)
    return Description(spec, tuple(map(Path, {path, *mujoco.mju_getXMLDependencies(str(path))})))


def _is_macro(element: ElementTree.Element) -> bool:
    return "xacro" in element.tag.partition("}")[0] or any("${" in value for value in element.attrib.values())


def parsed(text: str | None, path: Path | None) -> mujoco.MjSpec:
    """MuJoCo's reading of some text, which may stand for the file at ``path``; or else of that file."""
    try:
        spec = mujoco.MjSpec.from_file(str(path)) if text is None else mujoco.MjSpec.from_string(text)
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read {path or 'the model'}: {' '.join(str(error).split())}") from None
    if path and text is not None:
        spec.modelfiledir = f"{path.parent}/"
    return spec


def compile_spec(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot compile the model: {' '.join(str(error).split())}") from None


def without_pictures(spec: mujoco.MjSpec, shapeless: bool = True) -> mujoco.MjSpec:
    """Remove the meshes that neither collide nor weigh, since every copy of the model would carry them.

    Unless bodies may be left ``shapeless``, one that has no collision shape keeps its pictures.
    """
    used = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    used |= {name for sensor in spec.sensors for name in (sensor.objname, sensor.refname)}
    for body in [] if shapeless else spec.bodies:
        used |= set() if any(one.contype or one.conaffinity for one in body.geoms) else {one.name for one in body.geoms}
    for geom in spec.geoms:
        weighs = not (geom.parent.explicitinertial or geom.mass == 0 or (geom.density == 0 and not geom.mass > 0))
        if geom.meshname and not (geom.contype or geom.conaffinity or weighs or (geom.name and geom.name in used)):
            spec.delete(geom)
    shown = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if mesh.name not in shown:
            spec.delete(mesh)
    return spec
