"""Meshes as small clusters of triangles, each in a sphere, so that a packet of rays meets few of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.render.shapes import Mesh

CLUSTER = 8
"""The most triangles in one."""


class Clusters(NamedTuple):
    """Every mesh of a scene, each in its own frame.

    Attributes:
        spans: for each shape, where its clusters start; and then where the last ends.
        spheres: each cluster's centre and radius, (clusters, 4).
        starts: for each cluster, where its triangles start; and then where the last ends.
        triangles: three corners and a unit normal, (triangles, 12).
    """

    spans: Array
    spheres: Array
    starts: Array
    triangles: Array

    @classmethod
    def of(cls, meshes: Mapping[int, Mesh], shapes: int) -> "Clusters":
        """``meshes`` are given by the index of their shape."""
        counts, groups = np.zeros(shapes + 1, int), list[Array]()
        for shape, mesh in sorted(meshes.items()):
            own = _halved(np.hstack([mesh.vertices[mesh.faces].reshape(-1, 9), mesh.normals()]))
            counts[shape + 1], groups = len(own), groups + own
        corners = [one[:, :9].reshape(-1, 3) for one in groups]
        middles = [(one.min(axis=0) + one.max(axis=0)) / 2 for one in corners]
        spheres = [[*x, np.linalg.norm(one - x, axis=1).max()] for x, one in zip(middles, corners, strict=True)]
        return cls(
            counts.cumsum(),
            np.array(spheres, np.float32).reshape(-1, 4),
            np.cumsum([0, *map(len, groups)]),
            np.concatenate([np.zeros((0, 12)), *groups], dtype=np.float32),
        )


def _halved(triangles: Array) -> list[Array]:
    """Cut across their longest side, again and again."""
    if len(triangles) <= CLUSTER:
        return [triangles] * bool(len(triangles))
    middles = triangles[:, :3] + triangles[:, 3:6] + triangles[:, 6:9]
    order = middles[:, np.ptp(middles, axis=0).argmax()].argsort()
    return [one for half in np.array_split(order, 2) for one in _halved(triangles[half])]
