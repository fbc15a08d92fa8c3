"""An environment as a camera policy knows it: by the camera's image and the robot's own joints."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tutee.contracts import Array, Task
from tutee.errors import InputError
from tutee.sim.environment import Environment, require_finite
from tutee.sim.eye import Scenery
from tutee.sim.mixture import Mixture
from tutee.sim.mujoco_environment import MujocoEnvironment
from tutee.spaces import Observations, Part, Spaces
from tutee.vision.raycast import Frames
from tutee.vision.sight import NO_CAMERA, Sight, require_sight

UNDRAWN = ("body_pos", "body_quat", "geom_pos", "geom_quat", "geom_size", "geom_rgba", "cam_pos", "cam_quat")
"""Frames are drawn from poses alone, so these fields must be the same in every episode."""


class Senses:
    """Each variant of a multitask has a model, and so a :class:`Sight`, of its own."""

    def __init__(self, environment: Environment, resolution: int):
        if not isinstance(environment, Mixture | MujocoEnvironment):
            raise InputError(NO_CAMERA)
        self.environment = environment
        self._parts = environment.parts if isinstance(environment, Mixture) else [environment]
        self._sights = [Sight(part.task, resolution, part.sim.nthread) for part in self._parts]
        self.scenery: Scenery | None = self._parts[0].task.scenery
        seen = Part(("image",), (resolution, resolution, 3)), Part(("joints",), self.joints().shape[1:])
        self.spaces = Spaces(Observations(seen), environment.spaces.actions, environment.spaces.period)

    def poses(self) -> Array:
        """For each row, all that draws it again: its variant's index, then its pose, padded to the longest."""
        poses = []
        for index, part in enumerate(self._parts):
            for name in UNDRAWN:
                if part.sim.expanded(name) is not None:
                    raise InputError(
                        f"The task changes the model's {name} between episodes, which its camera would not show. "
                        "Move things as mocap bodies or by joints instead."
                    )
            poses.append(np.column_stack([np.full(part.size, index), [part.pose(row) for row in range(part.size)]]))
        longest = max(one.shape[1] for one in poses)
        return np.vstack([np.pad(one, [(0, 0), (0, longest - one.shape[1])]) for one in poses])

    def frames(self, poses: Array, scenes: Array, scenery: Scenery, canonical: bool = False) -> Frames:
        """As :meth:`Sight.frames`, for what :meth:`poses` gave."""
        if len(self._sights) == 1:
            return self._sights[0].frames(poses[:, 1:], scenes, scenery, canonical)
        groups = [np.flatnonzero(poses[:, 0] == index) for index in range(len(self._sights))]
        drawn = [
            sight.frames(poses[rows, 1:], scenes[rows], scenery, canonical)
            for sight, rows in zip(self._sights, groups, strict=True)
        ]
        order = np.argsort(np.concatenate(groups))
        return Frames(*(np.concatenate(field)[order] for field in zip(*drawn, strict=True)))

    def joints(self) -> Array:
        """The task's ``joints``, to which a multitask adds its one-hot variant."""
        rows = []
        for part in self._parts:
            joints = np.asarray(part.task.joints(part.sim))
            if joints.ndim != 2 or len(joints) != part.size:
                raise InputError(
                    f"joints() gave the shape {joints.shape}; it needs a row for each of {part.size} simulations."
                )
            rows.append(np.hstack([joints, part.task.variant_flags(part.sim)], dtype=np.float32))
        if len({one.shape[1] for one in rows}) > 1:
            raise InputError("One camera policy cannot serve every variant: joints() gives them different sizes.")
        return np.vstack(rows)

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


def training_scenery(task: Task) -> Scenery:
    """The scenes that a task's camera shows while a policy learns."""
    scenery = require_sight(task).scenery
    if scenery == "unseen":
        raise InputError("Unseen scenes are kept for evaluation. Train with --scenery random, then evaluate on them.")
    return scenery or "canonical"
