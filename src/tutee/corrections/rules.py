"""What a learning rule is, and the three that need no training."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Job, Method, Model, Progress, Trainer
from tutee.corrections.humans import best, fixed_menus
from tutee.corrections.problem import Problem
from tutee.corrections.simulation import SimulatedTask
from tutee.errors import InputError
from tutee.settings import setting


class Rule:
    """A pure function from θ, a memory and a correction to the next θ and memory. Its numbers are a JAX pytree."""

    name: ClassVar[str] = "own"
    together: ClassVar[int] = 250
    """How many episodes fit in memory at once."""

    def __init__(self, arrays: Mapping[str, Any] | None = None):
        self.arrays = dict(arrays or {})

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, lambda rule: ((rule.arrays,), None), lambda _, parts: cls(*parts))

    def memory(self, problem: Problem) -> Any:
        """What is remembered before any correction."""
        return ()

    def step(self, problem: Problem, theta: Any, memory: Any, state: jax.Array, action: jax.Array) -> tuple[Any, Any]:
        return theta + self.change(problem, state, action), memory

    def change(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        """g̃: what a rule with no memory adds to θ."""
        raise NotImplementedError

    def strangeness(self, problem: Problem, state: jax.Array, action: jax.Array) -> Any:
        """How many deviations a correction lies from those that the rule was trained on."""
        return 0.0

    def to_model(self, problem: Problem) -> Model:
        description = problem.description() | {"rule": self.name, "modes": problem.prior.modes[:100].tolist()}
        return Model("learner", description, {name: np.asarray(values) for name, values in self.arrays.items()})


class GradientRule(Rule):
    name = "gradient"

    def change(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        return problem.gradient(state, action)


class OneRule(Rule):
    name = "one"

    def change(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        gradient = problem.gradient(state, action)
        return jnp.where(jnp.arange(len(gradient)) == jnp.argmax(jnp.abs(gradient)), gradient, 0.0)


class MofRule(Rule):
    name = "mof"

    def change(self, problem: Problem, state: jax.Array, action: jax.Array) -> jax.Array:
        actions, each = problem.considered(state, fixed_menus(problem, 1)[0])
        gains = jnp.stack(each)
        explained = best(jnp.concatenate([gains, -gains]), actions)
        distance = jnp.sqrt(jnp.square((action - explained) / problem.limit).mean(axis=1).min())
        return jnp.where(distance <= self.arrays["threshold"], problem.gradient(state, action), 0.0)


class RuleMethod(Method):
    """A method whose result is a rule."""

    unit = "gradient steps"
    task_type = SimulatedTask


class Formula(RuleMethod):
    """A method with nothing to train."""

    @abstractmethod
    def rule(self, problem: Problem) -> Rule:
        """The rule for one problem."""

    def trainer(self, job: Job) -> Trainer[Any]:
        if job.start is not None:
            raise InputError("This rule has nothing to train, so it cannot start from another run. Leave out --init.")
        problem = problem_of(job)
        return _Untrained(self.rule(problem).to_model(problem))


def problem_of(job: Job) -> Problem:
    assert isinstance(job.task, SimulatedTask)
    return job.task.problem


class _Untrained(Trainer[tuple[()]]):
    total = 0

    def __init__(self, model: Model):
        self._model = model

    def init(self) -> tuple[()]:
        return ()

    def step(self, state: tuple[()]) -> tuple[tuple[()], Progress]:
        return state, Progress(0, {})

    def model(self, state: tuple[()]) -> Model:
        return self._model


class Gradient(Formula):
    """θ ← θ + g."""

    def rule(self, problem: Problem) -> Rule:
        return GradientRule()


class One(Formula):
    """Only the largest component of g is applied."""

    def rule(self, problem: Problem) -> Rule:
        return OneRule()


class Mof(Formula):
    """g is applied only if the push is near the best one for or against some single feature."""

    threshold: float = setting(
        1.0, "a push further than this from every explained one is ignored (root mean square, in action limits)", low=0
    )

    def rule(self, problem: Problem) -> Rule:
        return MofRule({"threshold": np.float32(self.threshold)})
