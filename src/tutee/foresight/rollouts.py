"""A problem's policy on rows of its MuJoCo task, each with physics of its own."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from loky import cpu_count

from tutee.arrays import Array, Tree
from tutee.errors import InputError
from tutee.foresight.problem import Constraint, Problem
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.sim.mujoco.simulation import Simulation
from tutee.sim.mujoco.task import MujocoTask
from tutee.spaces import Observation
from tutee.spaces.observations import Selection

FIELDS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "eq_active")
"""With the task's memory, these are the state from which a prediction starts."""
OWN_START = np.zeros(0)
"""The state that stands for wherever the task's ``reset`` begins."""


class Runs(NamedTuple):
    """N simulations over T steps. Everything is NaN in a row from the step at which it diverged.

    Attributes:
        states: qpos and qvel, (T + 1, N, n).
        actions: as the motors were given them, (T, N, m).
        cost: the mean for a step, (N,).
        values: each constraint's h, (T, N, rows).
        poses: for pictures, if the environment is ``posed``.
    """

    states: Array
    actions: Array
    cost: Array
    values: list[Array]
    poses: list[Array]


def state_fields(sim: Simulation) -> dict[str, Array]:
    """Live views of the state's parts, by name."""
    return {name: getattr(sim, name) for name in FIELDS} | dict(sim.memory)


class _StartedAt:
    """The task, with its physics drawn, its episodes endless, and their start at ``state`` and ``time``."""

    horizon = math.inf

    def __init__(self, task: MujocoTask, period: float):
        self._task, self._period, self.randomize = task, period, bool(task.physics)
        self.state, self.time = OWN_START, 0.0

    def __getattr__(self, name: str) -> object:
        return getattr(self._task, name)

    def terminated(self, sim: Simulation) -> None:
        return None

    def reset(self, sim: Simulation, rows: Array) -> None:
        # It runs even when the state is given, since it may also change the model.
        self._task.reset(sim, rows)
        if self.time:
            sim.time[rows], sim.steps[rows] = self.time, round(self.time / self._period)
        end = 0
        for field in state_fields(sim).values() if self.state.size else ():
            field[rows] = self.state[end : (end := end + field[0].size)].reshape(field.shape[1:])


class Rollouts:
    """``size`` simulations, for one thread at a time. Unless they are ``varied``, they have the model's own physics."""

    def __init__(self, problem: Problem, size: int, varied: bool = True):
        assert isinstance(problem.model, MujocoTask)
        self.problem, self.size, self._task = problem, size, _StartedAt(problem.model, problem.period)
        self._task.randomize &= varied
        self.environment = MujocoEnvironment(cast(MujocoTask, self._task), size, cpu_count())
        self.sim, spaces = self.environment.sim, self.environment.spaces
        self._seen = spaces.observations.for_actor()
        self._select = Selection(spaces.observations, self._seen)
        self._low, self._high = np.array(spaces.actions.low), np.array(spaces.actions.high)

    def begin(
        self, seeds: Sequence[int], state: Array, time: float, physics: Mapping[str, Array] | None = None
    ) -> Observation:
        """Start every row. What ``physics`` does not give for each row is drawn from its seed."""
        self._task.state, self._task.time = state, time
        if self.environment.randomiser:
            self.environment.randomiser.pinned = physics or {}
        return self.environment.reset(seeds)

    def states(self) -> Array:
        """Each row's whole state now, as :meth:`begin` takes it."""
        return np.hstack([field.reshape(self.size, -1) for field in state_fields(self.sim).values()])

    def wanted(self, parameters: Tree, observation: Observation, time: float) -> Array:
        """The policy's actions, before their limits. It sees what a robot would."""
        seen = self._seen.raw(self._select(observation))
        action, width = np.asarray(self.problem.policy(parameters, seen, time), float), len(self._low)
        if action.shape == (width,):
            return np.tile(action, (self.size, 1))
        if action.shape != (self.size, width) and (width, action.shape) != (1, (self.size,)):
            raise InputError(
                f"The policy gives shape {action.shape}. It needs a row of {width} actions for each of the "
                f"{self.size} rows of its observation."
            )
        return action.reshape(self.size, width)

    def limited(self, action: Array) -> Array:
        return np.clip(action, self._low, self._high)

    def run(self, observation: Observation, time: float, steps: int, parameters: Callable[[int], Tree]) -> Runs:
        """Go on from :meth:`begin`, with the ``parameters`` for each step."""
        problem, sim = self.problem, self.sim
        states, actions, poses = [np.hstack([sim.qpos, sim.qvel])], [], [observation.pose]
        cost, lost = np.zeros(self.size), np.zeros((self.size, 1))
        values: list[list[Array]] = [[] for _ in problem.constraints]
        for tick in range(steps):
            before, after = time + tick * problem.period, time + (tick + 1) * problem.period
            wanted = self.wanted(parameters(tick), observation, before)
            action = self.limited(np.nan_to_num(wanted))
            step = self.environment.step(action)
            observation = step.observation
            lost[~step.valid | ~np.isfinite(wanted).all(1)] = np.nan
            states.append(np.hstack([sim.qpos, sim.qvel]) + lost)
            actions.append(action + lost)
            poses.append(observation.pose)
            cost += self._number(problem.cost(sim, action, after), "The cost") if problem.cost else -step.reward
            for constraint, found in zip(problem.constraints, values, strict=True):
                if constraint.on == "action":
                    found.append(self._rows(constraint, wanted, before) + lost)
                elif constraint.on == "state" or tick == steps - 1:
                    found.append(self._rows(constraint, sim, after) + lost)
        if problem.final_cost:
            cost += self._number(problem.final_cost(sim, after), "The final cost")
        return Runs(np.stack(states), np.stack(actions), cost / steps + lost[:, 0], list(map(np.stack, values)), poses)

    def _number(self, given: Any, source: str) -> Array:
        if np.shape(given) != (self.size,):
            raise InputError(f"{source} has shape {np.shape(given)}. It needs one value a simulation, ({self.size},).")
        return np.asarray(given, float)

    def _rows(self, constraint: Constraint, subject: Simulation | Array, time: float) -> Array:
        values = np.asarray(constraint.function(subject, time))
        if values.shape[:1] != (self.size,) or values.dtype == bool:
            raise InputError(
                f"The constraint {constraint.label!r} gives {values.dtype} of shape {values.shape}. It needs a number, "
                f"or a row of numbers, for each of the {self.size} simulations."
            )
        return values.reshape(self.size, -1)
