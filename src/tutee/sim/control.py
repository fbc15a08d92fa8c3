"""Tasks that a policy controls through an environment, and how a policy is scored on them."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation, Task
from tutee.errors import InputError
from tutee.figures import Metric
from tutee.render.eye import Lens
from tutee.sim.agents import Agent, as_agent, most_rows
from tutee.sim.environment import Environment, evaluation_seeds
from tutee.sim.gymnasium_out import SingleEnv
from tutee.sim.rollout import outcomes
from tutee.spaces import Mirror

NO_CAMERA = (
    "This task has no camera. Camera policies need a tutee.MujocoTask whose model has one. "
    "A Gymnasium environment's own images need no flag: ppo and sac see them."
)


class ControlTask(Task):
    """A task with observations, actions and rewards."""

    default_method = "ppo"
    evaluation_batch: ClassVar[int] = 250
    """How many episodes are evaluated at once. It changes only the random draws within an episode, such as noise."""
    action_groups: ClassVar[Mapping[str, Sequence[int]]] = {}
    """Two named groups of action indices, such as base and arm, between which SAC may put a gate."""

    @abstractmethod
    def environment(self, size: int, threads: int = 0) -> Environment:
        """``size`` copies of the task, stepped on ``threads`` cores (0 for all)."""

    def seen_through(self, lens: Lens | None, size: int, threads: int = 0) -> Environment:
        """The same. With a lens, the robot's cameras and joints are parts, and the task's own are privileged."""
        if lens:
            raise InputError(NO_CAMERA)
        return self.environment(size, threads)

    def training_lens(self, resolution: int, shuffled: bool) -> Lens:
        """What the task's cameras show while a policy learns."""
        raise InputError(NO_CAMERA)

    def driven_by(self, actor: object, size: int, threads: int = 0) -> tuple[Environment, Agent]:
        """An environment of at most ``size`` rows that shows what a policy or a function needs, and the agent for
        it.
        """
        environment = self.seen_through(getattr(actor, "lens", None), most_rows(actor, size), threads)
        try:
            return environment, as_agent(actor, environment.spaces)
        except InputError:
            environment.close()
            raise

    def demonstrator(self, environment: Environment) -> Callable[[Array], Array] | None:
        """The task's scripted teacher for one of its environments: from flat observations to physical actions."""
        return None

    def part_mirrors(self) -> Mapping[str, Mirror]:
        """For a task that treats left and right alike: the mirror of each part, by its name, and of ``"action"``."""
        return {}

    @property
    def singles(self) -> Sequence[Self]:
        """Each variant of a multitask; or else the task alone."""
        return [self]

    @property
    def default_curriculum(self) -> str:
        """The curriculum to follow when none is chosen."""
        return "none"

    def all_meanings(self) -> dict[str, Metric]:
        meanings = super().all_meanings()
        horizons = [getattr(single, "horizon", None) for single in self.singles]
        longest = max(one if isinstance(one, int) else np.inf for one in horizons)
        if longest < np.inf:
            meanings["length"] = meanings["length"].but(limits=(1, longest))
        return meanings

    def painter(self, width: int) -> Callable[[Array], Array]:
        """The function from an environment's pose to RGB pixels."""
        raise InputError(f"{type(self).__name__} draws no pictures.")

    def to_gymnasium(self, render_mode: str | None = None) -> SingleEnv:
        """This task as a ``gymnasium.Env``."""
        return SingleEnv(self, render_mode)

    def evaluate(self, learned: object, episodes: int, seed: int) -> Evaluation:
        """Score the first episode of each of many fresh environments, so that short ones get no favour."""
        from threadpoolctl import threadpool_limits  # A robot that only runs a policy need not have it.

        environment, agent = self.driven_by(learned, min(episodes, self.evaluation_batch))
        with contextlib.closing(environment), threadpool_limits(1, "blas"):
            size = environment.size
            seeds = evaluation_seeds(seed, episodes + size)
            batches = [outcomes(environment, agent, seeds[i : i + size]) for i in range(0, episodes, size)]
        names = dict.fromkeys(name for batch in batches for name in batch)
        results = {name: _joined([batch.get(name) for batch in batches], size)[:episodes] for name in names}
        if not results["diverged"].any():
            del results["diverged"]
        return Evaluation(
            episodes,
            samples={name: values for name, values in results.items() if values.ndim == 1},
            details={name: values for name, values in results.items() if values.ndim > 1},
            note=f"The policy acts deterministically, at full difficulty. {environment.note}".strip(),
        )


def _joined(parts: Sequence[Array | None], size: int) -> Array:
    """A Gymnasium environment may report success only when it is true."""
    return np.concatenate([np.zeros(size, bool) if part is None else part for part in parts])
