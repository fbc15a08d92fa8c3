"""The engine for a model that is a MuJoCo task.

Its errors persist, so sigma points are placed once, among the task's physics, and each is a whole simulation of the
closed loop. No Gaussian is ever fitted to the state, so contacts, quaternions and delays need no special care.
"""

import functools
import threading
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import hadamard

from tutee.arrays import Array, Raw, Tensor
from tutee.errors import InputError, unknown
from tutee.foresight.engine import Acted, Engine, Particles, Situation, as_state, draw_seeds, joined, tightened
from tutee.foresight.prediction import Prediction
from tutee.foresight.predictors import MonteCarlo, Predictor, Unscented
from tutee.foresight.problem import Forecast, Problem
from tutee.foresight.rollouts import OWN_START, Rollouts, Runs, state_fields
from tutee.foresight.tuning import Iterate, Tuning, tune
from tutee.sim.mujoco.physics import Variation
from tutee.sim.mujoco.task import MujocoTask

BATCH = 250
"""Particles that are simulated at once."""
NUDGE = 0.3
"""The step of finite differences, in learning rates. A much shorter one would measure the simulation's roughness."""


def sigma_physics(physics: Mapping[str, Variation]) -> tuple[int, dict[str, Array]]:
    """How many points there are, and each range's value at them.

    Every value is the range's mean ± its standard deviation, with signs from a Hadamard matrix and its negative. So
    equal weights give every moment up to the third exactly, and no point leaves its range, as the unscented
    transform's would. The 16 points, or more for over eight ranges, also share out the noise and the random starts.
    """
    order = max(8, 1 << (len(physics) - 1).bit_length())
    # In this order, the first four ranges meet in every combination.
    signs = hadamard(order)[:, sorted(range(order), key=int.bit_count)]
    columns = np.vstack([signs, -signs]).T
    return 2 * order, {
        name: (one.low + one.high) / 2 + column * (one.high - one.low) / 12**0.5
        for (name, one), column in zip(physics.items(), columns, strict=False)
    }


