"""MuJoCo's descriptions of models: parsing, trimming and compiling them."""

from pathlib import Path
from typing import NamedTuple

import mujoco

from tutee.errors import InputError


class Description(NamedTuple):
    """A model as its file gives it, the files that it was read from, and what had to be repaired."""

    spec: mujoco.MjSpec
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    is_urdf: bool = False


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
