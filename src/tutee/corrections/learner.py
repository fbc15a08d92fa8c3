"""The object in a control loop: corrections go in, an estimate and a plan come out."""

import warnings
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Learned, Model, Task
from tutee.corrections import planner
from tutee.corrections.bayes import BayesRule
from tutee.corrections.fitting import FURTHEST
from tutee.corrections.humans import Episodes
from tutee.corrections.informed import InformedRule
from tutee.corrections.problem import Problem, compiled, in_chunks
from tutee.corrections.recurrent import RecurrentRule
from tutee.corrections.rules import GradientRule, MofRule, OneRule, Rule
from tutee.corrections.simulation import SimulatedTask
from tutee.corrections.strol import EndToEndRule, StrolRule
from tutee.errors import InputError, unknown

RULES = {
    rule.name: rule
    for rule in (GradientRule, OneRule, MofRule, EndToEndRule, StrolRule, RecurrentRule, BayesRule, InformedRule)
}
LONGEST = 10.0
"""θ is kept within so many times the prior's typical length. Only its direction decides the plan."""


Knowledge = tuple[Any, Any]
"""θ, and the rule's memory."""


def _step(problem: Problem, rule: Rule, known: Knowledge, state: jax.Array, action: jax.Array) -> Knowledge:
    theta, memory = rule.step(problem, *known, state, action)
    radius = LONGEST * problem.prior.length
    length = jnp.linalg.norm(theta)
    # A length that overflowed must show as NaN, not shrink θ to zero.
    theta = jnp.where(jnp.isfinite(length), theta * (radius / jnp.maximum(length, radius)), jnp.nan)
    return jax.tree.map(lambda new, old: jnp.where(action.any(), new, old), (theta, memory), known)  # type: ignore[no-any-return]


@compiled
def _update(problem: Problem, rule: Rule, known: Knowledge, state: Any, action: Any) -> tuple[Knowledge, jax.Array]:
    """What is known next; and in one array, θ and how many deviations the input lies from those of training."""
    known = _step(problem, rule, known, state, action)
    is_sound = jnp.isfinite(problem.gains(state, action)).all()
    return known, jnp.append(known[0], jnp.where(is_sound, rule.strangeness(problem, state, action), jnp.nan))


@compiled
def _estimates(problem: Problem, rule: Rule, states: Array, actions: Array, guesses: Array) -> jax.Array:
    def observe(known: Knowledge, correction: Any) -> tuple[Knowledge, jax.Array]:
        known = _step(problem, rule, known, *correction)
        return known, known[0]

    def episode(row: Any) -> jax.Array:
        visited, pushes, guess = row
        return jax.lax.scan(observe, (guess, rule.memory(problem)), (visited[:-1], pushes))[1]

    return jax.lax.map(episode, (states, actions, guesses), batch_size=rule.together)  # type: ignore[no-any-return]


class Learner(Learned):
    """One person's estimate under one rule. NumPy in, NumPy out; it is the same for every rule."""

    needs_task: ClassVar[bool] = True

    def __init__(self, task: SimulatedTask, rule: Rule):
        self.task, self.problem, self.rule = task, task.problem, jax.device_put(rule)
        self.reset()
        # Compile now, so that the first real correction is as quick as the rest.
        _update(self.problem, self.rule, self._known, np.zeros(self.problem.size, np.float32), 0 * self.problem.limit)

    @classmethod
    def from_model(cls, model: Model, task: Task | None) -> "Learner":
        if not isinstance(task, SimulatedTask):
            raise InputError(
                f"This run holds a rule for learning from corrections, which {type(task).__name__} is not."
            )
        for name, value in task.problem.description().items():
            if model.description[name] != value:
                raise InputError(
                    f"The rule was made for {name} = {model.description[name]}, but this task has {value}. "
                    "Train a rule on this task."
                )
        if model.description["rule"] not in RULES:
            raise unknown("rule", model.description["rule"], RULES)
        return cls(task, RULES[model.description["rule"]](model.arrays))

    def __repr__(self) -> str:
        return f"Learner({self.rule.name}: {', '.join(f'{name} {x:+.2f}' for name, x in self.weights.items())})"

    @property
    def theta(self) -> Array:
        """The estimate, in the order of the features."""
        return self._theta.copy()

    @property
    def weights(self) -> dict[str, float]:
        """The estimate by feature."""
        return dict(zip(self.problem.names, self._theta.tolist(), strict=True))

    def reset(self, theta: Any = None) -> None:
        """Forget every correction, and hold ``theta``, or zero, until the next."""
        count = len(self.problem.names)
        self._theta = np.zeros(count, np.float32) if theta is None else _vector("theta", theta, count)
        self._known = jax.device_put((self._theta.copy(), self.rule.memory(self.problem)))

    def update(self, state: Any, correction: Any) -> Array:
        """Learn from one correction, made in ``state``, and give the new θ. A correction of zero is ignored."""
        problem = self.problem
        checked = _vector("state", state, problem.size), _vector("correction", correction, len(problem.limit))
        known, found = _update(problem, self.rule, self._known, *checked)
        outcome = np.asarray(found)
        if not np.isfinite(outcome).all():
            raise InputError(f"The features are not finite around the state {checked[0]}, so θ is left as it was.")
        if outcome[-1] > FURTHEST:
            warnings.warn(
                "This state or correction lies far outside those that the rule was trained on. "
                "Check the units, or widen the task's `anywhere` and `limit` and train again.",
                stacklevel=2,
            )
        self._known, self._theta = known, outcome[:-1]
        return self.theta

    def plan(self, state: Any, theta: Any = None) -> Array:
        """The best waypoints from ``state`` under the estimate, or under ``theta``. The first call compiles."""
        problem = self.problem
        if not problem.plans:
            raise InputError(f"{type(self.task).__name__} has no features of the state alone, so it has no planner.")
        weights = self._theta if theta is None else _vector("theta", theta, len(problem.names))
        path = np.array(planner.plan(problem, _vector("state", state, problem.size), weights))
        if not np.isfinite(path).all():
            raise InputError(f"The task's features or dynamics are not finite on the way from {path[0]}.")
        return path

    def estimates(self, episodes: Episodes) -> Array:
        """θ after each correction of many episodes, each learned afresh. This learner's own estimate is untouched."""
        rows = (episodes.states, episodes.actions, episodes.guesses)
        found = np.asarray(in_chunks(lambda *chunk: _estimates(self.problem, self.rule, *chunk), *rows))
        if not np.isfinite(found).all():
            raise InputError(f"A feature of {type(self.task).__name__} is not finite in some state that people reach.")
        return found


def _vector(name: str, values: Any, size: int) -> Array:
    try:
        with np.errstate(over="ignore"):
            array = np.array(values, np.float32, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be {size} numbers, not {values!r}.") from None
    if array.shape != (size,):
        raise InputError(f"The {name} must be {size} numbers, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"The {name} {array} is not finite, so θ is left as it was.")
    return array
