"""tutee's tasks as Gymnasium environments, single and vector."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tutee import catalog
from tutee.arrays import Array, Raw
from tutee.errors import InputError
from tutee.sim.environment import Step, episode_seeds
from tutee.spaces import Observation

WIDTH = 640


class _Exported:
    """What the single and the vector form share: the task, its spaces and its pictures."""

    def __init__(self, task: Any, size: int, render_mode: str | None, settings: Mapping[str, Any]):
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        self.task = (catalog.find("task", task)() if isinstance(task, str) else task).replace(settings)
        self.environment = self.task.environment(size)
        spaces, self.environment.posed = self.environment.spaces, bool(render_mode)
        self.action_space = spaces.actions.space
        self.observation_space, self.raw = spaces.observations.space, spaces.observations.raw
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / (spaces.period or 0.04))}
        self._draw: Any = None

    def step(self, action: Any) -> Step:
        step: Step = self.environment.step(self.environment.spaces.actions.read(action, self.environment.size))
        return step

    def picture(self, pose: Array) -> Array:
        self._draw = self._draw or self.task.painter(WIDTH)
        return np.array(self._draw(pose))


def _info(outcome: Mapping[str, Array]) -> dict[str, Array]:
    return {"is_success" if name == "success" else name: values for name, values in outcome.items()}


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

    def _seen(self, observation: Observation) -> Raw:
        row = observation.at(0)
        self.pose: Array = row.pose
        return self._shared.raw(row)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._shared.environment.levels = (self.level, self.level)
        observation = self._shared.environment.reset([int(self.np_random.integers(2**32))])
        return self._seen(observation), self._info({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._shared.step(action)
        ending = bool(step.terminated[0]), bool(step.truncated[0])
        return self._seen(step.final), float(step.reward[0]), *ending, self._info(step.outcome)

    def _info(self, outcome: Mapping[str, Array]) -> dict[str, Any]:
        """Minari needs the same keys after every reset and step."""
        named = _info(outcome or self._shared.environment.outcome())
        return {name: values[0].item() if values.ndim == 1 else values[0].copy() for name, values in named.items()}

    def render(self) -> Any:
        return self._shared.picture(self.pose) if self.render_mode else None


class BatchEnv(VectorEnv[Any, Any, Any]):
    """Many copies on all cores. By default it autoresets on the next step, as Gymnasium's wrappers expect."""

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
        self._latest: Observation | None = None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """``seed`` is one number, or one for each row. ``options["reset_mask"]`` chooses the rows to reset."""
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or (self._latest is None and not mask.all()):
            raise InputError(f"reset_mask must be {self.num_envs} Booleans, all true at the first reset.")
        is_each = isinstance(seed, list | tuple | np.ndarray)
        super().reset(seed=None if is_each else seed)
        seeds = episode_seeds(np.random.SeedSequence(int(self.np_random.integers(2**63))), self.num_envs)
        if is_each:
            seeds = [drawn if given is None else int(given) for given, drawn in zip(seed, seeds, strict=True)]
        if self._latest is None or mask.all():
            self._latest = self._shared.environment.reset(seeds)
        else:
            begun = self._shared.environment.restart(np.flatnonzero(mask), np.array(seeds))
            self._latest = self._latest.with_rows(mask, begun.at(mask))
        self._ended = self._ended & ~mask
        return self._shared.raw(self._latest), {}

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        shared, resetting = self._shared, self._ended
        if self._mode is AutoresetMode.DISABLED and resetting.any():
            raise InputError('An episode has ended. Call reset(options={"reset_mask": ended}) before the next step.')
        step = shared.step(actions)
        terminated, truncated = step.terminated & ~resetting, step.truncated & ~resetting
        ended = terminated | truncated
        info: dict[str, Any] = {}
        for name, values in _info(step.outcome).items() if ended.any() else ():
            info |= {name: values, f"_{name}": ended.copy()}
        if self._mode is AutoresetMode.SAME_STEP:
            if ended.any():
                last = np.full(self.num_envs, None)
                for row in np.flatnonzero(ended):
                    last[row] = shared.raw(step.final.at(row))
                info = {
                    "final_obs": last,
                    "_final_obs": ended,
                    "final_info": info,
                    "_final_info": ended.copy(),
                }
            self._latest = step.observation
            return shared.raw(step.observation), step.reward, terminated, truncated, info
        # Rows that ended last time ignore this action, and begin their episodes now.
        observation, self._ended = step.final, ended
        if resetting.any():
            begun = shared.environment.restart(np.flatnonzero(resetting))
            observation = observation.with_rows(resetting, begun.at(resetting))
        self._latest = observation
        return shared.raw(observation), np.where(resetting, 0.0, step.reward), terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self._shared.picture, self._latest.pose)) if self.render_mode and self._latest else None
