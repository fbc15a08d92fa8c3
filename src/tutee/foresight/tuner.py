"""The receding-horizon tuner: before each action, retune the policy on a fresh prediction."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from tutee.errors import InputError
from tutee.foresight import predictors
from tutee.foresight.mixture import Mixture
from tutee.foresight.parameters import Layout
from tutee.foresight.problem import Problem, predict
from tutee.foresight.update import Iterate, Update, choose, constrained_update
from tutee.settings import setting

PREDICTORS: dict[str, predictors.Predictor] = {
    "unscented": predictors.Unscented(),
    "generalized": predictors.Generalized(),
    "mixture": Mixture(8),
    "linearized": predictors.Linearized(),
}
PredictorName = Literal["unscented", "generalized", "mixture", "linearized"]


class Tuning(Update):
    """How much tuning is done, and when."""

    predictor: PredictorName = setting("unscented", "how the belief is carried forward")
    updates: int = setting(5, "updates before each action", low=1, high=10_000)
    warm_up: int = setting(40, "updates before the first action, and for each challenger", low=1, high=100_000)
    challenge_above: float | None = setting(
        None, "while the predicted cost is above this, or infeasible, try fresh random parameters too"
    )
    challenge_every: int = setting(5, "steps between challengers while feasible", low=1)


class TunerState(NamedTuple):
    """All that a tuner remembers."""

    iterate: Iterate
    steps: jax.Array
    key: jax.Array


class Info(NamedTuple):
    """What the prediction says of the parameters that act.

    Attributes:
        feasible: whether every constraint keeps its clearance over the horizon.
        margin: the smallest margin there, and ``worst``, its index in :attr:`Forecast.margins`.
        cost: the predicted cost of a step.
        accepted: whether the last update found a step.
        policy_margin: the feasibility margin of this action's QP; infinite for a policy without one.
    """

    feasible: Any
    margin: Any
    worst: Any
    cost: Any
    accepted: Any
    policy_margin: Any


def first_state(problem: Problem, key: Any, parameters: Any = None) -> TunerState:
    first, kept = jax.random.split(predictors.as_key(key))
    marked = problem.first_parameters(first)
    vector = Layout(marked).vector(marked if parameters is None else parameters)
    return TunerState(Iterate.at(vector), jnp.zeros((), int), kept)


class Tuner:
    """Pure ``init`` and ``step``, with bounded iteration counts, for ``jit``, ``vmap`` and ``scan``.

    :class:`Controller` wraps one for a NumPy loop.
    """

    def __init__(self, problem: Problem, settings: Tuning | None = None):
        self.problem, self.settings = problem, settings or Tuning()
        self.layout = Layout(problem.first_parameters())
        if not self.layout.low.size:
            raise InputError("The problem has no parameters to tune. Give Problem(..., parameters=...).")
        if self.settings.challenge_above is not None and not problem.is_random:
            raise InputError("challenge_above needs random parameters: give the problem a function that draws them.")

    def init(self, key: Any = 0, parameters: Any = None) -> TunerState:
        """The state before the first step, from the problem's parameters or from those given."""
        return first_state(self.problem, key, parameters)

    def parameters(self, tuner: TunerState) -> Any:
        """The policy's parameters now."""
        return self.layout.values(tuner.iterate.vector)

    def step(self, tuner: TunerState, state: Any, time: Any = 0.0) -> tuple[jax.Array, TunerState, Info]:
        """Retune from the measured state, and give the action."""
        state = jnp.asarray(state, float)
        tuner = self.tune(tuner, state, time)
        action, margin = self.problem.decide(self.parameters(tuner), state, time)
        now = tuner.iterate
        info = Info(
            now.violation == 0, now.margin, now.worst, now.cost, now.accepted, jnp.inf if margin is None else margin
        )
        return action, tuner, info

    def tune(self, tuner: TunerState, state: Any, time: Any = 0.0) -> TunerState:
        """Retune without acting, for a policy that acts more often than it is tuned."""
        settings, layout = self.settings, self.layout

        def objective(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
            forecast = predict(self.problem, state, layout.values(vector), time, PREDICTORS[settings.predictor])
            return forecast.cost, forecast.margins

        def train(iterate: Iterate, updates: Any) -> Iterate:
            def update(_: Any, one: Iterate) -> Iterate:
                return constrained_update(objective, one, settings, layout.low, layout.high)

            return jax.lax.fori_loop(0, updates, update, iterate)  # type: ignore[no-any-return]

        updates = jnp.where(tuner.steps == 0, settings.warm_up, settings.updates)
        if (threshold := settings.challenge_above) is None:
            return TunerState(train(tuner.iterate, updates), tuner.steps + 1, tuner.key)
        drawn = self.problem.first_parameters(jax.random.fold_in(tuner.key, tuner.steps))
        challenger = Iterate.at(layout.vector(drawn))

        def contest(turn: jax.Array, best: Iterate) -> Iterate:
            # The incumbent and the challenger take turns in one loop, so that the gradient is compiled once.
            is_due = (best.violation > 0) | ((tuner.steps % settings.challenge_every == 0) & (best.cost > threshold))
            first = turn == 0
            trained = train(choose(first, best, challenger), jnp.where(first, updates, is_due * settings.warm_up))
            cheaper = (trained.violation == best.violation) & (trained.cost < best.cost)
            return choose(first | (trained.violation < best.violation) | cheaper, trained, best)

        return TunerState(jax.lax.fori_loop(0, 2, contest, tuner.iterate), tuner.steps + 1, tuner.key)
