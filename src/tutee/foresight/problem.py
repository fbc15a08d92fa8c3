"""A model, a policy, a cost and constraints; and what they predict."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tutee.errors import InputError
from tutee.foresight import sigma
from tutee.foresight.barrier import Decision
from tutee.foresight.constraints import Expected, constraint
from tutee.foresight.parameters import unmarked
from tutee.foresight.prediction import Prediction, first_moments, unroll
from tutee.foresight.predictors import Noise, Predictor, as_key
from tutee.foresight.sigma import Belief, Moments

Dynamics = Callable[[Any, Any, Any], Sequence[Any]]
"""From a state, an action and the time to the next state's mean and covariance."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Plain functions that JAX can trace. States and actions are vectors, and ``t`` is in the period's unit.

    Attributes:
        model: ``model(x, u, t)`` gives the next state's mean and covariance. Its noise is drawn afresh each step.
        policy: ``policy(parameters, x, t)`` gives the action, or a :class:`Decision`, whose margin is then a
            constraint too.
        cost: ``cost(x, u, t)``, a number. The objective is its expectation, averaged over the horizon.
        constraints: each a :class:`Chance` or an :class:`Expected`.
        horizon: steps predicted.
        parameters: the policy's first ones, as any pytree; or a function that draws them from a key.
        period: the time that one step takes.
        final_cost: ``final_cost(x, t)`` at the horizon's end, added to the sum before it is averaged.
        covariance: of the state from which each prediction starts; by default it is known exactly.
        policy_at_mean: evaluate the policy once a step, at the mean. That is quicker, but ignores feedback.
        feasibility: the probability with which a :class:`Decision`'s margin is held; None for in expectation.
        noise: the shape of the model's noise, if it is not Gaussian; see :class:`MonteCarlo`.
    """

    model: Dynamics
    policy: Callable[[Any, Any, Any], Any]
    cost: Callable[[Any, Any, Any], Any]
    constraints: Sequence[Expected] = ()
    horizon: int = 30
    _: KW_ONLY
    parameters: Any = None
    period: float = 1.0
    final_cost: Callable[[Any, Any], Any] | None = None
    covariance: Any = None
    policy_at_mean: bool = False
    feasibility: float | None = 0.95
    noise: Noise | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.constraints, Sequence) or not all(isinstance(c, Expected) for c in self.constraints):
            raise InputError("constraints must be a list such as [Chance(h, p=0.95), Expected(g)].")
        if not (isinstance(self.horizon, int) and self.horizon >= 1 and self.period > 0):
            raise InputError(f"A horizon of {self.horizon} steps of {self.period} is empty. Both must be above 0.")

    @property
    def solvable(self) -> Expected:
        """The constraint on the margin of a policy that gives a :class:`Decision`."""
        return constraint(lambda margin, time: margin, self.feasibility, on="action", name="QP feasibility")

    @property
    def is_random(self) -> bool:
        """Whether the parameters are drawn by a function. A pytree that can be called, such as a network, is not."""
        return callable(self.parameters) and jax.tree_util.all_leaves([self.parameters])

    def first_parameters(self, key: Any = 0) -> Any:
        """The parameters to begin with, with their marks."""
        return self.parameters(as_key(key)) if self.is_random else self.parameters

    def decide(self, parameters: Any, state: jax.Array, time: Any) -> tuple[jax.Array, jax.Array | None]:
        """The policy's action as a vector, and its feasibility margin if it has one."""
        given = self.policy(parameters, state, time)
        action, margin = (given.action, given.margin) if isinstance(given, Decision) else (given, None)
        return _vector(action, "The policy"), margin

    def move(self, state: jax.Array, action: jax.Array, time: Any) -> Moments:
        """The model, checked."""
        return sigma.as_moments(self.model(state, action, time), state, "The model")


class Paths(NamedTuple):
    """Weighted points through time: T + 1 rows of times, states and weights, and T of actions and margins."""

    times: jax.Array
    states: jax.Array
    weights: jax.Array
    actions: jax.Array
    margins: jax.Array | None