class Simulated(Engine):
    """Every prediction has the same seeds, so its differences in the parameters hold no fresh noise."""

    particles = 2000

    def __init__(self, problem: Problem, predictor: Predictor | None):
        super().__init__(problem, predictor)
        assert isinstance(problem.model, MujocoTask)
        if isinstance(predictor, MonteCarlo):
            count, seed, self._physics = predictor.particles, predictor.seed, dict[str, Array]()
        elif predictor is None or predictor == Unscented():
            seed, (count, self._physics) = 0, sigma_physics(problem.model.physics)
        else:
            raise InputError(f"A MujocoTask is predicted by its sigma points or by MonteCarlo(n), not {predictor!r}.")
        self._seeds, self._own = draw_seeds(np.random.default_rng(seed), count), threading.local()

    def rollouts(self, size: int, varied: bool = True) -> Rollouts:
        """New simulations, which have taken one step so that mistakes in the problem are named now.

        That also binds every derived field that the functions read, so the first run is like any later one.
        """
        made, parameters = Rollouts(self.problem, size, varied), self.layout.numpy_values(self.first_vector(0))
        made.run(made.begin(range(size), OWN_START, 0.0), 0.0, 1, lambda _: parameters)
        return made

    def _kept(self, size: int, varied: bool = True) -> Rollouts:
        """This thread's own."""
        kept: dict[tuple[int, bool], Rollouts] = vars(self._own).setdefault("kept", {})
        if (size, varied) not in kept:
            kept[size, varied] = self.rollouts(size, varied)
        return kept[size, varied]

    def state(self, given: Raw, size: int | None = None, last: Acted | None = None, now: float = 0.0) -> Array:
        """From qpos and qvel in one vector, or from named parts. None stands for the task's own starts.

        What is not given is carried on by simulating from the last call until ``now``; or at first
        is as ``reset`` sets it.
        """
        if given is None:
            return OWN_START
        one = self._kept(1, varied=False)
        fields, model = state_fields(one.sim), one.sim.model
        if not isinstance(given, Mapping):
            if np.shape(given) != (model.nq + model.nv,):
                raise InputError(
                    f"The state must be qpos and then qvel, ({model.nq + model.nv},), not {np.shape(given)}; "
                    f"or a dictionary with some of: {', '.join(name for name, x in fields.items() if x.size)}."
                )
            given = dict(zip(("qpos", "qvel"), np.split(as_state(given), [model.nq]), strict=True))
        for name, values in given.items():
            if name not in fields:
                raise unknown("part of the state", name, fields)
            if np.size(values) != fields[name].size:
                raise InputError(f"The state's {name} needs {fields[name].size} numbers, not {np.size(values)}.")
        if last:
            one.begin([0], last.state, last.time)
            before, after = (int(time / self.problem.period + 1e-3) for time in (last.time, now))
            for _ in range(min(after - before, self.problem.horizon)):
                one.environment.step(one.limited(last.action[None]))
        elif drawn := [name for name in self._drawn if name not in given]:
            raise InputError(
                f"The task's reset draws {' and '.join(drawn)}, so an episode's first state must say what was drawn: "
                f"give a dictionary of {', '.join(dict.fromkeys(['qpos', 'qvel', *drawn]))}."
            )
        else:
            one.begin([0], OWN_START, 0.0)
        return as_state(np.concatenate([np.ravel(given.get(name, x)) for name, x in fields.items()]))

    @functools.cached_property
    def _drawn(self) -> list[str]:
        """The parts of the state that the task draws at random, such as a goal. They must never be guessed."""
        one, starts = self._kept(1, varied=False), []
        for seed in range(8):
            one.begin([seed], OWN_START, 0.0)
            starts.append({name: x.copy() for name, x in state_fields(one.sim).items()})
        state = one.states()[0]
        seen, models = zip(
            *((one.begin([seed], state, 0.0).vectors, one.sim.changed_fields()) for seed in range(8)), strict=True
        )
        varied = [name for name, first in models[0].items() if any((x[name] != first).any() for x in models)]
        if varied and np.ptp(seen, axis=0).any():
            raise InputError(
                f"The task's reset draws the model's {varied[0]}, which the policy sees and no state can give. "
                "Keep such a goal in the task's memory, or in a mocap body."
            )
        return [name for name, first in starts[0].items() if any((x[name] != first).any() for x in starts)]

    def decide(self, vector: Tensor, state: Array, time: float) -> tuple[Tensor, None]:
        if not state.size:
            raise InputError("An action needs the robot's state, not None. Give qpos and qvel in one vector.")
        one = self._kept(1, varied=False)
        wanted = one.wanted(self.layout.numpy_values(vector), one.begin([0], state, time), time)
        return one.limited(wanted)[0], None

    def _run(self, at: Situation, seeds: list[int], physics: Mapping[str, Array] | None = None) -> Runs:
        rollouts, parameters = self._kept(len(seeds)), self.layout.numpy_values(at.vector)
        first = rollouts.begin(seeds, at.state, at.time, physics)
        return rollouts.run(first, at.time, self.problem.horizon, lambda _: parameters)

    def predict(self, at: Situation) -> Forecast:
        runs = self._run(at, self._seeds, self._physics)
        mean, weight = runs.states.mean(1), 1 / len(self._seeds)
        offsets = runs.states - mean[:, None]
        finite = np.isfinite(mean).all(1)
        covariance, shape = weight * offsets.transpose(0, 2, 1) @ offsets, (np.zeros_like(mean), np.full_like(mean, 3))
        faults = np.array(False), np.array(-1), np.array(-1 if finite.all() else finite.argmin())
        states = Prediction._make((mean, covariance, *shape, *faults))
        found = [constraint.margins(values, weight, np) for constraint, values in self.problem.paired(runs.values)]
        margins, deviations = [one[0] for one in found], [one[1] for one in found]
        return Forecast(states, runs.actions.mean(1), runs.cost.mean(), margins, deviations)

    def sample(self, at: Situation, count: int, random: np.random.Generator, numpy_noise: bool = False) -> Particles:
        model = self._kept(1, varied=False).sim.model
        self._require_room(count, model.nq + model.nv)
        size = min(count, BATCH)
        runs = [self._run(at, seeds) for seeds in draw_seeds(random, (-(-count // size), size))]
        return joined([(one.states, one.values) for one in runs], count)

    def objective(self, at: Situation, tightening: Array) -> Array:
        forecast = self.predict(at)
        return np.append(forecast.cost, tightened(forecast, tightening))

    def _linearised(self, at: Situation, tightening: Array, nudge: float) -> tuple[Array, Array]:
        """The objective, and its Jacobian by one-sided differences that stay within the bounds."""
        vector, found = np.asarray(at.vector), self.objective(at, tightening)
        nudges = np.minimum(nudge, self.layout.units)
        nudges = np.where(vector + nudges > self.layout.high, -nudges, nudges)
        nudged = [self.objective(at._replace(vector=vector + step), tightening) for step in np.diag(nudges)]
        return found, (np.array(nudged) - found).T / nudges

    def tune(self, settings: Tuning, iterate: Iterate, at: Situation, tightening: Array, *schedule: Any) -> Iterate:
        @jax.custom_jvp
        def outputs(vector: jax.Array) -> jax.Array:
            return jnp.asarray(self.objective(at._replace(vector=np.asarray(vector)), tightening))

        @outputs.defjvp
        def with_slopes(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
            where = at._replace(vector=np.asarray(primals[0]))
            found, slopes = self._linearised(where, tightening, NUDGE * settings.learning_rate)
            return jnp.asarray(found), jnp.asarray(slopes) @ tangents[0]

        def objective(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
            found = outputs(vector)
            return found[0], found[1:]

        # Without jit the update's loops are Python's, and so can call the simulator.
        with jax.disable_jit():
            return tune(objective, iterate, settings, self.layout.low, self.layout.high, *schedule)
