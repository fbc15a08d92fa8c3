"""What a method leaves in its policy for a later run, and how that run starts from it."""

from collections.abc import Mapping
from typing import Any

from tutee.contracts import Array, Model
from tutee.errors import InputError
from tutee.policy import Actor, Moments, Network, Policy
from tutee.spaces import Spaces


def moment_arrays(name: str, moments: Moments) -> dict[str, Array]:
    """Name running moments for a policy's ``extras``."""
    return {f"{name}.{field}": values for field, values in moments._asdict().items()}


def stored_moments(name: str, extras: Mapping[str, Array]) -> Moments:
    """The moments that :func:`moment_arrays` named."""
    return Moments(*(extras[f"{name}.{field}"] for field in Moments._fields))


def bequeath(
    spaces: Spaces, actor: Actor, layers: Network, seen: Moments, floor: float, extras: Mapping[str, Array]
) -> Model:
    """The stored policy, with the moments behind its normaliser so that a later run can add to them."""
    extras = {**extras, **moment_arrays("observations", seen)}
    return Policy(spaces, seen.normaliser(floor), layers, actor, extras).to_model()


def inherit(start: Any, spaces: Spaces, actor: Actor, hidden: tuple[int, ...]) -> tuple[Network, Moments]:
    """An earlier policy's layers and the moments of its observations, if it is built as the new one will be."""
    if not isinstance(start, Policy) or start.actor.squash != actor.squash or "observations.mean" not in start.extras:
        raise InputError(
            "This method can only start from a policy of its own kind: ppo from ppo, and sac or bc from either of "
            "those two. To learn from another run, give it to sac or bc as --demos."
        )
    spaces.require(start.spaces, "The run to start from")
    widths = tuple(len(layer.bias) for layer in start.layers[:-1])
    if (widths, start.actor) != (hidden, actor):
        raise InputError(
            f"The run to start from has {_describe(widths, start.actor)}, but this one has "
            f"{_describe(hidden, actor)}. Give the same settings."
        )
    return start.layers, stored_moments("observations", start.extras)


def _describe(hidden: tuple[int, ...], actor: Actor) -> str:
    return f"{actor.activation} hidden layers of {','.join(map(str, hidden))}{' and a gate' if actor.gate else ''}"
