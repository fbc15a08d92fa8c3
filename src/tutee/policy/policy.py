"""The policy object: a raw observation in, a physical action out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec
import numpy as np

from tutee.contracts import Array, Learned, Model, Task
from tutee.errors import InputError
from tutee.policy.network import Activation, Layer, forward
from tutee.policy.normaliser import Normaliser
from tutee.spaces import Spaces


class Actor(msgspec.Struct, frozen=True):
    """How a network's layers give a unit action. With ``squash`` they pass through tanh, else are clipped.

    With a ``gate``, the network has one more output, whose sigmoid is g. The gate holds a number for each action:
    1 multiplies it by g, −1 by 1 − g, and 0 leaves it alone.
    """

    activation: Activation = "tanh"
    squash: bool = False
    gate: tuple[int, ...] = ()

    def __call__(self, layers: Sequence[Layer], inputs: Any, xp: Any = np) -> Any:
        outputs = forward(layers, inputs, self.activation, xp)
        if self.gate:
            outputs = outputs[..., : len(self.gate)] * self.openings(outputs, xp)
        return xp.tanh(outputs) if self.squash else outputs

    def openings(self, outputs: Any, xp: Any = np) -> Any:
        """What the gate multiplies each action by. It uses sigmoid(x) = (1 + tanh(x / 2)) / 2."""
        sides, size = np.array(self.gate, np.float32) / 2, len(self.gate)
        return xp.tanh(outputs[..., size : size + 1] * 0.5) * sides + (1 - np.abs(sides))


@dataclass(frozen=True, eq=False)
class Policy(Learned):
    """A trained, deterministic controller. It runs on NumPy alone and never changes.

    Attributes:
        extras: what else its method learned, such as a critic, for a run that starts from this one.
    """

    spaces: Spaces
    normaliser: Normaliser
    layers: tuple[Layer, ...] = field(repr=False)
    actor: Actor = field(default_factory=Actor)
    extras: Mapping[str, Array] = field(default_factory=dict, repr=False)

    exports: ClassVar[bool] = True

    def __call__(self, observation: Any) -> Any:
        """The action for one observation as the task gives it, or the actions for a batch."""
        flat = self.spaces.observations.flatten(observation)
        if not np.isfinite(flat).all():
            where = self.spaces.observations.name(np.argwhere(~np.isfinite(flat))[0, -1])
            raise InputError(f"{where} is not finite, so no action can be given.")
        return self.act(flat).reshape(flat.shape[:-1] + self.spaces.actions.shape)[()]

    def act(self, flat: Any, xp: Any = np) -> Any:
        """From flat observations to flat physical actions, unchecked. With ``xp=jax.numpy`` it can be traced."""
        outputs = self.actor(self.layers, self.normaliser(flat, xp), xp)
        actions = self.spaces.actions
        return actions.physical(xp.argmax(outputs, axis=-1) if actions.choices else outputs, xp)

    def to_onnx(self) -> bytes:
        """An ONNX model of :meth:`act`, checked against it."""
        from tutee.policy.export import to_onnx

        return to_onnx(self.act, self.spaces, self.normaliser)

    def to_model(self) -> Model:
        arrays = layer_arrays("actor", self.layers) | common_arrays(self.normaliser, self.extras)
        return Model("policy", msgspec.to_builtins({"spaces": self.spaces, "actor": self.actor}), arrays)

    @classmethod
    def from_model(cls, model: Model, task: Task | None = None) -> "Policy":
        normaliser, extras = stored_common(model.arrays)
        return cls(
            msgspec.convert(model.description["spaces"], Spaces),
            normaliser,
            stored_layers("actor", model.arrays),
            msgspec.convert(model.description["actor"], Actor),
            extras,
        )


def common_arrays(normaliser: Normaliser, extras: Mapping[str, Array]) -> dict[str, Array]:
    """Name for storage what every kind of policy holds beside its network."""
    named = {"normaliser.mean": normaliser.mean, "normaliser.scale": normaliser.scale}
    return named | {f"extra.{name}": values for name, values in extras.items()}


def stored_common(arrays: Mapping[str, Array]) -> tuple[Normaliser, dict[str, Array]]:
    """The normaliser and extras that :func:`common_arrays` named."""
    extras = {name.removeprefix("extra."): values for name, values in arrays.items() if name.startswith("extra.")}
    return Normaliser(arrays["normaliser.mean"], arrays["normaliser.scale"]), extras


def layer_arrays(prefix: str, layers: Sequence[Layer]) -> dict[str, Array]:
    """Name a network's arrays for storage."""
    return {
        f"{prefix}.{index}.{name}": np.asarray(array)
        for index, layer in enumerate(layers)
        for name, array in layer._asdict().items()
    }


def stored_layers(prefix: str, arrays: Mapping[str, Array]) -> tuple[Layer, ...]:
    """The network that :func:`layer_arrays` named; empty if there is none."""
    depth = sum(name.startswith(f"{prefix}.") for name in arrays) // 2
    return tuple(Layer(arrays[f"{prefix}.{i}.weight"], arrays[f"{prefix}.{i}.bias"]) for i in range(depth))