class Forecast(NamedTuple):
    """What a policy is expected to do.

    Attributes:
        states: their distribution at each step.
        actions: their mean, (T, m).
        cost: the expected cost of a step.
        margins: of every constraint at every step, as one vector. Each must be at least 0.
    """

    states: Prediction
    actions: jax.Array
    cost: jax.Array
    margins: jax.Array

    @property
    def mean(self) -> jax.Array:
        return self.states.mean

    @property
    def covariance(self) -> jax.Array:
        return self.states.covariance


def predict(
    problem: Problem, state: Any, parameters: Any = None, time: Any = 0.0, method: Predictor | None = None
) -> Forecast:
    """Predict the closed loop over the horizon. Works under ``jit``, ``vmap`` and ``grad``.

    Args:
        parameters: the policy's; by default the problem's own.
        method: by default :class:`Unscented`.
    """
    prediction, paths = trace(problem, state, parameters, time, method, problem.policy_at_mean)
    margins = [one.margins(values, weights).ravel() for one, values, weights in constraint_values(problem, paths)]
    actions = (paths.weights[:-1, :, None] * paths.actions).sum(1)
    none = jnp.zeros(0, paths.states.dtype)
    return Forecast(prediction.check(), actions, expected_cost(problem, paths), jnp.concatenate([none, *margins]))


def trace(
    problem: Problem, state: Any, parameters: Any, time: Any, method: Predictor | None, at_mean: bool
) -> tuple[Prediction, Paths]:
    """The prediction, and the points behind it."""
    first = first_moments(state, problem.covariance)
    parameters = unmarked(problem.first_parameters() if parameters is None else parameters)
    times = (time + problem.period * jnp.arange(problem.horizon + 1)).astype(first.mean.dtype)

    def stage(belief: Belief, step: jax.Array) -> Any:
        now = times[step]
        shared = problem.decide(parameters, belief.mean, now) if at_mean else None

        def move(point: jax.Array) -> tuple[Moments, Any]:
            action, margin = shared or problem.decide(parameters, point, now)
            return problem.move(point, action, now), (action, margin)

        return move

    prediction, beliefs, (actions, margins) = unroll(stage, first, problem.horizon, method)
    return prediction, Paths(times, beliefs.points, beliefs.weights, actions, margins)


def expected_cost(problem: Problem, paths: Paths) -> jax.Array:
    """The weighted cost of the paths, for each step."""

    def stage_cost(state: jax.Array, action: jax.Array, time: jax.Array) -> jax.Array:
        return _number(problem.cost(state, action, time), "The cost")

    costs = jax.vmap(jax.vmap(stage_cost, (0, 0, None)))(paths.states[:-1], paths.actions, paths.times[:-1])
    total = (paths.weights[:-1] * costs).sum()
    if final := problem.final_cost:
        last = jax.vmap(lambda state: _number(final(state, paths.times[-1]), "The final cost"))(paths.states[-1])
        total += paths.weights[-1] @ last
    return total / len(costs)


def constraint_values(problem: Problem, paths: Paths) -> list[tuple[Expected, jax.Array, jax.Array]]:
    """Each constraint, with h at the points of the steps that it covers (T, N, rows) and their weights (T, N)."""
    covered = [(one, paths.actions if one.on == "action" else paths.states) for one in problem.constraints]
    if paths.margins is not None:
        covered.append((problem.solvable, paths.margins))
    found = []
    for one, points in covered:
        steps = {"state": slice(1, None), "action": slice(len(paths.actions)), "end": slice(-1, None)}[one.on]

        def rows(point: jax.Array, time: jax.Array, one: Expected = one) -> jax.Array:
            return _vector(one.function(point, time), f"The constraint {one.label!r}")

        values = jax.vmap(jax.vmap(rows, (0, None)))(points[steps], paths.times[steps])
        found.append((one, values, paths.weights[steps]))
    return found


def _vector(given: Any, source: str) -> jax.Array:
    values = jnp.atleast_1d(jnp.asarray(given))
    if values.ndim != 1 or values.dtype == bool:
        raise InputError(
            f"{source} must give a number or a vector of numbers, not {values.dtype} of shape {values.shape}."
        )
    return values


def _number(given: Any, source: str) -> jax.Array:
    if jnp.size(given) != 1:
        raise InputError(f"{source} must give one number, not an array of shape {jnp.shape(given)}. Sum it.")
    return jnp.reshape(given, ())
