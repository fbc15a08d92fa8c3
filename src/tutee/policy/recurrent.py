"""A gated recurrent unit (Cho et al., 2014)."""

from dataclasses import dataclass

import numpy as np

from tutee.arrays import Namespace, Tensor, Tree
from tutee.policy.dense import Layer, affine, orthogonal_layers
from tutee.policy.network import Network

LONGEST_FIRST_MEMORY = 50
"""Steps. The units start with time constants spread up to this (Tallec and Ollivier, 2018), so that what was seen
long ago still has a gradient."""


@dataclass(frozen=True)
class GRU(Network):
    """h′ = z h + (1 − z) tanh(Wx + r Uh), with gates z and r. The network ``then`` is given both x and h′."""

    width: int
    then: Network

    @property
    def state_size(self) -> int:
        return self.width + self.then.state_size

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        def gates(size: int) -> Layer:
            three = [orthogonal_layers(rng, [size, self.width], 1.0)[0] for _ in range(3)]
            return Layer(*(np.concatenate(each, axis=-1) for each in zip(*three, strict=True)))

        seen, kept = gates(inputs), gates(self.width)
        seen.bias[: self.width] = np.log(rng.uniform(1, LONGEST_FIRST_MEMORY, self.width))
        return {"input": seen, "hidden": kept, "then": self.then.init(rng, inputs + self.width, outputs)}

    def apply(self, weights: Tree, state: Tensor, inputs: Tensor, xp: Namespace) -> tuple[Tensor, Tensor]:
        width, hidden = self.width, state[:, : self.width]
        seen, kept = affine(weights["input"], inputs, xp), affine(weights["hidden"], hidden, xp)
        # The sigmoid, by way of tanh.
        gates = 0.5 + 0.5 * xp.tanh(0.5 * (seen[:, : 2 * width] + kept[:, : 2 * width]))
        fresh = xp.tanh(seen[:, 2 * width :] + gates[:, width:] * kept[:, 2 * width :])
        hidden = fresh + gates[:, :width] * (hidden - fresh)
        rest, outputs = self.then.apply(weights["then"], state[:, width:], xp.concatenate([inputs, hidden], axis=1), xp)
        return xp.concatenate([hidden, rest], axis=1), outputs
