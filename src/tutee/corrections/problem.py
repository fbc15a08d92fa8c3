"""A task's declarations, checked once and put in the form that compiled code uses."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.contracts import seed_stream
from tutee.corrections.definition import Definition
from tutee.corrections.prior import Prior
from tutee.errors import InputError
from tutee.policy import xla

P = ParamSpec("P")
T = TypeVar("T")

MOST_FEATURES = 64
CHUNK = 250
"""Episodes in each compiled call. One size compiles once, and keeps memory flat."""


class Problem:
    """Named features become vectors here. It hashes by identity, so it can be a static argument of ``jax.jit``.

    Attributes:
        names: of the features, in the order of θ.
        limit: the largest correction on each axis.
        size: how many numbers a state has.
        choices: how many pushes a simulated human considers.
        has_own_choices: whether the task says which those are, and what each gains.
        looks_ahead: whether a simulated human can judge a push by the states that follow it.
    """

    def __init__(self, task: Definition):
        self.task, owner = task, type(task).__name__
        for name in ("limit", "expected"):
            if not hasattr(task, name):
                raise InputError(f"{owner} must declare `{name}`. `tutee new corrections FILE.py` shows how.")
        self.limit, self.prior = np.atleast_1d(np.array(task.limit, np.float32)), task.expected
        if self.limit.ndim != 1 or not (np.isfinite(self.limit) & (self.limit > 0)).all():
            raise InputError(f"{owner}.limit must give a finite, positive size for each axis of a correction.")
        if not isinstance(self.prior, Prior):
            raise InputError(f"{owner}.expected must be a tutee.corrections.Prior.")
        with jax.enable_x64(False):
            jax.eval_shape(lambda: self._inspect(owner))

    def _inspect(self, owner: str) -> None:
        task, push = self.task, jnp.asarray(self.limit)
        state = self.start(jax.random.key(0))
        if state.ndim != 1 or self.anywhere(jax.random.key(0)).shape != state.shape:
            raise InputError(f"{owner}.start and .anywhere must give flat vectors of one length.")
        self.size = len(state)
        if self.dynamics(state, push).shape != state.shape:
            raise InputError(f"{owner}.dynamics must give a state of {self.size} numbers, as start does.")
        gains = task.gains(state, push)
        if not gains or any(jnp.shape(value) for value in gains.values()):
            raise InputError(f"{owner}.features must give a dictionary with one number for each feature.")
        self.names, self.plans = tuple(gains), bool(task.features(state))
        if max(len(self.names), self.size, len(self.limit)) > MOST_FEATURES:
            raise InputError(f"The limit is {MOST_FEATURES} features, and as many numbers in a state or correction.")
        if self.prior.modes.shape[1] != len(self.names):
            raise InputError(
                f"The prior's modes have {self.prior.modes.shape[1]} weights, but {owner} has "
                f"{len(self.names)} features: {', '.join(self.names)}."
            )
        if list(task.gradient(state, push)) != list(gains):
            raise InputError(f"{owner}.gradient must name the features in their order: {', '.join(self.names)}.")
        actions, named = task.choices(state, jnp.zeros((task.candidates + 1, len(push))))
        if not isinstance(named, Mapping) or set(named) != set(self.names):
            raise InputError(f"{owner}.choices must give a dictionary of gains for: {', '.join(self.names)}.")
        self.choices, self.has_own_choices = len(actions), type(task).choices is not Definition.choices
        self.looks_ahead = self.plans and not self.has_own_choices

    def start(self, key: jax.Array) -> jax.Array:
        return _floats(self.task.start(key))

    def anywhere(self, key: jax.Array) -> jax.Array:
        return _floats(self.task.anywhere(key))

    def dynamics(self, state: jax.Array, action: jax.Array) -> jax.Array:
        return _floats(self.task.dynamics(state, action))

    def advance(self, state: jax.Array, action: jax.Array) -> jax.Array:
        """The next state, within the task's limits."""
        return _floats(self.task.confine(self.dynamics(state, action)))

    def features(self, state: jax.Array) -> jax.Array:
        return vector(self.task.features(state))

    def gains(self, state: jax.Array, action: jax.Array) -> jax.Array:
        return vector(self.task.gains(state, action))

    def gradient(self, state: jax.Array, action: jax.Array) -> jax.Array:
        """g, the hand-written rule."""
        return vector(self.task.gradient(state, action))

    def considered(self, state: jax.Array, menu: Any) -> tuple[jax.Array, list[jax.Array]]:
        """The task's ``choices``, with the gains in the order of θ, since JAX sorts a dictionary's names."""
        actions, named = self.task.choices(state, menu)
        return actions, [_floats(named[name]) for name in self.names]

    def seen(self, state: jax.Array, action: jax.Array) -> jax.Array:
        """What every network reads."""
        return jnp.concatenate([_floats(self.task.observe(state)), action])

    def description(self) -> dict[str, Any]:
        """What a stored rule and a task must agree on."""
        return {"features": list(self.names), "state": self.size, "correction": len(self.limit)}


def vector(named: Mapping[str, Any]) -> jax.Array:
    return jnp.stack([_floats(value) for value in named.values()])


def _floats(values: Any) -> jax.Array:
    return jnp.asarray(values, jnp.float32)


def slopes(function: Callable[[jax.Array], jax.Array], at: jax.Array) -> jax.Array:
    """A Jacobian in which a feature at its kink, such as a distance of zero, is flat instead of NaN."""
    return jnp.nan_to_num(jax.jacfwd(function)(at), nan=0.0, posinf=0.0, neginf=0.0)


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(seed_stream(seed, purpose))


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function whose first argument is a :class:`Problem`, in single precision whatever the caller's."""
    jitted = xla.jit(function, static_argnums=0)

    @functools.wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        with jax.enable_x64(False):
            return jitted(*arguments, **named)  # type: ignore[no-any-return]

    return call


def in_chunks(function: Callable[..., T], *rows: Any) -> T:
    """Apply a batched function to ``CHUNK`` rows at a time, and join the results as NumPy arrays."""
    count, parts = len(jax.tree.leaves(rows)[0]), []
    for first in range(0, count, CHUNK):
        picked = operator.itemgetter(np.minimum(np.arange(first, first + CHUNK), count - 1))
        parts.append(function(*jax.tree.map(picked, rows)))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)  # type: ignore[no-any-return]


@compiled
def _places(problem: Problem, bits: Any) -> tuple[Any, Any]:
    keys = jax.random.wrap_key_data(bits, impl="threefry2x32")
    return jax.vmap(problem.start)(keys), jax.vmap(problem.anywhere)(keys)


def places(problem: Problem, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """So many states from the task's ``start``, and as many from its ``anywhere``."""
    return in_chunks(lambda bits: _places(problem, bits), rng.integers(2**32, size=(count, 2), dtype=np.uint32))
