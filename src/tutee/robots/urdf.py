"""A URDF as people have it: ``package://`` paths, Collada pictures, missing meshes and impossible inertias."""

import copy
import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.render.shapes import Mesh, simplified
from tutee.robots.specs import Description, parsed

_ENTRIES = (("ixx", "ixy", "ixz"), ("ixy", "iyy", "iyz"), ("ixz", "iyz", "izz"))
MANY, CELLS = 10_000, 150
"""A mesh of more triangles is simplified to so many cells along its diagonal, since it is compiled several times."""
SHOWN, HIDDEN = 2, 3
"""The geom groups of pictures and of collision shapes, as in MuJoCo Menagerie."""


class Piece(NamedTuple):
    """The part of a mesh file that has one material."""

    vertices: Array
    faces: Array
    colour: Array | None


def read_urdf(path: Path, root: Element) -> Description:
    """MuJoCo reads the tree itself. It is handed each mesh ready made, since it knows few formats and no packages."""
    options = root.find("mujoco/compiler")
    folders = [path.parent, path.parent / options.get("meshdir", "")] if options is not None else [path.parent]
    pieces, files, lost, unpictured = dict[str, Piece](), {path}, list[str](), set[str]()
    own_package = _own_package(root, path)
    for link in root.findall("link"):
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            if (mesh := shape.find("geometry/mesh")) is None:
                continue
            link.remove(shape)
            given = mesh.get("filename", "")
            file = next((one for one in _places(given, folders, own_package) if one.is_file()), None)
            found = _pieces(file, file.stat().st_mtime_ns) if file else ()
            if not found and shape.tag == "collision":
                raise InputError(
                    f"The collision mesh {given} of the link {link.get('name')!r} "
                    + (
                        f"cannot be read from {file}. Export it again."
                        if file
                        else f"is not in or above {path.parent}."
                    )
                    + " Put the robot's whole package there, or set ROS_PACKAGE_PATH." * (not file)
                )
            if not found:
                lost.append(Path(given).name)
                unpictured.add(link.get("name", ""))
            files |= {file} if file else set()
            for piece in found:
                # MuJoCo names a mesh after its file, and shares it between the shapes of that file and scale.
                name = next((key for key, one in pieces.items() if one is piece), f"{Path(given).stem}_{len(pieces)}_")
                pieces[name] = piece
                link.append(_showing(shape, name, piece.colour))
    repaired = [link.get("name", "") for link in root.findall("link") if _repair_inertia(link)]
    settings = {"discardvisual": "false", "fusestatic": "false", "strippath": "false"}
    for extension in root.findall("mujoco") or [SubElement(root, "mujoco")]:
        for compiler in extension.findall("compiler") or [SubElement(extension, "compiler")]:
            compiler.attrib |= settings
    spec = parsed(tostring(root, "unicode"), path)
    for mesh in spec.meshes:
        piece = pieces[mesh.file.removesuffix(".stl")]
        mesh.file, mesh.uservert, mesh.userface = "", piece.vertices.ravel(), piece.faces.ravel()
        # A picture may be an open surface, which has no volume.
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    _group(spec, unpictured)
    _weigh_nothing_twice(spec.worldbody)
    # A link that only joins two joints often has no mass.
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-6, 1e-10
    notes = [f"Drawn as collision shapes, for want of a readable file: {_listed(lost)}."] * bool(lost)
    notes += [f"Impossible inertias were repaired: {_listed(repaired)}."] * bool(repaired)
    return Description(spec, tuple(files), tuple(notes), is_urdf=True)


def _listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)


def _package(name: str) -> str:
    scheme, _, rest = name.rpartition("://")
    return rest.partition("/")[0] if scheme in ("package", "model") else ""


def _own_package(root: Element, path: Path) -> str:
    """The one that a folder above the file is named after; or else the one that it names most."""
    named = Counter(_package(mesh.get("filename", "")) for mesh in root.iter("mesh"))
    return max(named, key=lambda one: (one in path.parts, named[one]), default="")


