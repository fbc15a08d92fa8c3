"""A model, a policy, a cost and constraints; and what they predict."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from tutee.arrays import Namespace, Tensor
from tutee.errors import InputError, unknown
from tutee.foresight import sensor, sigma
from tutee.foresight.barrier import Decision
from tutee.foresight.parameters import unmarked
from tutee.foresight.prediction import Prediction, first_distribution, unroll
from tutee.foresight.predictors import Noise, Predictor, displace
from tutee.foresight.sigma import Distribution
from tutee.sim.control import ControlTask

Dynamics = Callable[[Any, Any, Any], Sequence[Any]]
"""From a state, an action and the time to the next state's mean and covariance."""


@dataclass(frozen=True)
class Constraint:
    """P(h ≥ 0) ≥ p at each step or over a whole path, predicted as E[h] − z √Var h ≥ 0.

    Attributes:
        function: h(x, t), a number or a vector of them.
        probability: p. With None only E[h] ≥ 0 is held, so where that binds, h is negative about half the time.
        on: what x is: each predicted ``state``, each ``action``, or the state at the horizon's ``end``.
        over: ``step`` promises p for each entry at each step. ``path`` promises p for all entries at all of the
            problem's ``length`` steps together. It is predicted with an equal share of the risk for each of them.
        cantelli: take z = √(p/(1 − p)), which holds for any distribution with those moments, rather than Φ⁻¹(p).
        name: for reports; by default the function's.
    """

    function: Callable[[Any, Any], Any]
    probability: float | None = 0.95
    _: KW_ONLY
    on: Literal["state", "action", "end"] = "state"
    over: Literal["step", "path"] = "step"
    cantelli: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        if self.on not in ("state", "action", "end"):
            raise unknown("place for a constraint", self.on, ("state", "action", "end"))
        if self.probability is not None and not 0.5 <= self.probability < 1:
            raise InputError(f"A probability must be at least 0.5 and below 1, such as 0.95, not {self.probability}.")
        if self.over not in ("step", "path"):
            raise unknown("extent for a constraint", self.over, ("step", "path"))
        if self.over == "path" and (self.probability is None or self.on == "end"):
            raise InputError("A promise over the path needs a probability, and a constraint on states or actions.")

    def at_each(self, count: int) -> "Constraint":
        """The promise about each of so many values of h that implies this one, by Boole's inequality."""
        return self if self.over == "step" else replace(self, over="step", probability=1 - self.allowed / max(count, 1))

    def margins(self, values: Tensor, weights: Tensor, xp: Namespace = jnp) -> tuple[Tensor, Tensor]:
        """E[h] − zσ and σ, each (T, rows), from h at weighted points, (T, N, rows)."""
        mean = (weights * values).sum(1)
        variance = (weights * (values - mean[:, None]) ** 2).sum(1)
        deviation = xp.sqrt(xp.maximum(variance, 0) + 1e-12)
        return mean - self.at_each(mean.size).z * deviation, deviation

    @property
    def label(self) -> str:
        return self.name or getattr(self.function, "__name__", "constraint").strip("<>_").replace("_", " ")

    @property
    def allowed(self) -> float:
        """The risk 1 − p, or NaN for a constraint in expectation."""
        return math.nan if self.probability is None else 1 - self.probability

    @property
    def z(self) -> float:
        """How many standard deviations are kept clear."""
        p = self.probability
        if p is None:
            return 0.0
        return math.sqrt(p / (1 - p)) if self.cantelli else statistics.NormalDist().inv_cdf(p)


