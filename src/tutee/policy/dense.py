"""Dense networks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from tutee.arrays import Namespace, Tensor
from tutee.errors import InputError
from tutee.policy.network import Network

Activation = Literal["tanh", "relu"]
MOST_WEIGHTS, MOST_LAYERS = 40_000_000, 32


class Layer(NamedTuple):
    """An affine map: weight (inputs, outputs) and bias (outputs,)."""

    weight: Tensor
    bias: Tensor


Layers = tuple[Layer, ...]


def require_size(sizes: Sequence[int]) -> None:
    """Refuse a network that would take hours to make or to compile."""
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
    if weights > MOST_WEIGHTS or len(sizes) > MOST_LAYERS:
        raise InputError(
            f"A network of {len(sizes)} layers and {weights:,} weights is too large; the limits are {MOST_LAYERS} and "
            f"{MOST_WEIGHTS:,}. Give hidden fewer or narrower layers."
        )


def orthogonal_layers(rng: np.random.Generator, sizes: Sequence[int], last_gain: float) -> Layers:
    """Orthogonal weights with gain √2, or ``last_gain`` in the output layer, and zero biases."""
    require_size(sizes)
    layers = []
    for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes), start=2):
        basis, triangle = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        basis = basis * np.sign(np.diag(triangle)) * (last_gain if index == len(sizes) else np.sqrt(2))
        weight = np.asarray(basis if inputs >= outputs else basis.T, np.float32, order="C")
        layers.append(Layer(weight, np.zeros(outputs, np.float32)))
    return tuple(layers)


def uniform_layers(rng: np.random.Generator, sizes: Sequence[int]) -> Layers:
    """Weights uniform within ±1/√inputs, and zero biases."""
    require_size(sizes)
    return tuple(
        Layer(rng.uniform(-1, 1, (inputs, outputs)).astype(np.float32) / inputs**0.5, np.zeros(outputs, np.float32))
        for inputs, outputs in itertools.pairwise(sizes)
    )


def he_layer(rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Layer:
    """Normal weights that keep the variance through a ReLU, and zero biases."""
    weight = gain * np.sqrt(2 / inputs) * rng.standard_normal((inputs, outputs))
    return Layer(weight.astype(np.float32), np.zeros(outputs, np.float32))


def unit_columns(weight: Tensor, xp: Namespace = np) -> Tensor:
    return weight / xp.sqrt((weight * weight).sum(axis=0) + 1e-12)


def affine(layer: Layer, inputs: Tensor, xp: Namespace = np) -> Tensor:
    """``inputs @ weight + bias``. The namespace that losses use has a product whose gradient is faster."""
    product = inputs @ layer.weight if xp is np else getattr(xp, "dense_product", xp.matmul)(inputs, layer.weight)
    return product + layer.bias


def rms_normalised(x: Tensor, xp: Namespace) -> Tensor:
    return x * (1 / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5))


def forward(
    layers: Sequence[Layer], inputs: Tensor, activation: Activation, xp: Namespace = np, normalised: bool = False
) -> Tensor:
    """Apply the layers, with no activation after the last."""
    for layer in layers[:-1]:
        inputs = affine(layer, inputs, xp)
        if normalised:
            # Layer normalisation without its centring, which would add a third to an update's time.
            inputs = rms_normalised(inputs, xp)
        inputs = xp.tanh(inputs) if activation == "tanh" else xp.maximum(inputs, 0.0)
    return affine(layers[-1], inputs, xp)


@dataclass(frozen=True)
class Dense(Network):
    """Hidden layers of these widths, and an output layer.

    Attributes:
        normalised: whether each hidden layer is scaled to a root mean square of 1 before its activation.
        start: how the first weights are drawn.
        last_gain: scales the output layer's first weights, unless they are ``uniform``.
    """

    hidden: tuple[int, ...] = (64, 64)
    activation: Activation = "tanh"
    normalised: bool = field(default=False, kw_only=True)
    start: Literal["orthogonal", "uniform", "he"] = field(default="orthogonal", compare=False, repr=False)
    last_gain: float = field(default=0.01, compare=False, repr=False)

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Layers:
        sizes = [inputs, *self.hidden, outputs]
        if self.start == "orthogonal":
            layers = orthogonal_layers(rng, sizes, self.last_gain)
            if self.normalised and self.hidden:
                # With no bias, a normalised layer would see only the direction of its inputs, and not their size.
                layers[0].bias[:] = 0.7 * rng.standard_normal(self.hidden[0])
            return self.constrained(layers, np)
        if self.start == "uniform":
            return uniform_layers(rng, sizes)
        require_size(sizes)
        *inner, last = itertools.pairwise(sizes)
        return *(he_layer(rng, *pair) for pair in inner), he_layer(rng, *last, self.last_gain)

    def apply(self, weights: Layers, state: Tensor, inputs: Tensor, xp: Namespace) -> tuple[Tensor, Tensor]:
        return state, forward(weights, inputs, self.activation, xp, self.normalised)

    def constrained(self, weights: Layers, xp: Namespace) -> Layers:
        """A normalised layer ignores its weights' scale.

        Holding that to 1 keeps a gradient step's effect from fading.
        """
        if not self.normalised:
            return weights
        return *(one._replace(weight=unit_columns(one.weight, xp)) for one in weights[:-1]), weights[-1]
