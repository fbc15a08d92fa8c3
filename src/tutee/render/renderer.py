"""What a model's camera shows, for many poses at once."""

import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.render import scenery as scenes
from tutee.render.batch import Batch
from tutee.render.clusters import Clusters
from tutee.render.eye import Eye, Scenery
from tutee.render.lens import FINE, Optics, packets
from tutee.render.raycast import PRIMITIVES, Frames, Shapes, Shots, draw
from tutee.render.shapes import plain_colours, shown_geoms, shown_triangles

CHUNK = 256
"""Frames that are prepared together."""
DETAIL = 3.0
"""The side, in pixels, of the cells in which a mesh's vertices are merged, as seen from where it first lies. Edges and
flat sides stay much nearer than that to their places. A landmark keeps all that its finer rays can show."""
FINEST_ZOOM = 0.25
"""Degrees to which a field of view that varies is rounded, so that few sets of rays are needed."""


def camera_index(model: mujoco.MjModel, eye: Eye) -> int:
    """The camera that an eye names, once it is known that a policy can look through it."""
    names = [model.camera(index).name for index in range(model.ncam)]
    if eye.camera is not None and eye.camera not in names:
        raise unknown("camera", eye.camera, names)
    index = 0 if eye.camera is None else names.index(eye.camera)
    if model.cam_projection[index] == int(mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC):
        raise InputError(
            f"The camera {names[index]!r} is orthographic. Camera policies need a perspective or a fisheye one."
        )
    return index


class Renderer:
    """Draws one camera's images, ``resolution`` pixels a side, on ``threads`` cores (0 for all)."""

    def __init__(self, model: mujoco.MjModel, eye: Eye, resolution: int, threads: int = 0, zooms: bool = False):
        self._camera, self._eye, self.resolution = camera_index(model, eye), eye, resolution
        model = copy.copy(model)
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT | mujoco.mjtDisableBit.mjDSBL_SENSOR
        model.opt.enableflags = 0
        colours, shown = plain_colours(model), shown_geoms(model)
        self._geoms, self._zooms = shown, zooms
        self._batch = Batch(model, CHUNK, threads)
        self._pool = ThreadPoolExecutor(self._batch.nthread)
        self._optics = Optics.of(model, self._camera, equidistant=eye.fisheye)
        self._near = float(model.vis.map.znear * model.stat.extent)
        self._paint = np.pad(colours[shown, :3], [(0, 0), (0, 5)])
        self._landmark = np.isin(model.geom_bodyid[shown], _landmarks(model, self._eye))
        self._meshes = self._clusters(model)
        for name in ("geom_xpos", "geom_xmat", "cam_xpos", "cam_xmat"):
            self._batch.bind(name)

    def _clusters(self, model: mujoco.MjModel) -> Clusters:
        data, meshes = mujoco.MjData(model), {}
        mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_fwdPosition(model, data)
        pixel = 2 * min(self._optics.half) / self.resolution
        for shape in np.flatnonzero(~np.isin(model.geom_type[self._geoms], PRIMITIVES)):
            geom = self._geoms[shape : shape + 1]
            distance = max(
                np.linalg.norm(data.geom_xpos[geom] - data.cam_xpos[self._camera]), model.geom_rbound[geom[0]]
            )
            detail = 1 / FINE if self._landmark[shape] else DETAIL
            meshes[int(shape)] = shown_triangles(model, geom, detail * pixel * distance)[0]
        return Clusters.of(meshes, len(self._geoms))

    def frames(self, poses: Array, numbers: Array, scenery: Scenery, canonical: bool = False) -> Frames:
        """The view of each pose in the scene of each number; with ``canonical``, in that scene's canonical form.

        If ``zooms``, the columns that follow a pose hold each camera's ``fovy``.
        """
        count, side = len(poses), self.resolution
        out = Frames(np.zeros((count, side**2, 3), np.uint8), *np.zeros((2, count, side**2), np.float32))
        for start in range(0, 0 if scenery == "blank" else count, CHUNK):
            rows = slice(start, start + CHUNK)
            random = scenes.SceneRandom(np.asarray(numbers[rows]), scenery == "unseen")
            self._draw(
                poses[rows], random, scenery != "canonical" and not canonical, Frames(*(one[rows] for one in out))
            )
        return Frames(*(one.reshape(count, side, side, *one.shape[2:]) for one in out))

    def _draw(self, poses: Array, random: scenes.SceneRandom, is_random: bool, out: Frames) -> None:
        batch, count, geoms = self._batch, len(poses), self._geoms
        model = batch.model
        ends = model.nq + model.nmocap * np.array([0, 3, 7])
        batch.qpos[:count], positions, rotations, rest = np.split(poses, ends, axis=1)
        batch.mocap_pos[:count] = positions.reshape(count, model.nmocap, 3)
        batch.mocap_quat[:count] = rotations.reshape(count, model.nmocap, 4)
        batch.forward(np.arange(count), mujoco.mjtStage.mjSTAGE_POS)

        def each(values: Array) -> Array:
            return np.broadcast_to(values, (count, *values.shape))

        fixed = (each(field[geoms]) for field in (model.geom_type, model.geom_size, model.geom_rbound))
        placed = batch.geom_xpos[:count, geoms], batch.geom_xmat[:count, geoms].reshape(count, -1, 3, 3)
        shapes = Shapes._make([*fixed, *placed, each(self._paint), each(self._landmark)])
        shots = scenes.canonical_shots(
            batch.cam_xpos[:count, self._camera], batch.cam_xmat[:count, self._camera].reshape(-1, 3, 3)
        )
        if self._eye.room:
            furniture = scenes.furniture(random, self._eye.room, distractors=is_random)
            shapes = Shapes(*(np.concatenate(pair, axis=1) for pair in zip(shapes, furniture, strict=True)))
        if is_random:
            reserved = self._paint[self._landmark, :3]
            shapes = shapes._replace(paint=scenes.random_paint(shapes, random, reserved))
            shots = scenes.random_shots(shots, random, reserved)
        scene = Shapes(*map(_single, shapes)), Shots(*map(_single, shots)), self._meshes, self._near, scenes.textures()
        if self._zooms:
            angles = FINEST_ZOOM * np.rint(rest[:, self._camera] / FINEST_ZOOM)
            lenses = [Optics.of(model, self._camera, angle, self._eye.fisheye) for angle in angles]
            jobs = [(optics, range(row, row + 1)) for row, optics in enumerate(lenses)]
        else:
            cuts = np.linspace(0, count, min(batch.nthread, -(-count // 8)) + 1).astype(int)
            jobs = [(self._optics, range(*pair)) for pair in itertools.pairwise(cuts)]
        own, *others = [(packets(self.resolution, optics), *scene, out, rows) for optics, rows in jobs]
        helping = [self._pool.submit(draw, *job) for job in others]
        draw(*own)
        for helper in helping:
            helper.result()


def _single(values: Array) -> Array:
    """One layout and precision for every call, so that the kernels compile once."""
    return np.array(values, np.float32 if values.dtype.kind == "f" else values.dtype, order="C")


def _landmarks(model: mujoco.MjModel, eye: Eye) -> list[int]:
    names = [model.body(index).name for index in range(model.nbody)]
    if eye.landmarks is not None:
        for name in set(eye.landmarks) - set(names):
            raise unknown("landmark body", name, filter(None, names))
        return [names.index(name) for name in eye.landmarks]
    loose = np.setdiff1d(model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE], model.body_parentid)
    return [*loose, *np.flatnonzero(model.body_mocapid[model.body_rootid] >= 0)]
