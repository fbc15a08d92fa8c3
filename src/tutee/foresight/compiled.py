"""One problem's compiled functions, which controllers, audits and plans share. Use them in float64."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.parameters import Layout
from tutee.foresight.predictors import MonteCarlo, Predictor
from tutee.foresight.problem import Forecast, Problem, constraint_values, predict, trace
from tutee.foresight.tuning import Iterate, Tuning, tune
from tutee.policy import xla

BATCH = 500
"""Particles in one call, so that every count of them uses the same compiled code."""
MOST_NUMBERS = 200_000_000
"""In all particles' paths together."""


class Situation(NamedTuple):
    """What a prediction starts from. A learned model is an argument, so that refitting it compiles nothing."""

    model: GaussianProcess | None
    vector: Any
    state: Array
    time: float


class Particles(NamedTuple):
    """Their states (T + 1, N, n), and each constraint's h, (T, N, rows)."""

    states: Array
    values: list[Array]


class Compiled:
    def __init__(self, problem: Problem, predictor: Predictor | None):
        self.problem, self.predictor = problem, predictor
        self.layout = layout = Layout(problem.first_parameters())
        self.decide = xla.jit(lambda vector, state, time: problem.decide(layout.values(vector), state, time))
        self.tune = xla.jit(self._tune, static_argnums=0)
        self.slopes = xla.jit(self._slopes)
        self._draw = xla.jit(lambda seed: layout.vector(problem.first_parameters(seed)))
        self._predicting, self._sampling = xla.jit(self._predict), xla.jit(self._sample)

    def first_vector(self, seed: int) -> Array:
        """The problem's own parameters, drawn from the seed if they are random."""
        return np.asarray(self._draw(seed))

    def predict(self, at: Situation) -> Forecast:
        """The forecast, in NumPy and not yet checked."""
        return jax.tree.map(np.asarray, self._predicting(at))  # type: ignore[no-any-return]

    def sample(self, at: Situation, count: int, random: np.random.Generator) -> Particles:
        """Particles that each follow the policy under the model."""
        if not 2 <= count <= MOST_NUMBERS / (self.problem.horizon * at.state.size):
            raise InputError(f"{count:,} particles over {self.problem.horizon} steps are too few, or too many to hold.")
        batches = [self._sampling(at, seed) for seed in draw_seeds(random, -(-count // BATCH))]
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1)[:, :count], *batches)  # type: ignore[no-any-return]

    def _using(self, model: GaussianProcess | None) -> Problem:
        return self.problem if model is None else dataclasses.replace(self.problem, model=model, noise=None)

    def _predict(self, at: Situation) -> Forecast:
        return predict(self._using(at.model), at.state, self.layout.values(at.vector), at.time, self.predictor)

    def _sample(self, at: Situation, seed: Any) -> Any:
        problem = self._using(at.model)
        sampler = MonteCarlo(BATCH, seed, problem.noise)
        paths = trace(problem, at.state, self.layout.values(at.vector), at.time, sampler)[1]
        return Particles(paths.states, constraint_values(problem, paths))  # type: ignore[arg-type]

    def _slopes(self, at: Situation) -> jax.Array:
        """The gradient of the cost, and under it those of the margins."""

        @jax.jit
        def outputs(vector: jax.Array) -> jax.Array:
            forecast = self._predict(at._replace(vector=vector))
            return jnp.append(forecast.cost, flat(forecast.margins, jnp))

        is_narrow = at.vector.size <= 2 * jax.eval_shape(outputs, at.vector).size
        return (jax.jacfwd if is_narrow else jax.jacrev)(outputs)(at.vector)  # type: ignore[no-any-return]

    def _tune(self, settings: Tuning, iterate: Iterate, at: Situation, tightening: Any, *schedule: Any) -> Iterate:
        # Under jit the prediction is traced once, for both the gradient and the line search.
        @jax.jit
        def objective(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
            forecast = self._predict(at._replace(vector=vector))
            return forecast.cost, flat(forecast.margins, jnp) - tightening * flat(forecast.deviations, jnp)

        return tune(objective, iterate, settings, self.layout.low, self.layout.high, *schedule)


def flat(parts: Any, xp: Any = np) -> Any:
    """Every constraint's array in one vector."""
    return xp.concatenate([xp.zeros(0), *(part.ravel() for part in parts)])


def draw_seeds(random: np.random.Generator, shape: Any) -> Any:
    """Integers rather than JAX keys, each operation on which would be compiled."""
    return random.integers(2**63, size=shape).tolist()


def as_state(state: Any, size: int | None = None) -> Array:
    """A measured state, checked."""
    values: Array = np.asarray(state, float)
    if values.ndim != 1 or len(values) != (size or len(values)):
        raise InputError(f"The state must have shape ({size or 'n'},), not {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"Component {np.isfinite(values).argmin()} of the state is not finite.")
    return values
