"""The batched environment that every learner steps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from tutee.arrays import Array, Tensor, Tree
from tutee.contracts import seed_stream
from tutee.errors import RunError
from tutee.spaces import Observation, Spaces

LONGEST_EPISODE = 100_000
Space = gymnasium.Space[Any]


class Step(NamedTuple):
    """One step of every row. All arrays are fresh, and have a row per environment.

    Attributes:
        observation: what to act on next; a new episode's first where one just ended.
        final: the true successor, before any reset. Bootstrap from this one.
        terminated: the episode reached an end of its own, with no future reward.
        truncated: the episode was cut short, and would have gone on.
        valid: False where the row holds no transition: diverged physics, or a step spent on a reset.
        terms: the named parts of the reward.
        outcome: the task's metrics, meaningful where an episode ended; may be empty when none did.
    """

    observation: Observation
    final: Observation
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    valid: Tensor
    terms: Mapping[str, Tensor]
    outcome: Mapping[str, Tensor]

    @property
    def continues(self) -> Tensor:
        """Where the next observation belongs to the same episode as this step."""
        return self.valid & ~(self.terminated | self.truncated)


class Environment(ABC):
    """``size`` copies of a task. An episode that ends restarts within the same step, sampled afresh."""

    size: int
    spaces: Spaces
    levels: tuple[float, float] = (1.0, 1.0)
    """Each new episode draws its difficulty uniformly from this range."""
    graded: bool = False
    """Whether the task reads the difficulty."""
    noisy: bool = False
    """Whether observations have sensor noise, and so an ``exact`` form."""
    posed: bool = False
    """Set it to have each observation carry its ``pose``, from which a picture can be drawn later."""
    note: str = ""
    """What the reader of an evaluation must know about it."""
    gymnasium_spaces: tuple[Space, Space] | None = None
    """A foreign environment's own spaces of observations and actions, with their limits and types."""

    @abstractmethod
    def reset(self, seeds: Sequence[int]) -> Observation:
        """Start an episode in every row, each from its own seed."""

    @abstractmethod
    def step(self, action: Array) -> Step:
        """Apply physical actions, (size, width)."""

    def restart(self, rows: Array, seeds: Array | None = None) -> Observation:
        """Begin new episodes in some rows, from any of every row's ``seeds``, and give every row's observation."""
        raise NotImplementedError

    def retire(self, rows: Array) -> None:  # noqa: B027
        """Nobody reads these rows again before the next ``reset``, so costly work on them may be left out."""

    @property
    def unwrapped(self) -> "Environment":
        """The task's own environment, inside any wrapper."""
        return self

    def attribute(self, name: str) -> Any:
        """What a foreign environment has under this name; None if it has nothing."""
        return None

    def outcome(self) -> dict[str, Array]:
        """The task's metrics, were every episode to end now."""
        return {}

    def snapshot(self) -> Tree:
        """A copy of everything that changes, as a pytree of arrays; None if it cannot be saved."""
        return None

    def restore(self, snapshot: Tree) -> None:  # noqa: B027
        """Go back to a snapshot."""

    def close(self) -> None:  # noqa: B027
        """Release the simulator."""


def episode_seeds(stream: np.random.SeedSequence, count: int) -> list[int]:
    """One seed an episode. The first few are the same whatever the count."""
    seeds: list[int] = stream.generate_state(count).tolist()
    return seeds


def evaluation_seeds(seed: int, count: int) -> list[int]:
    """The episodes that evaluations and replays use. Training never sees them."""
    return episode_seeds(seed_stream(seed, "evaluation"), count)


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
