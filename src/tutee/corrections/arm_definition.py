"""What an arm's task declares, and how its lessons are scored."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.corrections import planner
from tutee.corrections.arms.guard import Limits
from tutee.corrections.humans import Episodes
from tutee.corrections.task import CorrectionTask

PUSH_SECONDS = 0.6
"""How long a simulated human's push lasts."""
TOLERANCE = 0.05
"""A simulated human is content with a regret of this share of what their ideal plan gains over standing still."""


class ArmDefinition(CorrectionTask):
    """The part of an ``ArmTask`` that needs no simulated arm."""

    safety: ClassVar[Limits] = Limits()
    """The workspace of plans, and the safety limits of the arm."""
    waypoints = 20
    default_episodes = 500

    @abstractmethod
    def home(self) -> tuple[float, ...]:
        """The pose from which the arm starts: three numbers if the hand is to stay upright, else six."""

    @abstractmethod
    def wanted(self) -> tuple[float, ...]:
        """The weights that the person is asked to teach, against which a lesson is scored."""

    def dress(self, spec: Any) -> None:
        """Add the task's objects to the simulated scene, a ``mujoco.MjSpec``."""

    @property
    def limit(self) -> tuple[float, ...]:
        return (0.1, 0.1, 0.1, 0.2, 0.2, 0.2)[: len(self.home())]

    def start(self, key: jax.Array) -> jax.Array:
        return jnp.array(self.home())

    def anywhere(self, key: jax.Array) -> jax.Array:
        low, high = self._corners()
        return jax.random.uniform(key, low.shape, minval=low, maxval=high)

    def confine(self, state: jax.Array) -> jax.Array:
        low, high = self._corners()
        # Unlike clip, this passes the whole gradient on at a wall, so that a plan can leave it again.
        return jnp.where(state < low, low, jnp.where(state > high, high, state))

    def _corners(self) -> Array:
        return np.array([self.safety.low, self.safety.high], np.float32)[:, : len(self.home())]

    def wishes(self, rng: np.random.Generator, count: int) -> Array:
        return np.tile(self.wanted(), (count, 1))

    def first_guesses(self, rng: np.random.Generator, count: int) -> Array:
        return self.expected.uniform(rng, count)

    def paths(self, episodes: Episodes, thetas: Array) -> tuple[Array, Array]:
        """Plans are judged from the start, so that pushing the arm to the goal by hand earns nothing."""
        return super().paths(episodes._replace(states=episodes.states[:, :1]), thetas)

    def assess(self, theta: Array, wish: Array) -> tuple[float, bool]:
        """One estimate's regret, and whether a simulated human is content with it."""
        regret, possible = planner.stakes(self.problem, *(np.array(x, np.float32) for x in (self.home(), theta, wish)))
        return float(regret), float(regret) <= TOLERANCE * float(possible)

    def metrics(self, episodes: Episodes, estimates: Array) -> dict[str, Array]:
        scores = super().metrics(episodes, estimates)
        seconds = PUSH_SECONDS * self._pushes_needed(episodes, estimates)
        return {"regret": scores.pop("regret"), "correction_time": seconds} | scores

    def _pushes_needed(self, episodes: Episodes, estimates: Array) -> Array:
        """How many corrections each simulated human makes before they are content."""
        problem, starts, wishes = self.problem, episodes.states[:, 0], episodes.wishes[:, -1]
        ideal = planner.plans(problem, starts, wishes)
        at_stake = planner.shortfall(problem, ideal, np.broadcast_to(starts[:, None], ideal.shape), wishes)
        pushes, doubting = np.zeros(len(starts)), np.arange(len(starts))
        for thetas in [episodes.guesses, *estimates.swapaxes(0, 1)[:-1]]:
            planned = planner.plans(problem, starts[doubting], thetas[doubting])
            regret = planner.shortfall(problem, ideal[doubting], planned, wishes[doubting])
            doubting = doubting[regret > TOLERANCE * at_stake[doubting]]
            pushes[doubting] += 1
            if not len(doubting):
                break
        return pushes
