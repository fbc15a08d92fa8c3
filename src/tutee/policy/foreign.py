"""A user's own network. It is stored as the program that it traces to, so its runs open without its code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.errors import InputError
from tutee.policy.network import Network
from tutee.policy.program import Program
from tutee.policy.reader import Reader
from tutee.policy.weights import mapped
from tutee.spaces import Observation


@dataclass(frozen=True, eq=False)
class Foreign(Network):
    """Holds a user's network to what learners assume: float32 weights, and results of the right shapes."""

    own: Network

    @property
    def sees_images(self) -> bool:  # type: ignore[override]
        return self.own.sees_images

    @property
    def state_size(self) -> int:
        return self.own.state_size

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        return mapped(lambda _, values: values.astype(np.float32), "", self.own.init(rng, inputs, outputs))

    def constrained(self, weights: Tree, xp: Namespace) -> Tree:
        return self.own.constrained(weights, xp)

    def apply(self, weights: Tree, state: Tensor, inputs: Any, xp: Namespace) -> tuple[Tensor, Tensor]:
        if self.sees_images:
            vectors, images = inputs[:2] if isinstance(inputs, Observation) else (inputs, ())
            inputs = Observation(vectors, tuple(x.astype(np.float32) for x in images))
        given: Any = self.own.apply(weights, state, inputs, xp)
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError(f"{type(self.own).__name__}.apply must give two things: the state, and the outputs.")
        return given[0] if self.state_size else state, given[1]


@dataclass(frozen=True)
class Traced(Network):
    """A network as a program, whose weights are the program's constants."""

    program: Program
    remembers: int

    sees_images = True

    @classmethod
    def of(cls, network: Network, weights: Tree, reader: Reader) -> tuple["Traced", tuple[Array, ...]]:
        from tutee.policy.tracing import trace

        def run(state: Tensor, vectors: Tensor, *images_and_xp: Any) -> tuple[Tensor, Tensor]:
            *images, xp = images_and_xp
            return network.apply(weights, state, Observation(vectors, tuple(images)) if images else vectors, xp)

        try:
            program, constants = trace(run, [(network.state_size,), (reader.width,), *reader.images])
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"The network cannot be stored: {error}. Compute only with the functions of xp that the manual lists."
            ) from error
        return cls(program, network.state_size), tuple(constants)

    @property
    def state_size(self) -> int:
        return self.remembers

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        raise InputError("A stored network cannot draw new weights. Name its class again, with --network.")

    def apply(self, weights: Tree, state: Tensor, inputs: Any, xp: Namespace) -> tuple[Tensor, Tensor]:
        vectors, images = inputs[:2] if isinstance(inputs, Observation) else (inputs, ())
        given = [vectors[:, :0] if state is None else state, vectors, *(x.astype(np.float32) for x in images)]
        later, outputs = self.program.run(weights, given, xp)
        return later, outputs


def is_foreign(network: Any) -> bool:
    """Whether any piece of a network is a user's."""
    is_ours = type(network).__module__.startswith("tutee.") and not isinstance(network, Foreign)
    return not is_ours or (hasattr(network, "then") and is_foreign(network.then))
