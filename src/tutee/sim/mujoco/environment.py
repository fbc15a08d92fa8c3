"""The batched contract on ``mujoco.batch``."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from tutee.arrays import Array, Tree
from tutee.errors import InputError, RunError, unknown
from tutee.sim.environment import Environment, Step, generator_state, restore_generator
from tutee.sim.mujoco import actuators
from tutee.sim.mujoco.definition import Definition
from tutee.sim.mujoco.latency import Latency, commanded_arrays
from tutee.sim.mujoco.physics import BEYOND, JOINTS, Delay, Noise, Randomiser
from tutee.sim.mujoco.sensing import Sensors, trace_readings
from tutee.sim.mujoco.simulation import MORE_MEMORY, Simulation
from tutee.spaces import Actions, Observation, Observations, Part, Spaces

# MuJoCo answers these by quietly resetting the simulation, so they must be watched for.
_DIVERGENCE = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
]


_FULL = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]
PROBED_ROWS = 8


class MujocoEnvironment(Environment):
    """Runs a MuJoCo task. With ``joints``, those are the one part that the robot has, and the task's are privileged."""

    def __init__(self, task: Definition, size: int, threads: int, joints: bool = False, is_scratch: bool = False):
        model, is_random = task.compiled, task.randomize and not is_scratch
        if is_random and (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_MUSCLE)).any():
            actuators.fix_muscle_forces(model := copy.copy(model))
        self.task, self.size, self.graded = task, size, task.graded or task.randomize
        self.horizon, self.noisy, self._has_joints = task.horizon, is_random, joints
        self.sim = Simulation(model, size, threads, dict(task.memory), task.specification)
        keyframes = [model.key(index).name for index in range(model.nkey)]
        if task.keyframe is not None and task.keyframe not in keyframes:
            raise unknown("keyframe", task.keyframe, keyframes)
        self._keyframe = -1 if task.keyframe is None else keyframes.index(task.keyframe)
        self.sim.reset(None, self._keyframe)
        self._start = self.sim.state[0].copy()
        self.randomiser: Randomiser | None = None
        self._restart(np.arange(size))
        self.own = Observations(tuple(Part(path, values.shape[1:]) for path, values in self._observed().items()))
        """The parts that the task's ``observe`` gives."""
        parts = (*self.own.hidden().parts, Part((JOINTS,), self._joints().shape[1:])) if joints else self.own.parts
        actions = task.actions(model)
        actions = actions if isinstance(actions, Actions) else Actions.of(actions)
        metadata = tuple(
            (name, json.dumps(value, default=np.ndarray.tolist)) for name, value in task.onnx_metadata.items()
        )
        self.spaces = Spaces(Observations(parts), actions, model.opt.timestep * task.substeps, metadata)
        if is_random:
            self._prepare_randomising()

    def _prepare_randomising(self) -> None:
        """Try the task on a few scratch rows, to learn which of its numbers are commands and which are readings."""
        task, spaces, variations = self.task, self.spaces, self.task.physics.values()
        scratch = MujocoEnvironment(task, PROBED_ROWS, 1, self._has_joints, is_scratch=True)
        tried = spaces.actions.sample(np.random.default_rng(0), 2 * PROBED_ROWS).reshape(2, PROBED_ROWS, -1)
        self._delays = np.array([isinstance(one, Delay) for one in variations], float)
        longest = (1 + BEYOND) * np.array([one.high for one in variations]) @ self._delays
        commanded = commanded_arrays(task.advance, scratch.sim, tried) if longest else []
        self._latency = Latency(self.sim, spaces, longest, commanded)

        def advance(action: Array) -> None:
            task.advance(scratch.sim, action)
            # A task may keep its last action or frame while it works out the rewards.
            task.rewards(scratch.sim, action)

        readings = trace_readings(scratch.sim, advance, scratch._observe, tried)
        self._sensors, self._noise = Sensors(self.size, readings), np.zeros((len(variations), len(readings.known)))
        for index, one in enumerate(variations):
            if isinstance(one, Noise):
                self._noise[index] = one.scales(self.own, readings.known)
        self.randomiser = Randomiser(task.physics, self.sim)

    def reset(self, seeds: Sequence[int]) -> Observation:
        if self.randomiser:
            self._sensors.rng = np.random.default_rng([0, *seeds])
        return self.restart(np.arange(self.size), np.array(seeds))

    def restart(self, rows: Array, seeds: Array | None = None) -> Observation:
        for row in () if seeds is None else rows:
            self.sim.rng = np.random.default_rng(np.asarray(seeds)[row])
            self._restart(np.array([row]))
        if seeds is None and len(rows):
            self._restart(rows)
        return self._sensed(self._sensors.draw() if self.randomiser else None, rows)

    def _sensed(self, draws: Array | None, begun: Array | None = None) -> Observation:
        """The observation after a step, or after episodes have ``begun`` in some rows. ``draws`` make its noise."""
        exact, pose = self._observe(), self._poses() if self.posed else None
        if draws is None:
            return Observation(exact, (), None, pose)
        errors = self._errors(draws)
        noisy = self._sensors.step(exact, errors) if begun is None else self._sensors.begin(exact, errors, begun)
        return Observation(noisy, (), exact, pose)

    def _errors(self, draws: Array) -> Array:
        assert self.randomiser
        return np.asarray(self.randomiser.values @ self._noise * draws)

    def step(self, action: Array) -> Step:
        sim, task = self.sim, self.task
        sim.steps += 1
        if self.randomiser:
            self._latency.advance(task.advance, action, self.randomiser.values @ self._delays)
        else:
            task.advance(sim, action)
        terms = self._terms(task.rewards(sim, action))
        terminated = self._flags("terminated", task.terminated(sim))
        truncated, valid = sim.steps >= self.horizon, np.ones(self.size, bool)
        if is_troubled := sim.warning.any():
            if sim.warning[:, _FULL, 1].any():
                raise RunError(f"MuJoCo ran out of memory for contacts or constraints, and dropped some. {MORE_MEMORY}")
            valid = ~sim.warning[:, _DIVERGENCE, 1].any(axis=1)
            sim.warning[:] = 0
            terms = {name: np.where(valid, term, 0.0) for name, term in terms.items()}
            terminated, truncated = terminated & valid, truncated | ~valid
        truncated &= ~terminated
        draws = self._sensors.draw() if self.randomiser else None
        observation = final = self._sensed(draws)
        outcome: dict[str, Array] = {}
        (rows,) = (terminated | truncated).nonzero()
        if len(rows):
            outcome = self.outcome()
            if "success" in outcome:
                outcome["success"] &= valid
            self._restart(rows)
            observation = self._sensed(draws, rows)
            if is_troubled:
                final = final.with_rows(~valid, observation.at(~valid))
        reward = sum(terms.values(), np.zeros(self.size))
        return Step(observation, final, reward, terminated, truncated, valid, terms, outcome)

    def outcome(self) -> dict[str, Array]:
        success = self.task.success(self.sim)
        found = {} if success is None else {"success": self._flags("success", success)}
        return found | {name: np.array(values) for name, values in self.task.metrics(self.sim).items()}

    def _poses(self) -> Array:
        sim = self.sim
        return np.hstack([sim.qpos, *(x.reshape(self.size, -1) for x in (sim.mocap_pos, sim.mocap_quat))])

    def snapshot(self) -> Tree:
        sim, drawn = self.sim, None
        if self.randomiser:
            drawn = self.randomiser.snapshot() | self._latency.snapshot() | self._sensors.snapshot()
        return {
            "physics": sim.state.copy(),
            "level": sim.level.copy(),
            "steps": sim.steps.copy(),
            "memory": {name: values.copy() for name, values in sim.memory.items()},
            "rng": generator_state(sim.rng),
            "model": sim.changed_fields(),
            "randomiser": drawn,
        }

    def restore(self, snapshot: Tree) -> None:
        sim = self.sim
        sim.state[:], sim.level[:], sim.steps[:] = snapshot["physics"], snapshot["level"], snapshot["steps"]
        for name, values in snapshot["memory"].items():
            sim.memory[name][:] = values
        sim.restore_fields(snapshot["model"])
        sim.rng = restore_generator(snapshot["rng"])
        if self.randomiser:
            for part in (self.randomiser, self._latency, self._sensors):
                part.restore(snapshot["randomiser"])
        sim.forward()

    def _restart(self, rows: Array) -> None:
        sim, (low, high) = self.sim, self.levels
        if sim.persistent:
            # Which bodies sleep is not in the state.
            sim.reset(rows, self._keyframe, mujoco.mjtStage.mjSTAGE_NONE.value)
        # Whole rows, so that controls and the solver's warm start clear too.
        sim.state[rows] = self._start
        sim.steps[rows] = 0
        sim.level[rows] = low if low == high else sim.rng.uniform(low, high, len(rows))
        for values in sim.memory.values():
            values[rows] = 0
        if self.randomiser:
            self.randomiser.undo(rows)
        self.task.reset(sim, rows)
        if self.randomiser:
            self.randomiser.begin(rows)
            self._latency.begin(rows)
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
        parts = [
            *(seen.values() if isinstance(seen, Mapping) else [seen]),
            *([self._joints()] if self._has_joints else ()),
        ]
        if len(parts) == 1:
            return np.array(parts[0], np.float32).reshape(self.size, -1)
        return np.concatenate([np.reshape(values, (self.size, -1)) for values in parts], axis=1, dtype=np.float32)

    def _joints(self) -> Array:
        """The task's ``joints``, to which a multitask adds its one-hot variant."""
        joints = np.asarray(self.task.joints(self.sim))
        if joints.ndim != 2 or len(joints) != self.size:
            raise InputError(
                f"joints() gave the shape {joints.shape}; it needs a row for each of {self.size} simulations."
            )
        return np.hstack([joints, self.task.variant_flags(self.sim)])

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
