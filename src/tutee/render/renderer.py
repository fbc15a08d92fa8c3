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
from tutee.render.camera import plain_colours
from tutee.render.eye import Eye, Scenery
from tutee.render.lens import directions, packets
from tutee.render.raycast import FAR, PRIMITIVES, Frames, Hits, Shapes, Shots, draw

CHUNK = 256
"""Frames that are prepared together."""


def camera_index(model: mujoco.MjModel, eye: Eye) -> int:
    """The camera that an eye names, once it is known that a policy can look through it."""
    names = [model.camera(index).name for index in range(model.ncam)]
    if eye.camera is not None and eye.camera not in names:
        raise unknown("camera", eye.camera, names)
    index = 0 if eye.camera is None else names.index(eye.camera)
    if model.cam_projection[index] != mujoco.mjtProjection.mjPROJ_PERSPECTIVE:
        raise InputError(f"The camera {names[index]!r} is orthographic. Camera policies need a perspective one.")
    return index


class Renderer:
    """Draws one camera's images, ``resolution`` pixels a side, on ``threads`` cores (0 for all)."""

    def __init__(self, model: mujoco.MjModel, eye: Eye, resolution: int, threads: int = 0):
        self._camera, self._eye, self.resolution = camera_index(model, eye), eye, resolution
        model = copy.copy(model)
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT | mujoco.mjtDisableBit.mjDSBL_SENSOR
        model.opt.enableflags = 0
        colours = plain_colours(model)
        shown = (model.geom_group <= 2) & (colours[:, 3] > 0)
        self._geoms = np.flatnonzero(shown)
        # MuJoCo's own rays find the meshes and height fields, which are put in group 0.
        self._meshes = np.flatnonzero(shown & ~np.isin(model.geom_type, PRIMITIVES))
        model.geom_group[:] = 1
        model.geom_group[self._meshes] = 0
        self._batch = Batch(model, CHUNK, threads)
        self._pool = ThreadPoolExecutor(self._batch.nthread)
        self._lens = resolution, float(model.cam_fovy[self._camera]), self._eye.fisheye
        self._paint = np.pad(colours[shown, :3], [(0, 0), (0, 5)])
        self._landmark = np.isin(model.geom_bodyid[shown], _landmarks(model, self._eye))
        for name in ("geom_xpos", "geom_xmat", "cam_xpos", "cam_xmat"):
            self._batch.bind(name)

    def frames(self, poses: Array, numbers: Array, scenery: Scenery, canonical: bool = False) -> Frames:
        """The view of each pose in the scene of each number; with ``canonical``, in that scene's canonical form."""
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
        batch.qpos[:count], positions, rotations, _ = np.split(poses, ends, axis=1)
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
        scene = packets(*self._lens), Shapes(*map(_single, shapes)), Shots(*map(_single, shots)), self._hits(shots)
        cuts = np.linspace(0, count, min(batch.nthread, -(-count // 8)) + 1).astype(int)
        own, *others = itertools.starmap(range, itertools.pairwise(cuts))
        helping = [self._pool.submit(draw, *scene, scenes.textures(), out, rows) for rows in others]
        draw(*scene, scenes.textures(), out, own)
        for helper in helping:
            helper.result()

    def _hits(self, shots: Shots) -> Hits:
        """Where rays meet meshes. Only those that pass through a mesh's bounding sphere are cast."""
        batch, meshes = self._batch, self._meshes
        shape = len(shots.position), self.resolution**2 if len(meshes) else 0
        hits = Hits(np.full(shape, FAR), np.full(shape, -1, np.int32), np.zeros((*shape, 3), np.float32))
        if not len(meshes):
            return hits
        ahead, group = directions(*self._lens).reshape(-1, 3), np.array([1, 0, 0, 0, 0, 0], np.uint8)
        for row, (origin, turn) in enumerate(zip(shots.position, shots.rotation, strict=True)):
            rays, offsets = ahead @ turn.T, batch.geom_xpos[row, meshes] - origin
            beyond = np.square(offsets).sum(axis=1) - batch.model.geom_rbound[meshes] ** 2
            cast = np.flatnonzero((offsets @ rays.T >= np.where(beyond > 0, abs(beyond) ** 0.5, -FAR)[:, None]).any(0))
            if len(cast):
                distance, geom, normal = (
                    one[0] for one in batch.ray(origin, rays[cast], group, ids=[row], normal=True)
                )
                met = geom >= 0
                hits.distance[row, cast[met]], hits.normal[row, cast[met]] = distance[met], normal[met]
                hits.shape[row, cast[met]] = np.searchsorted(self._geoms, geom[met])
        return hits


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
