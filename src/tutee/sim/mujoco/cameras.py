"""A task's cameras, as a wrapper that adds their images to its observations."""

import itertools
from collections.abc import Sequence

import numpy as np

from tutee.arrays import Array, Tree
from tutee.contracts import Task
from tutee.errors import InputError
from tutee.render.eye import Eye, Lens, Scenery
from tutee.render.raycast import Frames
from tutee.render.renderer import Renderer, camera_index
from tutee.sim.agents import Agent
from tutee.sim.control import NO_CAMERA
from tutee.sim.environment import Environment, Step
from tutee.sim.mujoco.definition import Definition
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.sim.mujoco.mixture import Mixture
from tutee.sim.rollout import rollout
from tutee.spaces import Actions, Observation, Observations, Part

IMAGE = "image"
UNDRAWN = (
    "body_pos",
    "body_quat",
    "geom_pos",
    "geom_quat",
    "geom_size",
    "geom_rgba",
    "cam_pos",
    "cam_quat",
    "cam_intrinsic",
)
"""Frames are drawn from poses alone, so these fields must be the same in every episode."""
NOTES = {
    "canonical": "Its camera shows canonical scenes.",
    "random": "Its camera shows random scenes, of the kinds used in training.",
    "unseen": "Its camera shows random scenes, with textures and layouts that no training uses.",
    "blank": "Its camera's image is blank.",
}


def require_mujoco(task: Task) -> Definition:
    """The task, if it is of the one family that has cameras."""
    if not isinstance(task, Definition):
        raise InputError(NO_CAMERA)
    return task


def eyes(task: Definition) -> dict[tuple[str, ...], Eye]:
    """By the path of its part: ``image`` for a task's one eye, and ``image``, then its camera's name, for several."""
    model = task.scene.model
    if not model.ncam:
        raise InputError(
            f"{type(task).__name__} has no camera. Add a <camera> to its model, or in dress(), as in "
            "spec.worldbody.add_camera(pos=[0, 0, 2], fovy=60), which looks straight down."
        )
    listed = [task.eye] if isinstance(task.eye, Eye) else list(task.eye)
    if not listed or not all(isinstance(one, Eye) for one in listed):
        raise InputError('eye must be a tutee.Eye or a list of them, such as [Eye("front"), Eye("wrist")].')
    names = [model.camera(camera_index(model, one)).name for one in listed]
    if len(set(names)) < len(names):
        raise InputError(f"Each eye needs a camera of its own, but they name {names}.")
    return {(IMAGE, name)[: min(len(listed), 2)]: one for name, one in zip(names, listed, strict=True)}


