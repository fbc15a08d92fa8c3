"""tutee's tasks as Gymnasium environments, single and vector."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tutee import catalog
from tutee.contracts import Array
from tutee.errors import InputError
from tutee.sim.environment import Step, episode_seeds

WIDTH = 640


class _Exported:
    """What the single and the vector form share: the task, its spaces and its pictures."""

    def __init__(self, task: Any, size: int, render_mode: str | None, settings: Mapping[str, Any]):
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        self.task = (catalog.find("task", task)() if isinstance(task, str) else task).replace(settings)
        self.environment = self.task.environment(size)
        spaces = self.environment.spaces
        self.action_space = spaces.actions.space
        self.observation_space, self.raw = spaces.observations.space, spaces.observations.unflatten
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / (spaces.period or 0.04))}
        self._draw: Any = None

    def step(self, action: Any) -> Step:
        actions, size = self.environment.spaces.actions, self.environment.size
        action = np.asarray(action)
        if action.size != size * (1 if actions.choices else actions.size) or not np.isfinite(action).all():
            raise InputError(f"Each action must be finite and fit {self.action_space}; got {action}.")
        if not actions.choices:
            action = np.minimum(np.maximum(action.reshape(size, -1), actions.low), actions.high)
        step: Step = self.environment.step(action.reshape(size) if actions.choices else action)
        return step

    def picture(self, pose: Array) -> Array:
        self._draw = self._draw or self.task.painter(WIDTH)
        return np.array(self._draw(pose))


def _info(step: Step) -> dict[str, Array]:
    return {"is_success" if name == "success" else name: values for name, values in step.outcome.items()}


class SingleEnv(gymnasium.Env[Any, Any]):
    """One copy of a task, given by its built-in name or as an object. Keywords are the task's settings."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}

    def __init__(self, task: Any, render_mode: str | None = None, **settings: Any):
        self._shared = shared = _Exported(task, 1, render_mode, settings)
        self.observation_space, self.action_space = shared.observation_space, shared.action_space
        self.metadata, self.render_mode = shared.metadata, render_mode
        self.dt = shared.environment.spaces.period
        self.level = 1.0
        """The difficulty of the episodes to come."""
        if render_mode:
            shared.environment.watch = self._keep_pose

    def _keep_pose(self) -> None:
        self.pose = self._shared.environment.pose()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._shared.environment.levels = (self.level, self.level)
        observation = self._shared.environment.reset([int(self.np_random.integers(2**32))])
        if self.render_mode:
            self._keep_pose()
        return self._shared.raw(observation[0]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._shared.step(action)
        info = {name: values[0].tolist() for name, values in _info(step).items()}
        ending = bool(step.terminated[0]), bool(step.truncated[0])
        return self._shared.raw(step.final[0]), float(step.reward[0]), *ending, info

    def render(self) -> Any:
        return self._shared.picture(self.pose) if self.render_mode else None


class BatchEnv(VectorEnv[Any, Any, Any]):
    """Many copies on all cores. It autoresets on the next step, as Gymnasium's wrappers expect, or the same."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: Any,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ):
        self._shared = shared = _Exported(task, num_envs, render_mode, settings)
        self._mode = AutoresetMode(autoreset_mode)
        if self._mode is AutoresetMode.DISABLED:
            raise InputError("Autoreset cannot be disabled here. Use make_vec(..., vectorization_mode='sync').")
        if max_episode_steps is not None:
            shared.environment.horizon = max_episode_steps
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = shared.metadata | {"autoreset_mode": self._mode}
        self.single_observation_space, self.single_action_space = (
            shared.observation_space,
            shared.action_space,
        )
        self.observation_space = batch_space(shared.observation_space, num_envs)
        self.action_space = batch_space(shared.action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._ended = np.zeros(self.num_envs, bool)
        seeds = episode_seeds(np.random.SeedSequence(int(self.np_random.integers(2**63))), self.num_envs)
        return self._shared.raw(self._shared.environment.reset(seeds)), {}

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        shared, resetting = self._shared, self._ended
        step = shared.step(actions)
        terminated, truncated = step.terminated & ~resetting, step.truncated & ~resetting
        ended = terminated | truncated
        info: dict[str, Any] = {}
        for name, values in _info(step).items() if ended.any() else ():
            info |= {name: values, f"_{name}": ended.copy()}
        if self._mode is AutoresetMode.SAME_STEP:
            if ended.any():
                last = np.full(self.num_envs, None)
                for row in np.flatnonzero(ended):
                    last[row] = shared.raw(step.final[row])
                info = {
                    "final_obs": last,
                    "_final_obs": ended,
                    "final_info": info,
                    "_final_info": ended.copy(),
                }
            return shared.raw(step.observation), step.reward, terminated, truncated, info
        # Rows that ended last time ignore this action, and begin their episodes now.
        observation, self._ended = step.final, ended
        if resetting.any():
            observation[resetting] = shared.environment.restart(np.flatnonzero(resetting))[resetting]
        return shared.raw(observation), np.where(resetting, 0.0, step.reward), terminated, truncated, info

    def render(self) -> Any:
        if not self.render_mode:
            return None
        return tuple(self._shared.picture(self._shared.environment.pose(row)) for row in range(self.num_envs))
