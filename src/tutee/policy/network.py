"""What a network is: a value that holds its shapes, and two functions over weights that it does not hold."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
import numpy as np

from tutee.arrays import Namespace, Tensor, Tree
from tutee.errors import InputError

_BUILT_IN: dict[str, type["Network"]] = {}


class Network(ABC):
    """Subclass this with ``init`` and ``apply``.

    ``apply`` is written once, over an array namespace ``xp``. That is NumPy when a policy acts, ``jax.numpy`` when
    it learns, and a tracer when it is stored or exported.
    """

    sees_images: ClassVar[bool] = False
    """Whether it reads images itself. Otherwise it is given their keypoints among its inputs."""
    images: tuple[tuple[int, ...], ...] = ()
    """For one that does: each image's (frames, height, width, channels), which is set before ``init``."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("tutee."):
            _BUILT_IN[cls.__name__] = cls

    @property
    def state_size(self) -> int:
        """How many numbers it remembers from one step to the next. They are zeros at an episode's start."""
        return 0

    @abstractmethod
    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        """New weights for so many inputs and outputs: arrays, in any nest of tuples and dictionaries."""

    @abstractmethod
    def apply(self, weights: Tree, state: Tensor, inputs: Any, xp: Namespace) -> tuple[Tensor, Tensor]:
        """The next state, (rows, state_size), and the outputs, (rows, outputs).

        ``inputs`` is standardised, (rows, inputs). For a network that ``sees_images`` it has that array as
        ``vectors``, and ``images``, each (rows, frames, height, width, channels) from 0 to 255.
        """

    def constrained(self, weights: Tree, xp: Namespace) -> Tree:
        """The weights after a gradient step of SAC, brought back to any set that they must stay in."""
        return weights

    def outputs(self, weights: Tree, inputs: Any, xp: Namespace) -> Tensor:
        """The outputs of a network that has no memory."""
        return self.apply(weights, None, inputs, xp)[1]


def describe(network: Any) -> dict[str, Any]:
    """A built-in network as JSON. Each is a dataclass, and one that wraps another holds it as ``then``."""
    values = {one.name: getattr(network, one.name) for one in dataclasses.fields(network) if one.compare}
    inner = {"then": describe(values.pop("then"))} if "then" in values else {}
    return {"kind": type(network).__name__, **msgspec.to_builtins(values), **inner}


def described(description: Mapping[str, Any]) -> Network:
    """The network that :func:`describe` gave."""
    kind: Any = _BUILT_IN.get(description["kind"])
    if kind is None:
        raise InputError(f"This tutee has no network of the kind {description['kind']!r}. Upgrade tutee.")
    given = [one for one in dataclasses.fields(kind) if one.name in description]
    values = {x.name: msgspec.convert(description[x.name], x.type) for x in given if x.name != "then"}
    network: Network = kind(**values, **({"then": described(description["then"])} if "then" in description else {}))
    return network
