"""What a policy sees and does: one flattening of observations and one scaling of actions."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import msgspec
import numpy as np
from numpy.typing import NDArray

from tutee.errors import InputError

UNBOUNDED = 1e10
"""A limit of this size stands for none, as MuJoCo's largest value and float32's do."""


class Part(msgspec.Struct, frozen=True):
    """One leaf of an observation. ``path`` holds its keys; one of ``choices`` becomes a one-hot row."""

    path: tuple[str, ...]
    shape: tuple[int, ...] = ()
    choices: int = 0
    first: int = 0

    @property
    def size(self) -> int:
        return self.choices or math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(self.path) or "observation"

    def pick(self, observation: Any) -> NDArray[Any]:
        for key in self.path:
            if not isinstance(observation, Mapping) or key not in observation:
                raise InputError(f"The observation has no entry {self.name!r}.")
            observation = observation[key]
        return np.asarray(observation)

    def flatten(self, observation: Any) -> NDArray[Any]:
        value = self.pick(observation)
        batch = value.ndim - len(self.shape)
        if batch < 0 or value.shape[batch:] != self.shape:
            raise InputError(f"{self.name} has shape {value.shape}; expected {self.shape}, or a batch of those.")
        if not self.choices:
            return value.reshape(*value.shape[:batch], self.size)
        one_hot: NDArray[Any] = value[..., None] == np.arange(self.first, self.first + self.choices)
        if not one_hot.any(axis=-1).all():
            raise InputError(
                f"{self.name} must be a whole number from {self.first} to {self.first + self.choices - 1}."
            )
        return one_hot


class Observations(msgspec.Struct, frozen=True):
    """An observation's leaves, in the order in which they are flattened."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, space: gymnasium.Space[Any]) -> "Observations":
        """Describe a Gymnasium space. Keys are sorted, so their order in the space does not matter."""
        return cls(tuple(_parts(space, ())))

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def flatten(self, observation: Any) -> NDArray[np.float32]:
        """A fresh float32 array, (..., size), from one raw observation or a batch."""
        return np.concatenate([part.flatten(observation) for part in self.parts], axis=-1, dtype=np.float32)

    def stack(self, observations: Sequence[Any]) -> NDArray[np.float32]:
        """The same, from a list of raw observations."""
        rows = []
        for part in self.parts:
            try:
                values = np.array([part.pick(one) for one in observations] if part.path else observations)
            except ValueError:
                raise InputError(f"{part.name} changes its shape; it must always be {part.shape}.") from None
            rows.append(Part((), part.shape, part.choices, part.first).flatten(values))
        return np.concatenate(rows, axis=-1, dtype=np.float32)

    def unflatten(self, flat: NDArray[Any]) -> Any:
        """Fresh raw observations, as :attr:`space` describes them, from flat ones, (..., size)."""
        leaves, start = [], 0
        for part in self.parts:
            values, start = flat[..., start : start + part.size], start + part.size
            shaped = values.argmax(-1) + part.first if part.choices else values.reshape(flat.shape[:-1] + part.shape)
            leaves.append((part.path, shaped.copy()))
        return _nested(leaves, dict)

    @property
    def space(self) -> Any:
        """A Gymnasium space of this layout, with unbounded float32 boxes."""
        box, discrete = gymnasium.spaces.Box, gymnasium.spaces.Discrete
        leaves = [
            (p.path, discrete(p.choices, start=p.first) if p.choices else box(-np.inf, np.inf, p.shape))
            for p in self.parts
        ]
        return _nested(leaves, gymnasium.spaces.Dict)

    def name(self, index: int) -> str:
        """What the user calls one entry of the flat observation."""
        return [f"{part.name}[{inner}]" for part in self.parts for inner in range(part.size)][index]


def _nested(leaves: list[tuple[tuple[str, ...], Any]], branch: Any) -> Any:
    if not leaves[0][0]:
        return leaves[0][1]
    keys = dict.fromkeys(path[0] for path, _ in leaves)
    return branch({key: _nested([(path[1:], x) for path, x in leaves if path[0] == key], branch) for key in keys})


def _parts(space: gymnasium.Space[Any], path: tuple[str, ...]) -> Iterator[Part]:
    if isinstance(space, gymnasium.spaces.Dict):
        for key in sorted(space.keys()):
            yield from _parts(space[key], (*path, key))
    elif isinstance(space, gymnasium.spaces.Discrete):
        yield Part(path, choices=int(space.n), first=int(space.start))
    elif isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.MultiBinary):
        yield Part(path, tuple(map(int, space.shape)))
    else:
        raise InputError(
            f"{Part(path).name} is a {type(space).__name__} space. Observations must be Box, Discrete or a Dict "
            "of those: convert it with a wrapper such as gymnasium.wrappers.FlattenObservation."
        )


