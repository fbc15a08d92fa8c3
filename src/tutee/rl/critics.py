"""SAC's two kinds of twin critics. Each gives Q-values, and the loss that teaches them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Tensor, Tree
from tutee.policy import adam
from tutee.policy.dense import Activation, Layer, Layers, affine, forward, require_size, uniform_layers, unit_columns
from tutee.policy.product import FOR_LOSSES, product

SUPPORT = np.linspace(-5, 5, 51, dtype=np.float32)
"""The values among which a categorical critic spreads its belief."""
LARGEST_RETURN = 3.0
"""What the largest return so far is scaled to, which leaves the support room for better ones."""
SMOOTHING = 0.75 * float(SUPPORT[1] - SUPPORT[0])
"""The deviation of the Gaussian that a target is spread into (Farebrother et al., 2024)."""
STATISTICS_RATE = 0.05


class Backup(NamedTuple):
    """The target y = reward + discount · (min Q(next_inputs) − entropy_term), of a next state with its action."""

    reward: Tensor
    discount: Tensor
    next_inputs: Tensor
    entropy_term: Tensor

    def __call__(self, later: Tensor) -> Tensor:
        return jax.lax.stop_gradient(self.reward + self.discount * (later.min(axis=0) - self.entropy_term))


@dataclass(frozen=True)
class TargetCritics:
    """Scalar critics, with target networks that trail them by τ (Haarnoja et al., 2018)."""

    activation: Activation

    adam_b1 = 0.9

    def init(self, rng: np.random.Generator, sizes: Sequence[int]) -> tuple[Tree, Tree]:
        """Both critics' weights, and what trails them."""
        critics = tuple(uniform_layers(rng, [*sizes, 1]) for _ in range(2))
        return critics, critics

    def value(self, layers: Layers, inputs: Tensor) -> Tensor:
        """One network's output. Its layers are bounded, so that actions which were never tried get no wild values."""
        return forward(layers, inputs, self.activation, FOR_LOSSES, normalised=self.activation == "relu")[..., 0]

    def q(self, critics: Tree, trailing: Tree, inputs: Tensor) -> Tensor:
        """Each critic's Q, (critics, rows), for states beside their actions."""
        return jnp.stack([self.value(critic, inputs) for critic in critics])

    def loss(
        self, critics: Tree, trailing: Tree, inputs: Tensor, backup: Backup
    ) -> tuple[Tensor, Tensor, Tensor, Tree]:
        """Each critic's loss and Q for each row; the targets; and what ``trailing`` is to follow, if not the
        weights.
        """
        values, target = self.q(critics, (), inputs), backup(self.q(trailing, (), backup.next_inputs))
        return jnp.square(values - target), values, target, None

    def after_step(self, critics: Tree, trailing: Tree, followed: Tree, tau: Tensor) -> tuple[Tree, Tree]:
        """The weights and what trails them, after a gradient step."""
        return critics, adam.follow(trailing, critics if followed is None else followed, tau)


class NormalisedLayer(NamedTuple):
    """A product whose columns have unit length, then batch normalisation with this gain and bias, then a ReLU."""

    weight: Tensor
    gain: Tensor
    bias: Tensor


@dataclass(frozen=True)
class CrossQCritics:
    """Critics with batch normalisation and no target networks (Bhatt et al., 2024).

    Both ends of each transition go through the normalisation together, which is what keeps them stable. As in XQC
    (Palenicek et al., 2025), weights keep a unit norm, and values are learned by cross-entropy over bins.
    What trails the weights is each layer's running mean and variance, with which the actor's actions are valued.
    """

    adam_b1 = 0.5

    def init(self, rng: np.random.Generator, sizes: Sequence[int]) -> tuple[Tree, Tree]:
        require_size([*sizes, len(SUPPORT)])

        def columns(*shape: int) -> Tensor:
            return unit_columns(rng.standard_normal(shape, np.float32))

        def critic() -> Tree:
            hidden = [
                NormalisedLayer(columns(*pair), np.ones(pair[1], np.float32), np.zeros(pair[1], np.float32))
                for pair in itertools.pairwise(sizes)
            ]
            return *hidden, Layer(columns(sizes[-1], len(SUPPORT)) / 10, np.zeros_like(SUPPORT))

        statistics = tuple((np.zeros(width, np.float32), np.ones(width, np.float32)) for width in sizes[1:])
        return (critic(), critic()), (statistics, statistics)

    def logits(self, critic: Tree, inputs: Tensor, statistics: Tree = None) -> tuple[Tensor, Tree]:
        """By the given statistics, or else by the batch's own, which are also given."""
        used = []
        for index, (weight, gain, bias) in enumerate(critic[:-1]):
            inputs = product(inputs, weight)
            if statistics is None:
                mean = inputs.mean(axis=0)
                used.append((mean, jnp.maximum(jnp.square(inputs).mean(axis=0) - mean**2, 0)))
            mean, variance = (statistics or used)[index]
            scale = gain * jax.lax.rsqrt(variance + 1e-5)
            inputs = jax.nn.relu(inputs * scale + (bias - mean * scale))
        return affine(critic[-1], inputs, FOR_LOSSES), tuple(used)

    def q(self, critics: Tree, trailing: Tree, inputs: Tensor) -> Tensor:
        pairs = zip(critics, trailing, strict=True)
        return _expected(jnp.stack([self.logits(critic, inputs, own)[0] for critic, own in pairs]))

    def loss(
        self, critics: Tree, trailing: Tree, inputs: Tensor, backup: Backup
    ) -> tuple[Tensor, Tensor, Tensor, Tree]:
        both = jnp.concatenate([inputs, backup.next_inputs])
        logits, statistics = zip(*(self.logits(critic, both) for critic in critics), strict=True)
        now, later = jnp.split(jnp.stack(logits), 2, axis=1)
        target = backup(_expected(later))
        spread = jax.nn.softmax(
            -0.5 * jnp.square((jnp.clip(target, SUPPORT[0], SUPPORT[-1])[:, None] - SUPPORT) / SMOOTHING)
        )
        return -(spread * jax.nn.log_softmax(now)).sum(axis=-1), _expected(now), target, statistics

    def after_step(self, critics: Tree, trailing: Tree, followed: Tree, tau: Tensor) -> tuple[Tree, Tree]:
        def unit(layer: NormalisedLayer) -> NormalisedLayer:
            return layer._replace(weight=unit_columns(layer.weight, jnp))

        critics = tuple((*map(unit, critic[:-1]), critic[-1]) for critic in critics)
        return critics, adam.follow(trailing, followed, STATISTICS_RATE)


def _expected(logits: Tensor) -> Tensor:
    return jax.nn.softmax(logits) @ SUPPORT


Critics = TargetCritics | CrossQCritics