@dataclass(frozen=True, eq=False)
class Problem:
    """Plain functions that JAX can trace. States and actions are vectors, and ``t`` is in the period's unit.

    The model may instead be a ``MujocoTask``, whose ``physics`` ranges are then errors that persist. The functions
    are then NumPy ones over rows of simulations: ``policy(parameters, observation, t)``, and after each step
    ``cost(sim, action, t)`` and ``h(sim, t)``. With None for a cost it is minus the task's reward.

    Attributes:
        model: ``model(x, u, t)`` gives the next state's mean and covariance. Its noise is drawn afresh each step.
        policy: ``policy(parameters, x, t)`` gives the action. The margin of a :class:`BarrierQP` is a constraint too.
        cost: ``cost(x, u, t)``, a number. The objective is its expectation, averaged over the horizon.
        horizon: steps predicted.
        parameters: the policy's first ones, as any pytree; or a function that draws them from a key.
        period: the time that one step takes.
        final_cost: ``final_cost(x, t)`` at the horizon's end, added to the sum before it is averaged.
        covariance: of the sensor's Gaussian noise. The policy acts on a fresh measurement at every step, and a
            prediction starts from one. By default the state is measured exactly.
        start_covariance: further spread of the state from which each prediction starts, such as an unknown mass.
        feasibility: the probability with which a :class:`BarrierQP` is kept feasible; None for in expectation.
        noise: the shape of the model's noise, if it is not Gaussian; see :class:`MonteCarlo`.
        length: the steps that a promise over the path covers, if those are more than the horizon. A task gives its own.
    """

    model: Dynamics | ControlTask
    policy: Callable[[Any, Any, Any], Any]
    cost: Callable[[Any, Any, Any], Any] | None
    constraints: Sequence[Constraint] = ()
    horizon: int = 30
    _: KW_ONLY
    parameters: Any = None
    period: float = 1.0
    final_cost: Callable[[Any, Any], Any] | None = None
    covariance: Any = None
    start_covariance: Any = None
    feasibility: float | None = 0.95
    noise: Noise | None = None
    length: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.constraints, Sequence) or not all(isinstance(c, Constraint) for c in self.constraints):
            raise InputError("constraints must be a list such as [Constraint(h, probability=0.95)].")
        if not (isinstance(self.horizon, int) and self.horizon >= 1 and self.period > 0):
            raise InputError(f"A horizon of {self.horizon} steps of {self.period} is empty. Both must be above 0.")
        if self.length is not None and not (isinstance(self.length, int) and self.length >= 1):
            raise InputError(f"length must be a whole number of steps, at least 1, not {self.length!r}.")
        if isinstance(self.model, type) and issubclass(self.model, ControlTask):
            object.__setattr__(self, "model", self.model())
        if isinstance(self.model, ControlTask):
            self._take_from(self.model)
        elif self.cost is None:
            raise InputError("The problem needs a cost(x, u, t). Only a MujocoTask's rewards can stand in for it.")

    def _take_from(self, task: ControlTask) -> None:
        """A MuJoCo task states the period, and all that is uncertain."""
        from tutee.sim.mujoco.task import MujocoTask

        if not isinstance(task, MujocoTask) or task.multitask:
            raise InputError(
                f"A model is a function or one MujocoTask, without multitask. {type(task).__name__} is not."
            )
        for name in ("covariance", "start_covariance", "noise"):
            if getattr(self, name) is not None:
                raise InputError(f"{name} does not apply to a MujocoTask. State what is uncertain in its physics.")
        period = float(task.compiled.opt.timestep * task.substeps)
        if self.period != Problem.period and not math.isclose(self.period, period):
            raise InputError(f"{type(task).__name__} takes {period:g} s a step, not {self.period:g}. Leave out period.")
        object.__setattr__(self, "period", period)

    @property
    def is_simulated(self) -> bool:
        """Whether the model is a MuJoCo task."""
        return isinstance(self.model, ControlTask)

    @property
    def dynamics(self) -> Dynamics:
        """The model, which must be a function."""
        if isinstance(self.model, ControlTask):
            raise InputError("This needs a model that is a function. For a MujocoTask, use Controller and its audit.")
        return self.model

    def paired(self, parts: Sequence[Any], whole: bool = False) -> list[tuple[Constraint, Any]]:
        """Each constraint with its part. One part more belongs to the margin of the policy's QP.

        The parts span a horizon, which is given its share of a longer path's risk, unless they are the ``whole`` path.
        """
        share = 1.0 if whole else self.horizon / max(self.length or 0, self.horizon)
        own = [
            replace(one, probability=1 - share * one.allowed) if one.over == "path" and share < 1 else one
            for one in self.constraints
        ]
        solvable = Constraint(lambda margin, time: margin, self.feasibility, on="action", name="QP feasibility")
        return list(zip([*own, solvable], parts, strict=False))

    @property
    def is_random(self) -> bool:
        """Whether the parameters are drawn by a function. A pytree that can be called, such as a network, is not."""
        return callable(self.parameters) and jax.tree_util.all_leaves([self.parameters])

    def first_parameters(self, seed: Any = 0) -> Any:
        """The parameters to begin with, with their marks."""
        return self.parameters(jax.random.key(seed)) if self.is_random else self.parameters

    def decide(self, parameters: Any, state: jax.Array, time: Any) -> tuple[jax.Array, jax.Array | None]:
        """The policy's action as a vector, and its feasibility margin if it has one."""
        given = self.policy(parameters, state, time)
        action, margin = (given.action, given.margin) if isinstance(given, Decision) else (given, None)
        return _vector(action, "The policy"), margin

    def measure(self, state: jax.Array, key: jax.Array) -> jax.Array:
        """What the sensor reads in a state."""
        if self.covariance is None:
            return state
        return displace(first_distribution(state, self.covariance), jax.random.normal(key, state.shape, state.dtype))

    def move(self, state: jax.Array, action: jax.Array, time: Any) -> Distribution:
        """The model, checked."""
        return sigma.as_distribution(self.dynamics(state, action, time), state, "The model")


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
        margins: for each constraint, E[h] − zσ at each step that it covers, (T, rows). All must be at least 0.
        deviations: likewise, σ.
    """

    states: Prediction
    actions: jax.Array
    cost: jax.Array
    margins: list[jax.Array]
    deviations: list[jax.Array]


def predict(
    problem: Problem, state: Any, parameters: Any = None, time: Any = 0.0, predictor: Predictor | None = None
) -> Forecast:
    """Predict the closed loop over the horizon. Works under ``jit``, ``vmap`` and ``grad``.

    Args:
        parameters: the policy's; by default the problem's own.
        predictor: by default :class:`Unscented`.
    """
    prediction, paths = trace(problem, state, parameters, time, predictor)
    found = [
        constraint.margins(values, paths.weights[_STEPS[constraint.on], :, None])
        for constraint, values in problem.paired(constraint_values(problem, paths))
    ]
    margins, deviations = [one[0] for one in found], [one[1] for one in found]
    actions = (paths.weights[:-1, :, None] * paths.actions).sum(1)
    return Forecast(prediction.check(), actions, expected_cost(problem, paths), margins, deviations)


def trace(
    problem: Problem, state: Any, parameters: Any, time: Any, predictor: Predictor | None
) -> tuple[Prediction, Paths]:
    """The prediction, and the points behind it."""
    _ = problem.dynamics
    first = first_distribution(state, problem.start_covariance)
    parameters = unmarked(problem.first_parameters() if parameters is None else parameters)
    times = (time + problem.period * jnp.arange(problem.horizon + 1)).astype(first.mean.dtype)

    size, noise = len(first.mean), None
    if problem.covariance is not None:
        noise = first_distribution(first.mean, problem.covariance).covariance.astype(first.mean.dtype)
        first = sensor.first(first, noise)
        predictor = predictor.with_sensor() if isinstance(predictor, Predictor) else predictor

    def move(point: jax.Array, step: jax.Array) -> tuple[Distribution, Any]:
        true = point[:size]
        action, margin = problem.decide(parameters, true if noise is None else true + point[size:], times[step])
        moved = problem.move(true, action, times[step])
        return moved if noise is None else sensor.following(moved, noise), (action, margin)

    prediction, beliefs, (actions, margins) = unroll(move, first, problem.horizon, predictor)
    return sensor.of_state(prediction, size), Paths(
        times, beliefs.points[..., :size], beliefs.weights, actions, margins
    )


def expected_cost(problem: Problem, paths: Paths) -> jax.Array:
    """The weighted cost of the paths, for each step."""

    def stage_cost(state: jax.Array, action: jax.Array, time: jax.Array) -> jax.Array:
        assert problem.cost is not None
        return _number(problem.cost(state, action, time), "The cost")

    costs = jax.vmap(jax.vmap(stage_cost, (0, 0, None)))(paths.states[:-1], paths.actions, paths.times[:-1])
    total = (paths.weights[:-1] * costs).sum()
    if final := problem.final_cost:
        last = jax.vmap(lambda state: _number(final(state, paths.times[-1]), "The final cost"))(paths.states[-1])
        total += paths.weights[-1] @ last
    return total / len(costs)


_STEPS = {"state": slice(1, None), "action": slice(None, -1), "end": slice(-1, None)}


def constraint_values(problem: Problem, paths: Paths) -> list[jax.Array]:
    """Each constraint's h at the points of the steps that it covers, (T, N, rows); then the QP's margin, if any."""

    def values(constraint: Constraint) -> jax.Array:
        def rows(point: jax.Array, time: jax.Array) -> jax.Array:
            return _vector(constraint.function(point, time), f"The constraint {constraint.label!r}")

        steps = _STEPS[constraint.on]
        points = paths.actions if constraint.on == "action" else paths.states[steps]
        return jax.vmap(jax.vmap(rows, (0, None)))(points, paths.times[steps])

    return [*map(values, problem.constraints), *([] if paths.margins is None else [paths.margins[..., None]])]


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
