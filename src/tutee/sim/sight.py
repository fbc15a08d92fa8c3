"""What a task's camera shows, for many poses at once, and how a camera policy is given it."""

import copy
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from tutee.contracts import Array
from tutee.errors import InputError, unknown
from tutee.sim import scenery as scenes
from tutee.sim.camera import plain_colours
from tutee.sim.environment import Environment, require_finite
from tutee.sim.eye import Eye, Scenery, directions, packets
from tutee.sim.mujoco_environment import MujocoEnvironment
from tutee.sim.raycast import FAR, PRIMITIVES, Frames, Hits, Shapes, Shots, draw
from tutee.spaces import Observations, Part, Spaces

CHUNK = 256
"""Frames that are prepared together."""
UNDRAWN = ("body_pos", "body_quat", "geom_pos", "geom_quat", "geom_size", "geom_rgba", "cam_pos", "cam_quat")
"""Frames are drawn from poses alone, so these fields must be the same in every episode."""
CONDITIONS = {
    "canonical": "Its camera shows canonical scenes.",
    "random": "Its camera shows random scenes, of the kinds used in training.",
    "unseen": "Its camera shows random scenes, with textures and layouts that no training uses.",
    "blank": "Its camera's image is blank.",
}


def require_sight(task: Any) -> int:
    """The index of the camera that a task's policies look through."""
    if not hasattr(task, "eye"):
        raise InputError("This task has no camera. Camera policies need a tutee.MujocoTask whose model has one.")
    if task.multitask:
        raise InputError("A camera policy learns one variant of a task. Leave out --multitask.")
    model, name = task.scene.model, task.eye.camera
    if not model.ncam:
        raise InputError(
            f"{type(task).__name__} has no camera. Add a <camera> to its model, or in dress(), as in "
            "spec.worldbody.add_camera(pos=[0, 0, 2], fovy=60), which looks straight down."
        )
    names = [model.camera(index).name for index in range(model.ncam)]
    if name is not None and name not in names:
        raise unknown("camera", name, names)
    index = 0 if name is None else names.index(name)
    if model.cam_projection[index] != mujoco.mjtProjection.mjPROJ_PERSPECTIVE:
        raise InputError(f"The camera {names[index]!r} is orthographic. Camera policies need a perspective one.")
    return index


class Sight:
    """Draws a task's camera images, ``resolution`` pixels a side, on ``threads`` cores (0 for all)."""

    def __init__(self, task: Any, resolution: int, threads: int = 0):
        self._camera, self.resolution = require_sight(task), resolution
        self._eye: Eye = task.eye
        model = copy.copy(task.scene.model)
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
            dice = scenes.Dice(np.asarray(numbers[rows]), scenery == "unseen")
            self._draw(poses[rows], dice, scenery != "canonical" and not canonical, Frames(*(one[rows] for one in out)))
        return Frames(*(one.reshape(count, side, side, *one.shape[2:]) for one in out))

    def _draw(self, poses: Array, dice: scenes.Dice, is_random: bool, out: Frames) -> None:
        batch, count, geoms = self._batch, len(poses), self._geoms
        model = batch.model
        batch.qpos[:count], positions, rotations = np.split(poses, [model.nq, model.nq + 3 * model.nmocap], axis=1)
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
            furniture = scenes.furniture(dice, self._eye.room, distractors=is_random)
            shapes = Shapes(*(np.concatenate(pair, axis=1) for pair in zip(shapes, furniture, strict=True)))
        if is_random:
            reserved = self._paint[self._landmark, :3]
            shapes = shapes._replace(paint=scenes.random_paint(shapes, dice, reserved))
            shots = scenes.random_shots(shots, dice, reserved)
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


class Senses:
    """An environment as a camera policy knows it: by the camera's image and the robot's own joints."""

    def __init__(self, environment: Environment, resolution: int):
        require_sight(getattr(environment, "task", None))
        assert isinstance(environment, MujocoEnvironment)
        self.environment, self.sight = environment, Sight(environment.task, resolution, environment.sim.nthread)
        parts = Part(("image",), (resolution, resolution, 3)), Part(("joints",), self.joints().shape[1:])
        self.spaces = Spaces(Observations(parts), environment.spaces.actions, environment.spaces.period)

    def poses(self) -> Array:
        for name in UNDRAWN:
            if self.environment.sim.expanded(name) is not None:
                raise InputError(
                    f"The task changes the model's {name} between episodes, which its camera would not show. "
                    "Move things as mocap bodies or by joints instead."
                )
        return np.array([self.environment.pose(row) for row in range(self.environment.size)])

    def joints(self) -> Array:
        size = self.environment.size
        joints = np.array(self.environment.task.joints(self.environment.sim), np.float32)
        if joints.ndim != 2 or len(joints) != size:
            raise InputError(f"joints() gave the shape {joints.shape}; it needs a row for each of {size} simulations.")
        return joints

    def wander(self, act: Callable[[Array], Array], steps: int, noise: float, seed: Any) -> tuple[Array, Array]:
        """The poses and joints, (steps × environments, ...), that a controller meets with noise on its actions."""
        environment, actions, rng = self.environment, self.spaces.actions, np.random.default_rng(seed)
        observation, met = environment.reset(rng.integers(2**32, size=environment.size).tolist()), []
        for count in range(steps):
            require_finite("observation", observation[None], count, environment.spaces)
            met.append((self.poses(), self.joints()))
            unit = actions.unit(act(observation)) + noise * rng.standard_normal((environment.size, actions.size))
            observation = environment.step(actions.physical(unit)).observation
        poses, joints = map(np.concatenate, zip(*met, strict=True))
        return poses, joints


class Sighted(Senses):
    """A camera policy as a controller. It never reads the observation, and each episode's seed numbers its scene."""

    def __init__(self, policy: Any, environment: Environment):
        super().__init__(environment, policy.resolution)
        self.spaces.require(policy.spaces, "The policy")
        self.policy = policy
        self.scenery: Scenery = self.environment.task.scenery or policy.scenery
        self.note = CONDITIONS[self.scenery]

    def __call__(self, observation: Array) -> Array:
        environment, actions = self.environment, self.spaces.actions
        seeds, rows = environment.scored or (np.arange(environment.size), np.ones(environment.size, bool))
        images = self.sight.frames(self.poses()[rows], seeds[rows], self.scenery).image
        action: Array = actions.physical(np.zeros((environment.size, actions.size), np.float32))
        action[rows] = self.policy.respond(images, self.joints()[rows])
        return action


def training_scenery(task: Any) -> Scenery:
    """The scenes that a task's camera shows while a policy learns."""
    require_sight(task)
    if task.scenery == "unseen":
        raise InputError("Unseen scenes are kept for evaluation. Train with --scenery random, then evaluate on them.")
    scenery: Scenery = task.scenery or "canonical"
    return scenery
