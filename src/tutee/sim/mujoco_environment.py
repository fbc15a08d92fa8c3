"""The batched contract on ``mujoco.batch``."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError, unknown
from tutee.sim.environment import Environment, Step, generator_state, restore_generator
from tutee.sim.physics import Randomiser
from tutee.sim.simulation import Simulation
from tutee.spaces import Observations, Part, Spaces

# MuJoCo answers these by quietly resetting the simulation, so they must be watched for.
_DIVERGENCE = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
]


class MujocoEnvironment(Environment):
    """Runs a :class:`MujocoTask`."""

    def __init__(self, task: Any, size: int, threads: int):
        model = task.compiled
        self.task, self.size, self.graded = task, size, task.graded or task.randomize
        self.horizon: int = task.horizon
        self.sim = Simulation(model, size, threads, dict(task.memory))
        keyframes = [model.key(index).name for index in range(model.nkey)]
        if task.keyframe is not None and task.keyframe not in keyframes:
            raise unknown("keyframe", task.keyframe, keyframes)
        self.sim.reset(None, -1 if task.keyframe is None else keyframes.index(task.keyframe))
        self._start = self.sim.state[0].copy()
        self.randomiser: Randomiser | None = None
        self._restart(np.arange(size))
        parts = [Part(path, values.shape[1:]) for path, values in self._observed().items()]
        self.spaces = Spaces(Observations(tuple(parts)), task.actions(model), model.opt.timestep * task.substeps)
        if task.randomize:
            self.randomiser = Randomiser(task.physics, self.sim, self.spaces)

    def reset(self, seeds: Sequence[int]) -> Array:
        for row, seed in enumerate(seeds):
            self.sim.rng = np.random.default_rng(seed)
            self._restart(np.array([row]))
        if self.randomiser:
            self.randomiser.rng = np.random.default_rng([0, *seeds])
        return self._sensed(self._observe())

    def restart(self, rows: Array) -> Array:
        self._restart(rows)
        return self._sensed(self._observe())

    def step(self, action: Array) -> Step:
        sim, task = self.sim, self.task
        sim.steps += 1
        task.advance(sim, self.randomiser.delayed(action) if self.randomiser else action)
        terms = self._terms(task.rewards(sim, action))
        terminated = self._flags("terminated", task.terminated(sim))
        truncated, valid = sim.steps >= self.horizon, np.ones(self.size, bool)
        if is_troubled := sim.warning.any():
            valid = ~sim.warning[:, _DIVERGENCE, 1].any(axis=1)
            sim.warning[:] = 0
            terms = {name: np.where(valid, term, 0.0) for name, term in terms.items()}
            terminated, truncated = terminated & valid, truncated | ~valid
        truncated &= ~terminated
        observation = final = self._observe()
        if self.watch:
            self.watch()
        outcome: dict[str, Array] = {}
        (rows,) = (terminated | truncated).nonzero()
        if len(rows):
            success = task.success(sim)
            if success is not None:
                outcome["success"] = valid & self._flags("success", success)
            outcome |= {name: np.array(values) for name, values in task.metrics(sim).items()}
            self._restart(rows)
            observation = self._observe()
            if is_troubled:
                final[~valid] = observation[~valid]
        reward = sum(terms.values(), np.zeros(self.size))
        return Step(self._sensed(observation, final), final, reward, terminated, truncated, valid, terms, outcome)

    def pose(self, row: int = 0) -> Array:
        sim = self.sim
        return np.concatenate([sim.qpos[row], sim.mocap_pos[row].ravel(), sim.mocap_quat[row].ravel()])

    def snapshot(self) -> dict[str, Any]:
        sim = self.sim
        return {
            "physics": sim.state.copy(),
            "level": sim.level.copy(),
            "steps": sim.steps.copy(),
            "memory": {name: values.copy() for name, values in sim.memory.items()},
            "rng": generator_state(sim.rng),
            "model": sim.changed_fields(),
            "randomiser": self.randomiser.snapshot() if self.randomiser else None,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        sim = self.sim
        sim.state[:], sim.level[:], sim.steps[:] = snapshot["physics"], snapshot["level"], snapshot["steps"]
        for name, values in snapshot["memory"].items():
            sim.memory[name][:] = values
        sim.restore_fields(snapshot["model"])
        sim.rng = restore_generator(snapshot["rng"])
        if self.randomiser:
            self.randomiser.restore(snapshot["randomiser"])
        sim.forward()

    def _restart(self, rows: Array) -> None:
        sim, (low, high) = self.sim, self.levels
        # Whole rows, so that controls and the solver's warm start clear too.
        sim.state[rows] = self._start
        sim.steps[rows] = 0
        sim.level[rows] = low if low == high else sim.rng.uniform(low, high, len(rows))
        for values in sim.memory.values():
            values[rows] = 0
        self.task.reset(sim, rows)
        if self.randomiser:
            self.randomiser.begin(rows)
        if sim.derived:
            sim.forward(rows)

    def _observed(self) -> dict[tuple[str, ...], Array]:
        seen = self.task.observe_with_variant(self.sim)
        named: dict[Any, Array] = (
            {(name,): values for name, values in seen.items()} if isinstance(seen, Mapping) else {(): seen}
        )
        for path, values in named.items():
            if np.shape(values)[:1] != (self.size,):
                raise InputError(
                    f"observe() gave {Part(path).name} the shape {np.shape(values)}, but it needs a row for "
                    f"each of the {self.size} simulations."
                )
        return named

    def _observe(self) -> Array:
        seen = self.task.observe_with_variant(self.sim)
        if not isinstance(seen, Mapping):
            return np.array(seen, np.float32).reshape(self.size, -1)
        return np.concatenate([values.reshape(self.size, -1) for values in seen.values()], axis=1, dtype=np.float32)

    def _sensed(self, observation: Array, *others: Array) -> Array:
        if self.randomiser:
            self.randomiser.corrupt(observation, *others)
        return observation

    def _terms(self, named: Mapping[str, Array]) -> dict[str, Array]:
        if not isinstance(named, Mapping):
            raise InputError('rewards() must give named arrays, such as {"distance": -distance}.')
        return {name: self._column(f"The reward {name!r}", np.array(values, float)) for name, values in named.items()}

    def _flags(self, function: str, values: Array | None) -> Array:
        return np.zeros(self.size, bool) if values is None else self._column(f"{function}()", np.array(values, bool))

    def _column(self, what: str, values: Array) -> Array:
        if values.shape != (self.size,):
            raise InputError(f"{what} has the shape {values.shape}; it needs one value a simulation, ({self.size},).")
        return values
