"""The batched environment that every learner steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tutee.contracts import Array
from tutee.errors import RunError
from tutee.spaces import Spaces

LONGEST_EPISODE = 100_000


class Step(NamedTuple):
    """One step of every row. All arrays are fresh, and have a row per environment.

    Attributes:
        observation: what to act on next; a new episode's first where one just ended. Flat float32.
        final: the true successor, before any reset. Bootstrap from this one.
        terminated: the episode reached an end of its own, with no future reward.
        truncated: the episode was cut short, and would have gone on.
        valid: False where the row holds no transition: diverged physics, or a step spent on a reset.
        terms: the named parts of the reward.
        outcome: the task's metrics, meaningful where an episode ended; may be empty when none did.
    """

    observation: Array
    final: Array
    reward: Array
    terminated: Array
    truncated: Array
    valid: Array
    terms: Mapping[str, Array]
    outcome: Mapping[str, Array]


class Environment(ABC):
    """``size`` copies of a task. An episode that ends restarts within the same step, sampled afresh."""

    size: int
    spaces: Spaces
    levels: tuple[float, float] = (1.0, 1.0)
    """Each new episode draws its difficulty uniformly from this range."""
    graded: bool = False
    """Whether the task reads the difficulty."""
    gymnasium_spaces: tuple[Any, Any] | None = None
    """A foreign environment's own spaces of observations and actions, with their limits and types."""
    watch: Callable[[], None] | None = None
    """Called after each step and before any reset, so that a recorder sees an episode's last state."""
    scored: tuple[Array, Array] | None = None
    """While first episodes are scored: each row's seed, and whether it still runs. A camera draws only those rows."""

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> Array:
        """Start an episode in every row, each from its own seed, and give the flat observations."""

    @abstractmethod
    def step(self, action: Array) -> Step:
        """Apply flat physical actions."""

    def restart(self, rows: Array, seeds: Array | None = None) -> Array:
        """Begin new episodes in some rows, from any of every row's ``seeds``, and give every row's observation."""
        raise NotImplementedError

    def outcome(self) -> dict[str, Array]:
        """The task's metrics, were every episode to end now."""
        return {}

    def pose(self, row: int = 0) -> Array:
        """What a picture of one row needs; for MuJoCo, ``qpos``, ``mocap_pos`` and ``mocap_quat``, joined."""
        raise NotImplementedError

    def snapshot(self) -> Any:
        """A copy of everything that changes, as a pytree of arrays; None if it cannot be saved."""
        return None

    def restore(self, snapshot: Any) -> None:  # noqa: B027
        """Go back to a snapshot."""

    def close(self) -> None:  # noqa: B027
        """Release the simulator."""


def episode_seeds(stream: np.random.SeedSequence, count: int) -> list[int]:
    """One seed an episode. The first few are the same whatever the count."""
    seeds: list[int] = stream.generate_state(count).tolist()
    return seeds


def require_finite(what: str, values: Array, first_step: int, spaces: Spaces | None = None) -> None:
    """Stop at the first non-finite entry of time-major values, (steps, environments, ...), and name it."""
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(values))[0]
        name = spaces.observations.name(where[2]) if spaces else what
        raise RunError(
            f"The task gave a non-finite {what}: {name} = {values[tuple(where)]} in environment {where[1]} "
            f"at its step {first_step + where[0]}. Fix the task's {what}."
        )


def generator_state(rng: np.random.Generator) -> Array:
    """A PCG64 generator's position, as an array for a checkpoint."""
    state = rng.bit_generator.state
    words = [*divmod(state["state"]["state"], 2**64), *divmod(state["state"]["inc"], 2**64)]
    return np.array([*words, state["has_uint32"], state["uinteger"]], np.uint64)


def restore_generator(saved: Array) -> np.random.Generator:
    """The generator that :func:`generator_state` described."""
    words = saved.tolist()
    rng = np.random.Generator(np.random.PCG64(0))
    rng.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": words[0] << 64 | words[1], "inc": words[2] << 64 | words[3]},
        "has_uint32": words[4],
        "uinteger": words[5],
    }
    return rng