class Actions(msgspec.Struct, frozen=True, dict=True):
    """A box between ``low`` and ``high``, or one of ``choices`` counted from ``first``.

    Learners work in *unit* actions: flat and in [−1, 1], or an index from zero.
    """

    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    shape: tuple[int, ...] = ()
    choices: int = 0
    first: int = 0
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    @classmethod
    def box(cls, low: Any, high: Any, names: tuple[str, ...] = (), units: tuple[str, ...] = ()) -> "Actions":
        """Continuous actions. Limits are never invented, so each must be finite."""
        with np.errstate(over="ignore"):
            low, high = np.broadcast_arrays(np.asarray(low, np.float32), np.asarray(high, np.float32))
        for index, (bottom, top) in enumerate(zip(low.flat, high.flat, strict=True)):
            if not -UNBOUNDED < bottom < top < UNBOUNDED:
                name = f" ({names[index]})" if names else ""
                raise InputError(
                    f"Action {index}{name} has the range [{bottom:g}, {top:g}]. Give it real, finite limits with "
                    "low < high: the Box's bounds, or the actuator's ctrlrange in MJCF."
                )
        return cls(tuple(low.ravel().tolist()), tuple(high.ravel().tolist()), low.shape, names=names, units=units)

    @classmethod
    def of(cls, space: gymnasium.Space[Any]) -> "Actions":
        """Describe a Gymnasium space."""
        if isinstance(space, gymnasium.spaces.Discrete):
            return cls(choices=int(space.n), first=int(space.start))
        if isinstance(space, gymnasium.spaces.Box) and np.issubdtype(space.dtype, np.floating):
            box = cls.box(space.low, space.high)
            # Rounding to float32 must not put a limit outside a finer space.
            low, high = (np.reshape(ends, space.shape).astype(np.float32) for ends in (box.low, box.high))
            inward = np.nextafter(low, high), np.nextafter(high, low)
            return cls.box(np.where(low < space.low, inward[0], low), np.where(high > space.high, inward[1], high))
        raise InputError(f"Actions must be a Box of floats or Discrete, not {space}. Convert them in a wrapper.")

    @property
    def size(self) -> int:
        """How many outputs a network needs."""
        return self.choices or len(self.low)

    @property
    def space(self) -> gymnasium.Space[Any]:
        if self.choices:
            return gymnasium.spaces.Discrete(self.choices, start=self.first)
        low, high = self._limits[:2]
        return gymnasium.spaces.Box(low.reshape(self.shape), high.reshape(self.shape))

    @functools.cached_property
    def _limits(self) -> tuple[NDArray[np.float32], ...]:
        low, high = np.array(self.low, np.float32), np.array(self.high, np.float32)
        return low, high, (high + low) / 2, (high - low) / 2

    def physical(self, unit: Any, xp: Any = np) -> Any:
        """From unit actions, (..., size), to flat physical ones inside the limits."""
        if self.choices:
            return unit + self.first
        low, high, centre, half = self._limits
        return xp.minimum(xp.maximum(unit * half + centre, low), high)

    def unit(self, physical: Any) -> Any:
        """From flat physical actions to unit ones."""
        if self.choices:
            return physical - self.first
        _, _, centre, half = self._limits
        return (physical - centre) / half


class Spaces(msgspec.Struct, frozen=True):
    """A task's observations and actions, and the seconds between actions if it knows them."""

    observations: Observations
    actions: Actions
    period: float | None = None

    @classmethod
    def of(cls, observations: gymnasium.Space[Any], actions: gymnasium.Space[Any], environment: Any) -> "Spaces":
        """Describe a Gymnasium environment, whose ``dt`` is its period if it has one."""
        period = getattr(environment, "dt", None)
        return cls(
            Observations.of(observations), Actions.of(actions), float(period) if isinstance(period, float) else None
        )

    def require(self, other: "Spaces", what: str) -> None:
        """Refuse ``what``, which was made for ``other``, unless it sees and acts as this task does."""
        ours, theirs = self._outline(), other._outline()
        if ours != theirs:
            raise InputError(f"{what} was made for {theirs}, but this task has {ours}.")

    def _outline(self) -> str:
        seen = ", ".join(f"{part.name} {part.choices or part.shape}" for part in self.observations.parts)
        return f"{seen} and {self.actions.size} {'discrete' if self.actions.choices else 'continuous'} actions"
