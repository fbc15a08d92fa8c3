"""What a policy sees and does: observations in named parts, and actions within limits."""

from typing import Any

import gymnasium
import msgspec

from tutee.errors import InputError
from tutee.spaces.actions import Actions
from tutee.spaces.mirror import Mirror
from tutee.spaces.observations import Observation, Observations, Selection
from tutee.spaces.parts import Part

__all__ = ["Actions", "Mirror", "Observation", "Observations", "Part", "Selection", "Spaces"]


class Spaces(msgspec.Struct, frozen=True):
    """A task's observations and actions, the seconds between actions if it knows them, and its metadata as JSON."""

    observations: Observations
    actions: Actions
    period: float | None = None
    metadata: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, observations: gymnasium.Space[Any], actions: gymnasium.Space[Any], environment: object) -> "Spaces":
        """Describe a Gymnasium environment, whose ``dt`` is its period if it has one."""
        period = getattr(environment, "dt", None)
        return cls(
            Observations.of(observations), Actions.of(actions), float(period) if isinstance(period, float) else None
        )

    def seeing(self, observations: Observations) -> "Spaces":
        """The same actions and period, with other observations."""
        return Spaces(observations, self.actions, self.period, self.metadata)

    def require(self, other: "Spaces", what: str) -> None:
        """Refuse ``what``, which was made for ``other``, unless this task has its observation's parts and its
        actions.
        """
        ours, theirs = (dict(one.metadata).get("joints") for one in (self, other))
        if ours and theirs and ours != theirs:
            raise InputError(
                f"{what} was made for a robot with the joints {theirs}, but this one has {ours}. Check --robot."
            )
        if not self.observations.offers(other.observations) or self.actions.choices != other.actions.choices:
            raise InputError(f"{what} was made for {other}, but this task has {self}.")

    def __str__(self) -> str:
        return f"{self.observations} and {self.actions}"
