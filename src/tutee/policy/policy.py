"""The policy object: a raw observation in, a physical action out."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, Self, overload

import msgspec
import numpy as np

from tutee.arrays import Array, Namespace, Raw, Tensor, Tree
from tutee.contracts import Learned, Model, Task
from tutee.errors import InputError
from tutee.policy import convolution, flow  # noqa: F401  They register their networks.
from tutee.policy.dense import Activation, Dense
from tutee.policy.foreign import Traced, is_foreign
from tutee.policy.network import Network, describe, described
from tutee.policy.normaliser import Normaliser
from tutee.policy.reader import Reader
from tutee.policy.weights import named, nested
from tutee.spaces import Actions, Observation, Spaces


class Actor(msgspec.Struct, frozen=True):
    """How a network's outputs give a unit action. With ``squash`` its numbers pass through tanh, else are clipped.

    Attributes:
        activation: of the dense network that a policy has if it is given no other.
        gate: if there is one, the network has one more output, whose sigmoid is g. The gate holds a number for each
            action: 1 multiplies it by g, −1 by 1 − g, and 0 leaves it alone.
    """

    activation: Activation = "tanh"
    squash: bool = False
    gate: tuple[int, ...] = ()

    def __call__(self, outputs: Tensor, actions: Actions, xp: Namespace = np) -> Tensor:
        """Outputs after those of the actions and the gate served only for training, and are ignored."""
        own = outputs if outputs.shape[1] == actions.size else outputs[:, : actions.size]
        own = own * self.openings(outputs, xp) if self.gate else own
        return actions.choose(own, xp, xp.tanh if self.squash else None)

    def openings(self, outputs: Tensor, xp: Namespace = np) -> Tensor:
        """What the gate multiplies each action by. It uses sigmoid(x) = (1 + tanh(x / 2)) / 2."""
        sides, size = np.array(self.gate, np.float32) / 2, len(self.gate)
        return xp.tanh(outputs[..., size : size + 1] * 0.5) * sides + (1 - np.abs(sides))


@dataclass(eq=False)
class Policy(Learned):
    """A trained, deterministic controller, which runs on NumPy alone.

    Call it with each observation. If it has a memory it keeps that itself, so call :meth:`reset` before each episode.

    Attributes:
        spaces: its actions, and the parts of the observation that it sees.
        layers: the network's weights.
        extras: what else its method learned, such as a critic, for a run that starts from this one.
        network: by default the dense one that fits ``layers``.
        history: how many of the latest observations it sees.
        resolution: the most pixels along a side that its network is given; 0 for no limit.
    """

    spaces: Spaces
    normaliser: Normaliser
    layers: Tree = field(repr=False)
    actor: Actor = field(default_factory=Actor)
    extras: Mapping[str, Array] = field(default_factory=dict, repr=False)
    network: Network = field(default=None, repr=False)  # type: ignore[assignment]
    history: int = 1
    resolution: int = 0

    kind: ClassVar[str] = "policy"
    exports: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.network = self.network or Dense(tuple(len(one.bias) for one in self.layers[:-1]), self.actor.activation)
        if not self.network.sees_images:
            self.spaces = self.spaces.seeing(self.spaces.observations.without_images())
        self._reader = Reader(self.spaces.observations, self.spaces.observations, self.history, self.resolution)
        self._state: Array | None = None

    @functools.cached_property
    def state_size(self) -> int:
        """How many numbers it remembers; 0 if it has no memory."""
        return self._reader.state_size + self.network.state_size

    def __call__(self, observation: Raw) -> Raw:
        """The action for one observation as the task gives it, or the actions for a batch."""
        seen, batch = self._read(observation)
        state = self.initial(len(seen.vectors)) if self._state is None else self._state
        if len(state) != len(seen.vectors):
            raise InputError(
                f"The policy remembers {len(state)} episodes, but was given {len(seen.vectors)} observations. "
                "Call reset() before a batch of another size."
            )
        state, action = self._step(state, seen, np)
        self._state = state if self.state_size else None
        return self.spaces.actions.raw(action.reshape(*batch, action.shape[1]))

    def reset(self) -> None:
        """Forget the episode so far. Without a memory this does nothing."""
        self._state = None

    def initial(self, rows: int) -> Array:
        """The state of so many episodes at their start: zeros, (rows, state_size)."""
        return np.zeros((rows, self.state_size), np.float32)

    @overload
    def act(self, state: Array, observation: Observation, /) -> tuple[Array, Array]: ...
    @overload
    def act(self, flat: Tensor, xp: ModuleType = np, /) -> Tensor: ...
    def act(self, first: Tensor, second: Any = None, /, xp: ModuleType = np) -> Any:
        """``act(state, observations)`` gives the next state and the flat actions of a batch, and keeps nothing.

        ``act(flat, jax.numpy)`` gives the actions of a policy with no memory, inside compiled code.
        """
        if isinstance(second, Observation):
            return self._step(first, second, np)
        if second is not None and not isinstance(second, ModuleType):
            seen = self._read(second)[0]
            if np.shape(first) != (shape := (len(seen.vectors), self.state_size)):
                raise InputError(f"The state has shape {np.shape(first)}, but these observations need {shape}.")
            return self._step(first, seen, np)
        if self.state_size:
            raise InputError(
                "This policy has a memory. Call it with each observation, or use act(state, observations)."
            )
        layout, actions = self.spaces.observations, self.spaces.actions
        action = self._step(None, layout.split(first.reshape(-1, layout.size), second or xp), second or xp)[1]
        action = action.reshape(*first.shape[:-1], actions.width)
        return action if actions.is_continuous else actions.raw(action)

    def _read(self, raw: Raw) -> tuple[Observation, tuple[int, ...]]:
        """The observations as rows, and the shape of their batch."""
        layout = self.spaces.observations
        seen = layout.read(raw)
        if not np.isfinite(seen.vectors).all():
            where = layout.name(np.argwhere(~np.isfinite(seen.vectors))[0, -1])
            raise InputError(f"{where} is not finite, so no action can be given.")
        batch = seen.vectors.shape[:-1]
        return Observation(seen.vectors.reshape(math.prod(batch), layout.width), seen.images), batch

    def _step(self, state: Tensor, observation: Observation, xp: Namespace) -> tuple[Tensor, Tensor]:
        later, outputs = respond(self._reader, self.network, self.normaliser, self.layers, state, observation, xp)
        actions = self.spaces.actions
        return later, actions.physical(self.actor(outputs, actions, xp), xp)

    def to_onnx(self) -> bytes:
        """An ONNX model of the policy, checked against it."""
        from tutee.policy.export import to_onnx

        layout, rng = self.spaces.observations, np.random.default_rng(0)
        # A real camera's frames are so large that two rows must do.
        batch = 3 if self.state_size else 1, 16 if layout.size < 100_000 else 2
        mean, scale = (values[: layout.width] for values in self.normaliser)
        vectors = mean + rng.standard_normal((*batch, layout.width), np.float32) / np.where(scale > 0, scale, 1)
        images = tuple(rng.integers(80, 176, (*batch, *part.shape), np.uint8) for part in layout.images)
        probes = layout.flat(Observation(vectors.astype(np.float32), images))
        return to_onnx(
            lambda state, x, xp: self._step(state, layout.split(x, xp), xp), self.spaces, self.state_size, probes
        )

    def to_model(self) -> Model:
        network, weights, extras = self.network, self.layers, dict(self.extras)
        if is_foreign(network):
            extras |= named("weights", weights)
            network, weights = Traced.of(network, weights, self._reader)
        arrays = named("actor", weights) | named("normaliser", self.normaliser) | named("extra", extras)
        plain = {"spaces": self.spaces, "actor": self.actor, "history": self.history, "resolution": self.resolution}
        return Model(self.kind, msgspec.to_builtins(plain) | {"network": describe(network)}, arrays)

    @classmethod
    def from_model(cls, model: Model, task: Task | None = None) -> Self:
        description, arrays = model.description, model.arrays
        return cls(
            msgspec.convert(description["spaces"], Spaces),
            Normaliser(**nested("normaliser", arrays)),
            nested("actor", arrays),
            msgspec.convert(description["actor"], Actor),
            {name.removeprefix("extra."): values for name, values in arrays.items() if name.startswith("extra.")},
            described(description["network"]),
            description["history"],
            description["resolution"],
        )


def respond(
    reader: Reader,
    network: Network,
    normaliser: Normaliser,
    weights: Tree,
    state: Tensor,
    observation: Observation,
    xp: Namespace,
) -> tuple[Tensor, Tensor]:
    """The next state and a network's outputs. The state holds the reader's, and then the network's."""
    cut = reader.state_size
    if not cut and not network.state_size:
        return state, network.outputs(weights, normaliser.inputs(reader(state, observation, xp)[1], xp), xp)
    past, inputs = reader(state[:, :cut], observation, xp)
    memory, outputs = network.apply(weights, state[:, cut:], normaliser.inputs(inputs, xp), xp)
    return xp.concatenate([past, memory], axis=1), outputs
