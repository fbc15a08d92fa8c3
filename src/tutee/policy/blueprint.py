"""A policy without its weights: how a method makes them, takes them from an earlier run, and stores them."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.errors import InputError
from tutee.policy.camera import CameraPolicy
from tutee.policy.foreign import Traced, is_foreign
from tutee.policy.network import Network
from tutee.policy.normaliser import Moments, Normaliser
from tutee.policy.policy import Actor, Policy, respond
from tutee.policy.reader import Reader
from tutee.policy.weights import mapped, named, nested
from tutee.render.eye import Lens
from tutee.spaces import Observation, Spaces


@dataclass(frozen=True)
class Blueprint:
    """``spaces`` has only the parts that the actor sees, which ``reader`` takes from the environment's."""

    spaces: Spaces
    reader: Reader
    network: Network
    actor: Actor
    lens: Lens | None

    @property
    def state_size(self) -> int:
        return self.reader.state_size + self.network.state_size

    def respond(
        self, parameters: tuple[Normaliser, Tree], state: Tensor, observation: Observation, xp: Namespace
    ) -> tuple[Tensor, Tensor]:
        """The next state and the network's outputs, for one of the environment's observations."""
        return respond(self.reader, self.network, *parameters, state, observation, xp)

    def init(self, rng: np.random.Generator, outputs: int, start: object = None) -> tuple[Tree, Moments]:
        """New weights and empty moments of the inputs; or those of the policy ``start``."""
        weights = self.network.init(rng, self.reader.width, outputs)
        if is_foreign(self.network):
            self._try(weights, outputs)
        return (weights, Moments.empty((self.reader.width,))) if start is None else self._inherited(start, weights)

    def _try(self, weights: Tree, size: int) -> None:
        """Find out now, and not after the training, whether a user's network can be run and stored."""
        traced, constants = Traced.of(self.network, weights, self.reader)
        rng, state = np.random.default_rng(0), np.zeros((1, traced.state_size), np.float32)
        images = tuple(rng.integers(256, size=(3, *shape)) for shape in self.reader.images)
        three = Observation(rng.standard_normal((3, self.reader.width)), images)
        with np.errstate(all="ignore"):
            later, outputs = traced.apply(constants, state, three.at([0]), np)
            together = traced.apply(constants, state.repeat(3, 0), three, np)[1]
            direct = self.network.apply(weights, state.repeat(3, 0), three if images else three.vectors, np)[1]
        if (later.shape, outputs.shape) != (state.shape, (1, size)):
            raise InputError(
                f"For one row, the network gave a state of shape {later.shape} and outputs of shape {outputs.shape}. "
                f"They must be {state.shape}, by its state_size, and {(1, size)}, by what init() was asked for."
            )
        if not np.allclose(together[:1], outputs, rtol=1e-4, atol=1e-7):
            raise InputError(
                "The network's outputs for one row depend on the other rows of its batch, or are not finite. A robot "
                "acts on one row, so reduce only along the other axes."
            )
        if not np.allclose(together, direct, rtol=1e-3, atol=1e-3 * np.abs(together).max()):
            raise InputError(
                "The network would be stored as another function than it computes. Every stored value is a float, "
                "so round with xp.floor and not astype, and combine conditions with * and xp.maximum."
            )

    def _inherited(self, start: object, fresh: Tree) -> tuple[Tree, Moments]:
        kind = CameraPolicy if self.lens else Policy
        if not isinstance(start, Policy) or type(start) is not kind or start.actor.squash != self.actor.squash:
            raise InputError(
                "This method can only start from a policy of its own kind: ppo from ppo, sac or bc from either of "
                "those "
                "two, and a camera policy from another. To learn from another run, give it to sac or bc as --demos."
            )
        ours, theirs = self.spaces, start.spaces
        if ours.observations != theirs.observations or ours.actions.choices != theirs.actions.choices:
            has_more = any(part.is_privileged for part in theirs.observations.parts)
            remedy = " It saw privileged parts, which takes --privileged." * has_more
            raise InputError(f"The run to start from was made for {theirs}, but this actor has {ours}.{remedy}")
        is_own = is_foreign(self.network)
        own = {name: values for name, values in start.extras.items() if name.startswith("weights.")}
        stored = own if is_own else named("weights", start.layers)
        shapes = [{name: x.shape[:-1] for name, x in one.items()} for one in (stored, named("weights", fresh))]
        is_alike = shapes[0] == shapes[1] and (is_own or start.network == self.network)
        if not is_alike or (start.history, start.actor.gate) != (self.reader.history, self.actor.gate):
            raise InputError(
                f"The run to start from has {_describe(start.network, start.history, start.actor)}, but this one has "
                f"{_describe(self.network, self.reader.history, self.actor)}. Give the same settings, or the same "
                f"--network."
            )

        def resized(name: str, new: Array) -> Array:
            """Methods differ in the outputs that follow the actions, such as SAC's deviations."""
            if stored[name].shape == new.shape:
                return stored[name]
            values, count = np.zeros_like(new), min(new.shape[-1], stored[name].shape[-1])
            values[..., :count] = stored[name][..., :count]
            return values

        # A distilled policy keeps no moments, so every camera policy keeps its scaling as it is.
        moments = None if self.lens else nested("observations", start.extras)
        return mapped(resized, "weights", fresh), Moments(**moments) if moments else Moments.settled(start.normaliser)

    def policy(self, weights: Tree, normaliser: Normaliser, extras: Mapping[str, Array]) -> Policy:
        reader = self.reader
        own = self.spaces, normaliser, jax.device_get(weights), self.actor, extras, self.network, reader.history
        if self.lens:
            return CameraPolicy(*own, reader.resolution, self.lens.scenery)
        return Policy(*own, reader.resolution if reader.images else 0)


def _describe(network: Network, history: int, actor: Actor) -> str:
    shape = "a network of your own" if isinstance(network, Traced) or is_foreign(network) else repr(network)
    return shape + f" with a history of {history}" * (history > 1) + " and a gate" * bool(actor.gate)
