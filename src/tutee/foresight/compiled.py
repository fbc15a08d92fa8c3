"""The engine for a model that is JAX functions."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Raw, Tensor
from tutee.foresight.engine import Acted, Engine, Particles, Situation, as_state, draw_seeds, joined, tightened
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.predictors import MonteCarlo, Predictor
from tutee.foresight.problem import Forecast, Problem, constraint_values, predict, trace
from tutee.foresight.tuning import Iterate, Tuning, tune
from tutee.policy import xla

BATCH = 500
"""Particles in one call, so that every count of them uses the same compiled code."""


@functools.cache
def _jit_without_ynnpack() -> Callable[..., Any]:
    """Where JAX knows that option. Calls to that library for small sums double the time of a plan's Jacobian."""
    jit = functools.partial(
        jax.jit, compiler_options=xla.QUICK_TO_COMPILE | {"xla_cpu_experimental_ynn_fusion_type": ""}
    )
    try:
        jit(jnp.negative).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return xla.jit
    return jit


@dataclasses.dataclass(frozen=True)
class _Sampler(MonteCarlo):
    """Particles whose Gaussian draws, (T, N, n), may be given."""

    draws: jax.Array | None = None

    def _normal(self, step: jax.Array, like: jax.Array) -> jax.Array:
        return super()._normal(step, like) if self.draws is None else self.draws[step]


class Compiled(Engine):
    """Each function is compiled at its first use, from what the problem's functions read then."""

    particles = 20_000

    def __init__(self, problem: Problem, predictor: Predictor | None):
        super().__init__(problem, predictor)
        self._deciding = xla.jit(lambda vector, *now: self.problem.decide(self.layout.values(vector), *now))
        self._tuning = xla.jit(self._tune, static_argnums=0)
        self._predicting, self._sampling = xla.jit(self._predict), xla.jit(self._sample)
        self._scoring = xla.jit(self._objective)

    @functools.cached_property
    def _sloping(self) -> Callable[[Situation, Array], jax.Array]:
        return _jit_without_ynnpack()(self._slopes)  # type: ignore[no-any-return]

    def state(self, given: Raw, size: int | None = None, last: Acted | None = None, now: float = 0.0) -> Array:
        return as_state(given, size)

    def decide(self, vector: Tensor, state: Array, time: float) -> tuple[Tensor, Tensor | None]:
        return self._deciding(vector, state, time)  # type: ignore[no-any-return]

    def predict(self, at: Situation) -> Forecast:
        return jax.tree.map(np.asarray, self._predicting(at))  # type: ignore[no-any-return]

    def sample(self, at: Situation, count: int, random: np.random.Generator, numpy_noise: bool = False) -> Particles:
        self._require_room(count, at.state.size)
        shape = self.problem.horizon, BATCH, at.state.size * (1 if self.problem.covariance is None else 2)
        batches = [
            self._sampling(at, seed, random.standard_normal(shape, np.float32) if numpy_noise else None)
            for seed in draw_seeds(random, -(-count // BATCH))
        ]
        return joined(batches, count)

    def objective(self, at: Situation, tightening: Array) -> Array:
        return np.asarray(self._scoring(at, tightening))

    def slopes(self, at: Situation, tightening: Array) -> Array:
        """The objective's Jacobian in the parameters."""
        return np.asarray(self._sloping(at, tightening))

    def tune(self, settings: Tuning, iterate: Iterate, at: Situation, tightening: Array, *schedule: Any) -> Iterate:
        return self._tuning(settings, iterate, at._replace(vector=None), tightening, *schedule)  # type: ignore[no-any-return]

    def fingerprint(self, at: Situation) -> tuple[object, ...]:
        """Equal for two engines that would compile to the same code.

        It holds the program of one step, so it follows every value that the problem's functions read, wherever that
        is kept. Writing the program out takes a hundredth of the time that compiling the prediction does.
        """
        problem = self.problem

        def step(vector: jax.Array, state: jax.Array, time: jax.Array, seed: jax.Array) -> Any:
            action, margin = problem.decide(self.layout.values(vector), state, time)
            costs = problem.cost and problem.cost(state, action, time), (end := problem.final_cost) and end(state, time)
            values = [one.function(action if one.on == "action" else state, time) for one in problem.constraints]
            noise = problem.noise and problem.noise(jax.random.key(seed), (BATCH, len(state)))
            spreads = [jnp.asarray(x) for x in (problem.covariance, problem.start_covariance) if x is not None]
            return action, margin, problem.move(state, action, time), costs, values, noise, spreads

        program = jax.jit(step, keep_unused=True).lower(at.vector, at.state, np.float64(0), 0).as_text()
        promises = [(one.probability, one.on, one.over, one.cantelli) for one in problem.constraints]
        sizes = problem.horizon, problem.length, problem.period, problem.feasibility, problem.covariance is None
        # The program does not say which Python function a callback calls.
        owner = problem if "callback" in program else None
        return hashlib.sha256(program.encode()).digest(), promises, sizes, self.predictor, owner

    def _using(self, model: GaussianProcess | None) -> Problem:
        return self.problem if model is None else dataclasses.replace(self.problem, model=model, noise=None)

    def _predict(self, at: Situation) -> Forecast:
        return predict(self._using(at.model), at.state, self.layout.values(at.vector), at.time, self.predictor)

    def _sample(self, at: Situation, seed: jax.Array, draws: jax.Array | None) -> Any:
        problem = self._using(at.model)
        sampler = _Sampler(BATCH, seed, problem.noise, draws)
        paths = trace(problem, at.state, self.layout.values(at.vector), at.time, sampler)[1]
        return paths.states, constraint_values(problem, paths)

    def _objective(self, at: Situation, tightening: Tensor) -> jax.Array:
        forecast = self._predict(at)
        return jnp.append(forecast.cost, tightened(forecast, tightening, jnp))

    def _slopes(self, at: Situation, tightening: Tensor) -> jax.Array:
        jacobian = jax.jacfwd if at.vector.size <= 1 + tightening.size else jax.jacrev
        return jacobian(lambda vector: self._objective(at._replace(vector=vector), tightening))(at.vector)  # type: ignore[no-any-return]

    def _tune(self, settings: Tuning, iterate: Iterate, at: Situation, tightening: Any, *schedule: Any) -> Iterate:
        # Under jit the prediction is traced once, for both the gradient and the line search.
        @jax.jit
        def objective(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
            forecast = self._predict(at._replace(vector=vector))
            return forecast.cost, tightened(forecast, tightening, jnp)

        return tune(objective, iterate, settings, self.layout.low, self.layout.high, *schedule)
