"""What SAC and cloning leave in a policy, and how either starts from one that the other trained."""

from collections.abc import Mapping
from typing import Any

from tutee.contracts import Array, Model
from tutee.errors import InputError
from tutee.policy import Actor, Layer, Moments, Policy
from tutee.spaces import Spaces


def bequeath(
    spaces: Spaces, actor: Actor, layers: tuple[Layer, ...], seen: Moments, floor: float, extras: Mapping[str, Array]
) -> Model:
    """The stored policy, with the moments behind its normaliser so that a later run can add to them."""
    moments = {f"observations.{field}": values for field, values in seen._asdict().items()}
    return Policy(spaces, seen.normaliser(floor), layers, actor, {**extras, **moments}).to_model()


def inherit(start: Any, spaces: Spaces, actor: Actor, hidden: tuple[int, ...]) -> tuple[tuple[Layer, ...], Moments]:
    """An earlier policy's layers and moments, if it is built as the new one will be."""
    if not isinstance(start, Policy) or not start.actor.squash or "observations.mean" not in start.extras:
        raise InputError(
            "sac and bc start only from a run of sac or bc. To learn from another run, give it as --demos."
        )
    spaces.require(start.spaces, "The run to start from")
    widths = tuple(len(layer.bias) for layer in start.layers[:-1])
    if (widths, start.actor) != (hidden, actor):
        raise InputError(
            f"The run to start from has hidden layers {widths} of {start.actor.activation}, and "
            f"{'a' if start.actor.gate else 'no'} gate. Give the same settings, or give that run as --demos."
        )
    return start.layers, Moments(*(start.extras[f"observations.{field}"] for field in Moments._fields))