def _places(name: str, folders: list[Path], own_package: str) -> Iterator[Path]:
    """Where a mesh may be. A package is looked for as ROS would. The file's own may have been renamed or flattened."""
    rest, package = unquote(name).replace("\\", "/").rpartition("://")[2], _package(name)
    above, steps = [folders[0], *folders[0].parents], rest.split("/")
    workspaces = [Path(one) for one in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if one]
    yield from (folder / rest for folder in ([*above, *workspaces] if package else [*folders, *above[1:2]]))
    if package and package == own_package:
        yield from (folder.joinpath(*steps[cut:]) for cut in range(1, len(steps) - 1) for folder in above[:3])
    if package in ("", own_package):
        yield folders[-1] / steps[-1]


@functools.lru_cache(maxsize=256)
def _pieces(file: Path, modified: int) -> tuple[Piece, ...]:
    """Nothing, if the file cannot be read."""
    import trimesh

    try:
        scene = trimesh.load_scene(file, process=False)
        # Collada files state their unit. ROS takes every other format to be in metres.
        metres = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
        meshes = [one for one in scene.dump() if isinstance(one, trimesh.Trimesh) and len(one.faces) >= 4]
    except Exception:  # Each of trimesh's loaders fails in its own way.
        return ()
    pieces = []
    for mesh in meshes:
        paint = mesh.visual.to_color() if mesh.visual.kind == "texture" else mesh.visual
        colour = np.reshape(paint.vertex_colors, (-1, 4))[:, :3].mean(axis=0) / 255 if paint and paint.defined else None
        mesh.merge_vertices(merge_tex=True, merge_norm=True)
        if len(mesh.vertices) >= 4:
            own = Mesh(metres * np.asarray(mesh.vertices), np.asarray(mesh.faces))
            pieces.append(
                Piece(*(simplified(own, metres * mesh.scale / CELLS) if len(own.faces) > MANY else own), colour)
            )
    return tuple(pieces)


def _showing(shape: Element, name: str, colour: Array | None) -> Element:
    """A copy of a visual or a collision, for one piece of its mesh. As in RViz, a mesh's own colour comes first."""
    shape = copy.deepcopy(shape)
    shape.attrib.pop("name", None)
    shape.findall("geometry/mesh")[0].set("filename", f"{name}.stl")
    if shape.tag == "visual" and colour is not None:
        for material in shape.findall("material"):
            shape.remove(material)
        SubElement(SubElement(shape, "material", name=name), "color", rgba=f"{' '.join(map(str, colour))} 1")
    return shape


def _repair_inertia(link: Element) -> bool:
    """Make each principal moment positive and less than the sum of the others. True if one was not."""
    if (inertia := link.find("inertial/inertia")) is None:
        return False
    try:
        tensor = np.array([[float(inertia.get(name, 0)) for name in row] for row in _ENTRIES])
        moments, axes = np.linalg.eigh(tensor)
    except (ValueError, np.linalg.LinAlgError):
        raise InputError(f"The inertia of the link {link.get('name')!r} is not made of numbers.") from None
    if not tensor.any() or (moments[0] > 1e-14 and moments[0] + moments[1] >= moments[2] * (1 + 1e-9)):
        return False
    repaired = np.maximum(np.abs(moments), 1e-10)
    repaired += max(1.000001 * repaired.max() - (repaired.sum() - repaired.max()), 0) * (repaired < repaired.max())
    for names, row in zip(_ENTRIES, axes * repaired @ axes.T, strict=True):
        inertia.attrib |= {name: repr(float(value)) for name, value in zip(names, row, strict=True)}
    return not np.allclose(repaired, moments, rtol=1e-3, atol=1e-9)


def _group(spec: mujoco.MjSpec, unpictured: set[str]) -> None:
    """Hide the collision shapes, but for those of a link that has lost its picture, or of a robot with none."""
    has_pictures = any(not geom.contype for geom in spec.geoms)
    for geom in spec.geoms:
        is_shown = not geom.contype or not has_pictures or geom.parent.name in unpictured
        geom.group = SHOWN if is_shown else HIDDEN


def _weigh_nothing_twice(link: mujoco.MjsBody) -> None:
    """A link with no inertial has no mass, if one that is fixed to it has. MuJoCo would add the mass of its shapes."""
    rigid = [link]
    for body in rigid:
        rigid += [child for child in body.bodies if not child.joints]
    for body in rigid:
        for geom in body.geoms if any(one.mass > 0 for one in rigid) else ():
            geom.density = 0
        for child in body.bodies:
            if child.joints:
                _weigh_nothing_twice(child)
