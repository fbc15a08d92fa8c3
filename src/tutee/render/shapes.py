"""Each geom of a model as triangles, no finer than is asked for."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array

_KIND = mujoco.mjtGeom
FEW = 64
"""A mesh with no more triangles than this is never simplified."""
ENDLESS = 1000.0
"""Half the side, in metres, of a plane that has no end."""


class Mesh(NamedTuple):
    """Points, (n, 3), and the triangles between them, (m, 3), which run anticlockwise as seen from outside."""

    vertices: Array
    faces: Array

    @classmethod
    def joined(cls, meshes: Sequence["Mesh"]) -> "Mesh":
        starts = np.cumsum([0, *(len(one.vertices) for one in meshes)])
        faces = [np.zeros((0, 3), int), *(one.faces + start for one, start in zip(meshes, starts, strict=False))]
        return cls(np.concatenate([np.zeros((0, 3)), *(one.vertices for one in meshes)]), np.concatenate(faces))

    def normals(self) -> Array:
        """Each triangle's, of unit length."""
        first, second, third = self.vertices[self.faces.T]
        normals = np.cross(second - first, third - first)
        return np.asarray(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30))


def plain_colours(model: mujoco.MjModel) -> Array:
    """Each geom's RGBA: its own, or else its material's."""
    colours: Array = model.geom_rgba.copy()
    by_material = np.flatnonzero((model.geom_matid >= 0) & (colours == [0.5, 0.5, 0.5, 1]).all(axis=1))
    colours[by_material] = model.mat_rgba[model.geom_matid[by_material]]
    return colours


def shown_geoms(model: mujoco.MjModel) -> Array:
    """As in MuJoCo's viewer, groups above 2 are hidden: models keep their collision shapes there."""
    return np.flatnonzero((model.geom_group <= 2) & (plain_colours(model)[:, 3] > 0))


def shown_triangles(model: mujoco.MjModel, geoms: Array, detail: float) -> list[Mesh]:
    """Those of each geom. A mesh that several share is simplified once, and a small one keeps its outline."""
    keys = [(model.geom_type[one], model.geom_dataid[one], *model.geom_size[one]) for one in geoms]
    own = dict(zip(keys, geoms, strict=True))
    made = {
        key: triangles(model, geom, min(detail, model.geom_rbound[geom] / 1.5 or detail)) for key, geom in own.items()
    }
    return [made[key] for key in keys]


def triangles(model: mujoco.MjModel, geom: int, detail: float = 0.0) -> Mesh:
    """In the geom's own frame.

    Features smaller than ``detail`` metres may be lost; a mesh keeps all of its own at 0.
    """
    kind, size, index = _KIND(model.geom_type[geom]), model.geom_size[geom], model.geom_dataid[geom]
    if kind in (_KIND.mjGEOM_MESH, _KIND.mjGEOM_SDF):
        vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
        return simplified(Mesh(vertices, faces), detail) if detail and len(faces) > FEW else Mesh(vertices, faces)
    if kind == _KIND.mjGEOM_HFIELD:
        rows, columns = model.hfield_nrow[index], model.hfield_ncol[index]
        x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
        heights = model.hfield_data[model.hfield_adr[index] :][: rows * columns].reshape(rows, columns)
        return _sheet(np.stack([x, y, heights], axis=-1) * model.hfield_size[index, :3])
    if kind == _KIND.mjGEOM_PLANE:
        x, y = np.meshgrid([-1.0, 1.0], [-1.0, 1.0])
        return _sheet(np.stack([x, y, 0 * x], axis=-1) * np.where(size > 0, size, ENDLESS))
    if kind == _KIND.mjGEOM_BOX:
        corners = np.array(list(itertools.product([-1, 1], repeat=3)))
        sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
        return Mesh(corners * size, np.vstack([sides[:, :3], sides[:, [0, 2, 3]]]))
    return _round(kind, size, detail)


def _round(kind: mujoco.mjtGeom, size: Array, detail: float) -> Mesh:
    """A sphere, an ellipsoid, a capsule or a cylinder: an outline, turned about z."""
    radius = size.max() if kind == _KIND.mjGEOM_ELLIPSOID else size[0]
    quarter = int(np.clip(radius / detail, 3, 24)) if detail else 4
    if kind == _KIND.mjGEOM_CYLINDER:
        out, up = np.array([0, 1, 1, 0]) * radius, np.array([-1, -1, 1, 1]) * size[1]
    else:
        side, arc = np.repeat([-1, 1], quarter + 1), np.linspace(0, np.pi / 2, quarter + 1)
        latitude = np.concatenate([-arc[::-1], arc])
        out = radius * np.cos(latitude)
        up = radius * np.sin(latitude) + side * size[1] * (kind == _KIND.mjGEOM_CAPSULE)
    turn = np.linspace(0, 2 * np.pi, 4 * quarter + 1)
    grid = np.stack(np.broadcast_arrays(np.outer(out, np.cos(turn)), np.outer(out, np.sin(turn)), up[:, None]), axis=-1)
    return _sheet(grid * size / radius if kind == _KIND.mjGEOM_ELLIPSOID else grid)


def _sheet(grid: Array) -> Mesh:
    """Two triangles in each cell of a grid of points, (rows, columns, 3)."""
    index = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape[:2])
    a, b, c, d = (one.ravel() for one in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
    return Mesh(grid.reshape(-1, 3), np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, d])]))


def simplified(mesh: Mesh, cell: float) -> Mesh:
    """Merge the vertices in each cube of a grid (Rossignac and Borrel, 1993), into the point that lies nearest to
    the planes of their triangles (Lindstrom, 2000). That keeps corners sharp and flat sides flat."""
    vertices = mesh.vertices.astype(float)
    cells = ((vertices - vertices.min(axis=0)) / cell).astype(np.int64)
    _, cluster = np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_inverse=True)
    count, faces = cluster.max() + 1, cluster[mesh.faces]

    def sums(owners: Array, values: Array) -> Array:
        return np.column_stack([np.bincount(owners, column, count) for column in values.T])

    means = sums(cluster, vertices) / np.bincount(cluster)[:, None]
    first, second, third = vertices[mesh.faces.T]
    normals = np.cross(second - first, third - first)
    weighted = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    outer = (weighted[:, :, None] * normals[:, None]).reshape(-1, 9)
    planes = np.hstack([outer, weighted * np.einsum("ij,ij->i", normals, first)[:, None]])
    totals = sum(sums(corner, planes) for corner in faces.T)
    quadric, pull = np.reshape(totals[:, :9], (-1, 3, 3)), totals[:, 9:, None]  # type: ignore[index]
    # Along a flat side the planes say nothing, and a weak spring holds the point at the mean.
    spring = (0.02 * np.trace(quadric, axis1=1, axis2=2) + 1e-30)[:, None, None] * np.eye(3)
    shift = np.linalg.solve(quadric + spring, pull - quadric @ means[:, :, None])[:, :, 0]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    turned = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    _, distinct = np.unique((turned[:, 0] * count + turned[:, 1]) * count + turned[:, 2], return_index=True)
    return Mesh(means + np.clip(shift, -cell / 2, cell / 2), faces[distinct])
