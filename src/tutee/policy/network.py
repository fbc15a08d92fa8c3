"""Dense networks, written once over an array namespace ``xp``: NumPy, ``jax.numpy`` or the ONNX tracer."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tutee.errors import InputError

Activation = Literal["tanh", "relu"]


MOST_WEIGHTS, MOST_LAYERS = 40_000_000, 32


class Layer(NamedTuple):
    """An affine map: weight (inputs, outputs) and bias (outputs,)."""

    weight: Any
    bias: Any


Network = tuple[Layer, ...]


def require_size(sizes: Sequence[int]) -> None:
    """Refuse a network that would take hours to make or to compile."""
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
    if weights > MOST_WEIGHTS or len(sizes) > MOST_LAYERS:
        raise InputError(
            f"A network of {len(sizes)} layers and {weights:,} weights is too large; the limits are {MOST_LAYERS} and "
            f"{MOST_WEIGHTS:,}. Give hidden fewer or narrower layers."
        )


def orthogonal_layers(rng: np.random.Generator, sizes: Sequence[int], last_gain: float) -> tuple[Layer, ...]:
    """Orthogonal weights with gain √2, or ``last_gain`` in the output layer, and zero biases."""
    require_size(sizes)
    layers = []
    for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes), start=2):
        basis, triangle = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        basis = basis * np.sign(np.diag(triangle)) * (last_gain if index == len(sizes) else np.sqrt(2))
        weight = np.asarray(basis if inputs >= outputs else basis.T, np.float32, order="C")
        layers.append(Layer(weight, np.zeros(outputs, np.float32)))
    return tuple(layers)


def uniform_layers(rng: np.random.Generator, sizes: Sequence[int]) -> tuple[Layer, ...]:
    """Weights uniform within ±1/√inputs, and zero biases."""
    require_size(sizes)
    return tuple(
        Layer(rng.uniform(-1, 1, (inputs, outputs)).astype(np.float32) / inputs**0.5, np.zeros(outputs, np.float32))
        for inputs, outputs in itertools.pairwise(sizes)
    )


def forward(
    layers: Sequence[Layer], inputs: Any, activation: Activation, xp: Any = np, product: Any = operator.matmul
) -> Any:
    """Apply the layers, with no activation after the last. A loss passes the faster ``policy.product.product``."""
    for weight, bias in layers[:-1]:
        inputs = product(inputs, weight) + bias
        inputs = xp.tanh(inputs) if activation == "tanh" else xp.maximum(inputs, 0.0)
    return product(inputs, layers[-1].weight) + layers[-1].bias