class Cameras(Environment):
    """Adds an image for each of the task's eyes. An episode's seed numbers the scene that it is shown in.

    Each observation's pose ends with the index of its variant and the number of its scene, so it draws its images
    again.
    """

    def __init__(self, inner: MujocoEnvironment | Mixture, lens: Lens):
        self._inner, self.lens, self.note, inner.posed = inner, lens, NOTES[lens.scenery], True
        self._parts = inner.parts if isinstance(inner, Mixture) else [inner]
        self.size, self.graded, self.noisy = inner.size, inner.graded, inner.noisy
        # Each variant of a multitask has a model of its own.
        self._zooms = any(part.sim.expanded("cam_fovy") is not None for part in self._parts)
        self._renderers = [
            [
                Renderer(one.task.scene.model, eye, lens.resolution, one.sim.nthread, self._zooms)
                for eye in eyes(one.task).values()
            ]
            for one in self._parts
        ]
        self._variants = np.repeat(np.arange(len(self._parts)), [part.size for part in self._parts])
        *hidden, joints = inner.spaces.observations.parts
        images = [Part(path, (lens.resolution, lens.resolution, 3), image=True) for path in eyes(self._parts[0].task)]
        self.spaces = inner.spaces.seeing(Observations((*hidden, *images, joints)))
        self._scenes, self._is_read = np.zeros(self.size, np.uint32), np.ones(self.size, bool)

    @property
    def unwrapped(self) -> Environment:
        return self._inner

    def reset(self, seeds: Sequence[int]) -> Observation:
        self._inner.levels, self._scenes = self.levels, np.array(seeds, np.uint32)
        self._is_read[:] = True
        return self._shown(self._inner.reset(seeds), self._is_read)

    def step(self, action: Array) -> Step:
        self._inner.levels = self.levels
        step = self._inner.step(action)
        ended = step.terminated | step.truncated
        before, angles = self._scenes, self._angles
        # A linear congruential generator of full period gives each row its next scene.
        following = before * np.uint32(1664525) + np.uint32(1013904223)
        self._scenes = np.where(ended | self.lens.shuffled, following, before)
        observation = self._shown(step.observation, self._is_read)
        final = step.final._replace(images=observation.images, pose=self._numbered(step.final.pose, before, angles))
        # Nothing follows a termination, so only an episode that is cut short needs its last image.
        if (rows := step.truncated & self._is_read).any():
            final = final.with_rows(rows, final.at(rows)._replace(images=self.images(final.pose[rows])))
        return step._replace(observation=observation, final=final)

    def retire(self, rows: Array) -> None:
        self._is_read[rows] = False

    def _numbered(self, poses: Array, scenes: Array, angles: Array) -> Array:
        return np.column_stack([poses, angles, self._variants, scenes])

    def _fields_of_view(self) -> Array:
        """Each row's ``cam_fovy`` in the model that is drawn, if the task varies it; otherwise no columns."""
        if not self._zooms:
            return np.zeros((self.size, 0))
        each = []
        for part in self._parts:
            drawn = part.task.scene.model
            each.append(np.tile(drawn.cam_fovy, (part.size, 1)))
            for index, own in enumerate(part.sim.expand("cam_fovy").T):
                each[-1][:, drawn.camera(part.sim.model.camera(index).name or index).id] = own
        return np.concatenate(each)

    def _shown(self, observation: Observation, rows: Array) -> Observation:
        for name in UNDRAWN:
            if any(part.sim.expanded(name) is not None for part in self._parts):
                raise InputError(
                    f"The task changes the model's {name} between episodes, which its camera would not show. "
                    "Move things as mocap bodies or by joints instead."
                )
        self._angles = self._fields_of_view()
        pose = self._numbered(observation.pose, self._scenes, self._angles)
        images = self.images(pose[rows])
        if not rows.all():
            blanks = [np.zeros((self.size, *one.shape[1:]), np.uint8) for one in images]
            for blank, one in zip(blanks, images, strict=True):
                blank[rows] = one
            images = tuple(blanks)
        return observation._replace(images=images, pose=pose)

    def images(self, poses: Array) -> tuple[Array, ...]:
        """What each eye sees in the poses of some observations."""
        return tuple(self.frames(poses, self.lens.scenery, eye=eye).image for eye in range(len(self._renderers[0])))

    def frames(self, poses: Array, scenery: Scenery, canonical: bool = False, eye: int = 0) -> Frames:
        """One eye's frames of those poses; with ``canonical``, in the canonical form of each scene."""
        variants, scenes = poses[:, -2], poses[:, -1].astype(np.uint32)
        if len(self._renderers) == 1:
            return self._renderers[0][eye].frames(poses, scenes, scenery, canonical)
        groups = [np.flatnonzero(variants == index) for index in range(len(self._renderers))]
        drawn = [
            own[eye].frames(poses[rows], scenes[rows], scenery, canonical)
            for own, rows in zip(self._renderers, groups, strict=True)
        ]
        order = np.argsort(np.concatenate(groups))
        return Frames(*(np.concatenate(field)[order] for field in zip(*drawn, strict=True)))

    def snapshot(self) -> Tree:
        return {"inner": self._inner.snapshot(), "scenes": self._scenes.copy()}

    def restore(self, snapshot: Tree) -> None:
        self._inner.restore(snapshot["inner"])
        self._scenes, self._angles = snapshot["scenes"].copy(), self._fields_of_view()

    def close(self) -> None:
        self._inner.close()


def in_scenes(poses: Array, scenes: Array) -> Array:
    """The same poses, in the scenes of other numbers."""
    return np.column_stack([poses[:, :-1], scenes])


class _Shaken:
    """An agent, or none, with Gaussian noise on its unit actions."""

    def __init__(self, agent: Agent | None, actions: Actions, deviation: float, rng: np.random.Generator):
        self._agent, self._actions, self._deviation, self._rng = agent, actions, deviation, rng

    def initial(self, rows: int) -> Array:
        return self._agent.initial(rows) if self._agent else np.zeros((rows, 0))

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        unit = self._deviation * self._rng.standard_normal((len(state), self._actions.width))
        if self._agent:
            state, action = self._agent.act(state, observation)
            unit += self._actions.unit(action)
        return state, self._actions.physical(unit)


def wander(
    cameras: Cameras, agent: Agent | None, steps: int, noise: float, seed: np.random.SeedSequence
) -> Observation:
    """The observations, without their images, that an agent meets with noise on its actions."""
    rng = np.random.default_rng(seed)
    first = cameras.reset(rng.integers(2**32, size=cameras.size).tolist())
    moments = itertools.islice(rollout(cameras, _Shaken(agent, cameras.spaces.actions, noise, rng), first), steps)
    return Observation.combine(np.concatenate, [one.observation._replace(images=()) for one in moments])
