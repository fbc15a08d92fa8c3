"""What an arm's task declares, and how its lessons are scored."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.corrections import planner
from tutee.corrections.arm_settings import ArmSettings
from tutee.corrections.arms.guard import STRAY
from tutee.corrections.humans import Episodes
from tutee.errors import InputError

PUSH_SECONDS = 0.6
"""How long a simulated human's push lasts."""
TOLERANCE = 0.05
"""A simulated human is content with a regret of this share of what their ideal plan gains over standing still."""


class ArmDefinition(ArmSettings):
    """The part of an ``ArmTask`` that needs no simulated arm."""

    waypoints = 20
    default_episodes = 500

    @abstractmethod
    def home(self) -> tuple[float, ...]:
        """The pose from which the arm starts: three numbers if the hand is to stay upright, else six."""

    @abstractmethod
    def wanted(self) -> tuple[float, ...]:
        """The weights that the person is asked to teach, against which a lesson is scored."""

    def instruction(self) -> str:
        """The same wish in words, which the lesson's page shows to the person."""
        weights = dict(zip(self.problem.names, self.wanted(), strict=True))
        groups = {"more": [x for x in weights if weights[x] > 0], "less": [x for x in weights if weights[x] < 0]}
        wishes = [f"{side} “{'”, “'.join(names)}”" for side, names in groups.items() if names]
        return f"Teach the arm that you want {', and '.join(wishes) or 'nothing in particular'}."

    def dress(self, spec: Any) -> None:
        """Add the task's objects to the simulated scene, a ``mujoco.MjSpec``."""

    @property
    def limit(self) -> tuple[float, ...]:
        usual, given = (0.1 * self.arm_size, 0.2), self.action_limit or ()
        metres, radians = (*given, *usual[len(given) :])
        return ((metres,) * 3 + (radians,) * 3)[: len(self.home())]

    def check(self) -> None:
        super().check()
        if self.action_limit and type(self).limit is not ArmDefinition.limit:
            raise InputError(f"{type(self).__name__} declares its own limit. Change that, and leave out action_limit.")
        if self.robot or self.workspace:
            home, (low, high) = np.array(self.home()[:3]), self._corners()[:, :3]
            if np.abs(np.clip(home, low, high) - home).max() > STRAY * min(self.arm_size, 1) / 2:
                raise InputError(
                    f"{type(self).__name__} starts at {home.round(2)}, outside the workspace, which runs from "
                    f"{low.round(2)} to {high.round(2)}. Move its home, or give another --workspace."
                )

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
        return np.array([self.arm_limits.low, self.arm_limits.high], np.float32)[:, : len(self.home())]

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
