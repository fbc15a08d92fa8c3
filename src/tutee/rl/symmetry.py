"""Networks that treat a robot's left and right alike, so that each step teaches both sides."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tutee.arrays import Namespace, Tensor, Tree
from tutee.policy import Moments, Network
from tutee.policy.dense import Dense, Layer, Layers
from tutee.policy.reader import Reader
from tutee.spaces import Mirror


def input_mirror(parts: Mapping[str, Mirror], reader: Reader) -> Mirror | None:
    """For a reader's inputs, which are its parts and then their changes. None if a part has no mirror."""
    own = [parts.get(part.name) for part in reader.seen.parts]
    if None in own:
        return None
    newest = Mirror.joined([one for one in own if one])
    return Mirror.joined([newest, *[newest.of_changes()] * (reader.history - 1)])


def symmetric(moments: Moments, mirror: Mirror) -> Moments:
    """The moments of a stream together with its mirror image. Standardising by them commutes with the mirror."""
    if not moments.samples:
        return moments
    image = mirror(moments.mean)
    variance = (moments.variance + moments.variance[list(mirror.order)]) / 2 + np.square((moments.mean - image) / 2)
    ends = np.array([moments.lowest, moments.highest, mirror(moments.lowest), mirror(moments.highest)])
    return Moments(moments.samples, (moments.mean + image) / 2, variance, ends.min(axis=0), ends.max(axis=0))


@dataclass(frozen=True)
class Equivariant(Network):
    """A dense network whose outputs are mirrored when its inputs are (van der Pol et al., 2020).

    The mirror reverses the order of each hidden layer, and each weight is tied to its image. The gradients are then
    tied too, and Adam keeps them so. What is learned is therefore a plain dense network, at no extra cost.
    """

    dense: Dense
    inputs: Mirror
    results: Mirror

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        return self.tied(self.dense.init(rng, inputs, outputs), np.float32(np.sqrt(0.5)))

    def apply(self, weights: Tree, state: Tensor, inputs: Tensor, xp: Namespace) -> tuple[Tensor, Tensor]:
        return self.dense.apply(self.tied(weights), state, inputs, xp)

    def tied(self, layers: Layers, share: Tensor = 0.5) -> Layers:
        """Each weight plus its image, times ``share``. A half leaves tied weights as they are."""
        tied = []
        for index, (weight, bias) in enumerate(layers):
            image = self.inputs.of_changes()(weight.T).T if index == 0 else weight[::-1]
            flip = self.results.of_changes() if index == len(layers) - 1 else lambda values: values[..., ::-1]
            tied.append(Layer((weight + flip(image)) * share, (bias + flip(bias)) * share))
        return tuple(tied)
