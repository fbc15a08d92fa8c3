"""A policy's parameters: any pytree, with leaves marked frozen, positive or bounded, as one vector to tune."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Namespace, Tensor
from tutee.errors import InputError


@dataclass(frozen=True, eq=False)
class Frozen:
    """Parameters that are never tuned. They must be constants, not random draws."""

    value: Any


@dataclass(frozen=True, eq=False)
class Bounded:
    """An array that stays between ``low`` and ``high``."""

    value: Any
    low: Any = -np.inf
    high: Any = np.inf

    def __post_init__(self) -> None:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self.value)):
            return
        value = np.asarray(self.value)
        if not np.all((self.low <= value) & (value <= self.high)) or (isinstance(self, Positive) and value.min() <= 0):
            raise InputError(f"The {type(self).__name__} parameter {value} is outside {self.low} to {self.high}.")


@dataclass(frozen=True, eq=False)
class Positive(Bounded):
    """An array above zero, tuned by its logarithm, so that steps are relative."""

    low: Any = 0.0


class Layout:
    """Turns marked parameters into the vector that is tuned, and that into the plain values that a policy takes.

    Attributes:
        low, high: the vector's bounds.
    """

    def __init__(self, marked: Any):
        self._tree: Any
        leaves, self._tree = jax.tree.flatten(marked, _is_leaf)
        self._leaves = [_marked(leaf) for leaf in leaves]
        tuned = [leaf for leaf in self._leaves if isinstance(leaf, Bounded)]
        with np.errstate(divide="ignore"):
            self.low, self.high = (
                np.concatenate([np.zeros(0), *(_limit(leaf, getattr(leaf, end)) for leaf in tuned)])
                for end in ("low", "high")
            )
        self._tuned = tuned

    @property
    def units(self) -> Array:
        """A large step for each entry: a third of its range, or else its first size; for a logarithm, at most 1."""
        is_logarithm = np.concatenate([np.full(np.size(x.value), isinstance(x, Positive)) for x in self._tuned])
        first, third = np.abs(np.concatenate([np.ravel(x.value) for x in self._tuned])), (self.high - self.low) / 3
        sizes = np.where(is_logarithm, np.minimum(third, 1), np.where(np.isfinite(third), third, first))
        return np.where(sizes > 0, sizes, 1.0)

    def vector(self, parameters: Any, xp: Namespace = jnp) -> Tensor:
        """The vector of parameters, marked or plain."""
        parts = [xp.zeros(0)]
        for leaf, given in zip(self._leaves, self._tree.flatten_up_to(parameters), strict=True):
            if isinstance(leaf, Bounded):
                value = xp.asarray(given.value if isinstance(given, Bounded) else given, float)
                if value.shape != np.shape(leaf.value):
                    raise InputError(
                        f"A parameter has shape {value.shape}, but the problem's is {np.shape(leaf.value)}."
                    )
                parts.append((xp.log(value) if isinstance(leaf, Positive) else value).ravel())
        return xp.concatenate(parts)

    def values(self, vector: Tensor, xp: Namespace = jnp) -> Any:
        """The plain parameters that a vector stands for."""
        values, start = [], 0
        for leaf in self._leaves:
            if isinstance(leaf, Frozen):
                values.append(leaf.value)
                continue
            shape = np.shape(leaf.value)
            part = xp.reshape(vector[start : (start := start + int(np.prod(shape)))], shape)
            values.append(xp.asarray(xp.exp(part)) if isinstance(leaf, Positive) else part)
        return jax.tree.unflatten(self._tree, values)

    def numpy_values(self, vector: Any) -> Any:
        """The same, for a caller outside JAX."""
        values = self.values(np.array(vector), np)
        return jax.tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf, values)


def unmarked(parameters: Any) -> Any:
    """Parameters as a policy takes them: without their marks, and with arrays that a traced index can select from."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, Frozen):
            return leaf.value
        if isinstance(leaf, Bounded):
            return jnp.asarray(leaf.value, float)
        return jnp.asarray(leaf) if isinstance(leaf, np.ndarray | list) else leaf

    return jax.tree.map(plain, parameters, is_leaf=_is_leaf)


def _marked(leaf: Any) -> Frozen | Bounded:
    if isinstance(leaf, Frozen | Bounded):
        return leaf
    return Frozen(leaf) if callable(leaf) or isinstance(leaf, str | bool) else Bounded(leaf)


def _is_leaf(node: Any) -> bool:
    """A list of numbers is one array, as it is to NumPy."""
    return isinstance(node, list) and bool(node) and all(isinstance(item, int | float) for item in node)


def _limit(leaf: Bounded, limit: Any) -> Any:
    flat = np.broadcast_to(np.asarray(limit, float), np.shape(leaf.value)).ravel()
    return np.log(flat) if isinstance(leaf, Positive) else flat
