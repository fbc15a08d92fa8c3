"""Actions that reach the motors late, while the task and its policy see only what was commanded."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from tutee.arrays import Array
from tutee.sim.mujoco.simulation import Simulation
from tutee.spaces import Spaces

Advance = Callable[[Simulation, Array], None]


def _written(sim: Simulation) -> dict[str, Array]:
    """The arrays in which a task may keep its action."""
    return {"ctrl": sim.ctrl} | {f"memory.{name}": values for name, values in sim.memory.items()}


def _rehearsed(advance: Advance, sim: Simulation, action: Array, moves: bool = False) -> dict[str, Array]:
    """What those arrays would hold after a step, which is then undone. Unless it ``moves``, physics is skipped."""
    with sim.rehearsal(moves):
        advance(sim, action)
        return {name: values.copy() for name, values in _written(sim).items()}


def commanded_arrays(advance: Advance, sim: Simulation, actions: Array) -> list[str]:
    """Those that follow the action and not its effects, found by trying two actions."""
    first, second = (_rehearsed(advance, sim, action) for action in actions)
    moved, same = _rehearsed(advance, sim, actions[0], moves=True), functools.partial(np.array_equal, equal_nan=True)
    return [name for name, values in first.items() if same(values, moved[name]) and not same(values, second[name])]


class Latency:
    """The task's ``advance`` runs on the delayed action. It is also rehearsed on the command, for the ``commanded``
    arrays, so that a last action which the task observes does not give the delay away.
    """

    def __init__(self, sim: Simulation, spaces: Spaces, longest: float, commanded: list[str]):
        self._sim, self._period = sim, spaces.period or 1.0
        self._past = np.zeros((sim.nsim, math.floor(longest / self._period) + 2, spaces.actions.width))
        self._idle = np.clip(0.0, spaces.actions.low, spaces.actions.high)
        self._shown = {name: _written(sim)[name] for name in commanded}
        self._lags = {name: np.zeros_like(values) for name, values in self._shown.items()}
        """What to add to each commanded array for the motors' version of it."""

    def begin(self, rows: Array) -> None:
        # Until the first action arrives, servos hold the pose that they start in.
        ctrl = self._sim.ctrl
        self._past[rows] = ctrl[rows, None] if ctrl.shape[1] == len(self._idle) else self._idle
        for lag in self._lags.values():
            lag[rows] = 0

    def advance(self, advance: Advance, action: Array, seconds: Array) -> None:
        """One control step, with each row's action so many seconds late."""
        self._past[:, 1:], self._past[:, 0] = self._past[:, :-1], action
        weights = np.maximum(1 - np.abs(seconds[:, None] / self._period - np.arange(self._past.shape[1])), 0)
        commanded = _rehearsed(advance, self._sim, action) if self._shown else {}
        for name, values in self._shown.items():
            values += self._lags[name]
        advance(self._sim, np.einsum("rt,rta->ra", weights, self._past))
        for name, values in self._shown.items():
            self._lags[name], values[:] = values - commanded[name], commanded[name]

    def snapshot(self) -> dict[str, Array]:
        return {"past": self._past.copy()} | {f"lag.{name}": lag.copy() for name, lag in self._lags.items()}

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        self._past[:] = snapshot["past"]
        self._lags = {name: snapshot[f"lag.{name}"].copy() for name in self._lags}
