"""Chunks of actions by flow matching (Lipman et al., 2023), as a network that remembers its chunk.

A chunk y of ``horizon`` actions lies at the end of a straight path from noise, z(t) = (1 − t) z(0) + t y. A denoiser
predicts y from z(t), t and the observation. Euler steps along (prediction − z) / (1 − t) then lead to one of the
chunks that were demonstrated, where a regression would give their mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.policy.dense import Layer, affine, he_layer, require_size, rms_normalised
from tutee.policy.network import Network

BLOCKS, EULER_STEPS = 2, 8
FREQUENCIES = np.float32(np.pi) * np.array([0.5, 1, 2, 4], np.float32)
"""The denoiser is given the sines and cosines of t times these."""
NOISE_PERIOD = 64
"""After so many chunks, the same observation gives the same noise again."""
PHASE_SPREAD = 30.0
"""Radians. Starts that differ a little then get other noise, and yet rounding does not change an action."""
LINEAR, QUIET = 0.7, 0.2
"""Gains of first weights: for a layer that keeps the variance, and for one that adds to a residual stream."""


def _silu(x: Tensor, xp: Namespace) -> Tensor:
    return x * (0.5 + 0.5 * xp.tanh(0.5 * x))


@dataclass(frozen=True)
class Gated(Network):
    """Residual blocks of gated linear units (Shazeer, 2020), one for each ``hidden`` width.

    A gate multiplies two features. That is how a vector is turned into an object's frame, which sums learn slowly.
    """

    hidden: tuple[int, ...]

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        require_size([inputs, outputs, *self.hidden])
        # With no bias, the normalisation would lose the inputs' size.
        first = Layer(he_layer(rng, inputs, outputs, LINEAR).weight, 0.5 * rng.standard_normal(outputs, np.float32))
        blocks = tuple(
            (*(he_layer(rng, outputs, width, LINEAR) for _ in range(2)), he_layer(rng, width, outputs, QUIET))
            for width in self.hidden
        )
        return (first, *blocks)

    def apply(self, weights: Tree, state: Tensor, inputs: Tensor, xp: Namespace) -> tuple[Tensor, Tensor]:
        stream = affine(weights[0], inputs, xp)
        for gate, value, back in weights[1:]:
            own = rms_normalised(stream, xp)
            stream = stream + affine(back, _silu(affine(gate, own, xp), xp) * affine(value, own, xp), xp)
        return state, stream


@dataclass(frozen=True)
class Flow(Network):
    """Draws a chunk every ``execute`` steps, and gives its actions one by one. ``then`` encodes the inputs.

    Its state is what is left of the chunk, the steps until the next, and a count of chunks. The weights under
    ``fixed`` are set from the data, and not learned:

    - ``whitening`` decorrelates the inputs;
    - a chunk's actions are ``origin``(inputs) + ``scale`` y, where the origin is the robot's own position if the
      inputs hold that;
    - ``phases`` makes the noise a function of the inputs and the count, so that the policy is deterministic.

    Attributes:
        size: outputs for each action.
        temperature: the deviation of z(0), which is 1 in training.
    """

    size: int
    horizon: int
    execute: int
    width: int
    temperature: float
    then: Network

    @property
    def state_size(self) -> int:
        return self.horizon * self.size + 2

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        width, length = self.width, self.horizon * self.size
        require_size([inputs, inputs, length, width])
        fixed = {
            "whitening": np.eye(inputs, dtype=np.float32),
            "origin": Layer(np.zeros((inputs, self.size), np.float32), np.zeros(self.size, np.float32)),
            "scale": np.ones((self.horizon, self.size), np.float32),
            "phases": rng.standard_normal((inputs + 2, length), np.float32) * (PHASE_SPREAD / (inputs + 2) ** 0.5),
        }
        blocks = tuple(
            {"film": he_layer(rng, width, 2 * width, QUIET), "in": he_layer(rng, width, width, LINEAR)}
            | {"out": he_layer(rng, width, width, QUIET)}
            for _ in range(BLOCKS)
        )
        return {
            "fixed": fixed,
            "then": self.then.init(rng, inputs, width),
            "context": he_layer(rng, width, width, LINEAR),
            "first": he_layer(rng, length + 2 * len(FREQUENCIES), width, LINEAR),
            "blocks": blocks,
            "last": he_layer(rng, width, length, 0.01),
        }

    def condition(self, weights: Tree, inputs: Tensor, xp: Namespace) -> list[Tensor]:
        """All that the denoiser needs of the inputs: an offset, and each block's gains and shifts (FiLM)."""
        code = rms_normalised(self.then.outputs(weights["then"], inputs @ weights["fixed"]["whitening"], xp), xp)
        return [affine(layer, code, xp) for layer in (weights["context"], *(one["film"] for one in weights["blocks"]))]

    def denoise(self, weights: Tree, condition: Sequence[Tensor], z: Tensor, t: Tensor, xp: Namespace) -> Tensor:
        """The y that z(t), (rows, horizon × size), is expected to lead to. ``t`` is (rows, 1)."""
        clock = t * FREQUENCIES
        stream = affine(weights["first"], xp.concatenate([z, xp.sin(clock), xp.cos(clock)], axis=1), xp) + condition[0]
        for block, film in zip(weights["blocks"], condition[1:], strict=True):
            own = rms_normalised(stream, xp) * (1 + film[:, : self.width]) + film[:, self.width :]
            stream = stream + affine(block["out"], _silu(affine(block["in"], own, xp), xp), xp)
        return affine(weights["last"], stream, xp)

    def draw(self, weights: Tree, inputs: Tensor, count: Tensor, xp: Namespace) -> Tensor:
        """A chunk of outputs, (rows, horizon × size), with the noise of an episode's chunk number ``count``."""
        fixed, condition = weights["fixed"], self.condition(weights, inputs, xp)
        phases = xp.concatenate([inputs, count, count * 0 + 1], axis=1) @ fixed["phases"]
        # The sine of an even spread of phases has a variance of one half.
        z = xp.sin(phases) * (self.temperature * 2**0.5)
        for step in range(EULER_STEPS):
            z = z + (self.denoise(weights, condition, z, count * 0 + step / EULER_STEPS, xp) - z) / (EULER_STEPS - step)
        chunk = z.reshape(-1, self.horizon, self.size) * fixed["scale"] + affine(fixed["origin"], inputs, xp)[:, None]
        return chunk.reshape(-1, self.horizon * self.size)

    def apply(self, weights: Tree, state: Tensor, inputs: Tensor, xp: Namespace) -> tuple[Tensor, Tensor]:
        left, count = state[:, -2:-1], state[:, -1:]
        chunk, is_due = xp.concatenate([state[:, self.size : -2], state[:, : self.size] * 0], axis=1), left < 0.5
        # An exported graph has no branches, so it draws at every step.
        if xp is not np or is_due.any():
            chunk = xp.where(is_due, self.draw(weights, inputs, count, xp), chunk)
        left, count = xp.where(is_due, left + self.execute, left) - 1, xp.where(is_due, count + 1, count)
        later = xp.concatenate([chunk, left, xp.where(count > NOISE_PERIOD - 0.5, count * 0, count)], axis=1)
        return later, chunk[:, : self.size]

    def fresh_chunk(self, state: Array) -> Array | None:
        """The outputs, (horizon, size), that the step which gave one row's state has drawn; None if it drew none."""
        own = state[-self.state_size :]
        return own[:-2].reshape(self.horizon, self.size) if own[-2] == self.execute - 1 else None
