"""A robot car watches the driver behind it, to learn whether they will tailgate or change lane and pass.

A car is (x, y, heading, speed), and the state holds the human's and then the robot's. A "correction" is the
human's control: steering and acceleration. The features read that control, and the task has its own rule g.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Tuned
from tutee.arrays import Array
from tutee.corrections import CorrectionTask, Episodes, Learner, Prior, direction, require_learner
from tutee.figures import Metric, Replay
from tutee.tasks import highway_driving
from tutee.tasks.highway_cars import HUMAN_SPEEDS, LEFT_LANE, NORTH, ROBOT_SPEEDS, drive

NAMES = ("keep the gap", "hold back", "change lane")
LEVELS = np.linspace(-0.5, 0.5, 5, dtype=np.float32)


def _widening(human: Any, robot: Any, accelerate: Any, robot_accelerates: float) -> Any:
    """D: half the growth of the gap over the next step."""
    gap = robot[1] - human[1]
    closing = robot[3] * jnp.sin(robot[2]) + robot_accelerates - human[3] * jnp.sin(human[2]) - accelerate
    return (jnp.abs(gap + closing) - jnp.abs(gap)) / 2


def _costs(human: Any, robot: Any, steer: Any, accelerate: Any) -> tuple[Any, ...]:
    """The human's cost features. They assume that the robot accelerates as hard as it can."""
    push, has_left = jnp.minimum(0.25, accelerate), (human[0] < 53) | (human[0] > 63)
    turn = jnp.where(has_left, jnp.abs(NORTH - human[2] - steer), steer)
    return _widening(human, robot, accelerate, 1.5) ** 2, push * jnp.abs(push), turn


class Highway(CorrectionTask):
    """The robot coasts while it learns, and collisions are ignored, as in the source. The replay lets it plan."""

    noise = 0.1
    corrections = 10

    limit = (0.5, 0.5)
    expected = Prior([(1, 1, 0.1), (0.1, -1, 1)], low=(0, -np.inf, 0), high=(1.5, np.inf, 1.5))

    def start(self, key: jax.Array) -> jax.Array:
        return _start(key, 25)

    def anywhere(self, key: jax.Array) -> jax.Array:
        return _start(key, 35)

    def dynamics(self, state: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.stack(
            [*drive(state[:4], action[0], action[1], HUMAN_SPEEDS), *drive(state[4:], 0.0, 0.0, ROBOT_SPEEDS)]
        )

    def observe(self, state: jax.Array) -> jax.Array:
        return jnp.stack([state[0], state[5] - state[1], state[2], state[3], state[7]])

    def gains(self, state: jax.Array, action: jax.Array) -> Mapping[str, Any]:
        idle, acting = _costs(state[:4], state[4:], 0.0, 0.0), _costs(state[:4], state[4:], *action)
        return {name: before - after for name, before, after in zip(NAMES, idle, acting, strict=True)}

    def gradient(self, state: jax.Array, action: jax.Array) -> Mapping[str, Any]:
        human, robot, (steer, accelerate) = state[:4], state[4:], action
        turn = jnp.where(human[0] - robot[0] > 8, jnp.abs(NORTH - human[2] - steer), steer)
        terms = _widening(human, robot, accelerate, 0.0) ** 2, jnp.minimum(0.25, -accelerate) ** 2, -turn
        return dict(zip(NAMES, terms, strict=True))

    def choices(self, state: jax.Array, menu: jax.Array) -> tuple[jax.Array, Mapping[str, Any]]:
        """The human looks three steps ahead, over a grid of four numbers. Step k uses (wₖ, wₖ₊₁), as in the source."""

        def total(w: Any) -> list[Any]:
            human, robot, steps = tuple(state[:4]), tuple(state[4:]), []
            for steer, accelerate in itertools.pairwise(w):
                steps.append(_costs(human, robot, steer, accelerate))
                human, robot = drive(human, steer, accelerate, HUMAN_SPEEDS), drive(robot, 0.0, 1.5, ROBOT_SPEEDS)
            return [sum(terms) for terms in zip(*steps, strict=True)]

        # An open grid computes each early step once, not once for every later choice.
        grid = np.meshgrid(*[LEVELS] * 4, indexing="ij", sparse=True)
        costs = [jnp.broadcast_to(cost, (len(LEVELS),) * 4).ravel() for cost in total(grid)]
        w = [values.ravel() for values in np.broadcast_arrays(*grid)]
        actions = jnp.stack([w[0] + w[2], w[1] + w[3]], axis=1) / 2
        # The middle of the grid is doing nothing.
        return actions, {name: cost[len(cost) // 2] - cost for name, cost in zip(NAMES, costs, strict=True)}

    def disturbance(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        # The source's noise is one-sided.
        return rng.random(shape)

    def any_guesses(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform((0, -1, 0), 1, (count, 3))

    meanings = {"published_error": Metric("error as StROL's code computes it, which never reaches 0", better="lower")}

    def metrics(self, episodes: Episodes, estimates: Array) -> dict[str, Array]:
        # The source scales the estimate's unit vector by the wish's largest weight, so even θ* has an error.
        wishes = episodes.wishes[:, -1]
        scaled = np.abs(wishes).max(axis=1, keepdims=True) * direction(estimates[:, -1])
        published = np.linalg.norm(direction(wishes) - scaled, axis=1)
        return super().metrics(episodes, estimates) | {"published_error": published}

    @property
    def tuned(self) -> Tuned:
        term = {"steps": 1000, "hidden": (256, 128, 64, 32), "candidates": 500}
        return {
            "e2e": term,
            "strol": term | {"cap": True},
            "recurrent": {"steps": 1600, "batch": 128, "reuse": 20},
            "mof": {"threshold": 0.5},
        }

    def replay(self, learned: Learner, episodes: int, seed: int, width: int) -> Replay:
        return highway_driving.replay(require_learner(learned), episodes, seed, width)


def _start(key: jax.Array, beyond_human: int) -> jax.Array:
    human, robot = jax.random.randint(key, (2,), np.array([20, 40]), np.array([beyond_human, 50]))
    return jnp.array([LEFT_LANE, human, NORTH, 1.5, LEFT_LANE, robot, NORTH, 1.5])
