"""The robot car in closed loop: it predicts the human from its estimate, and gives way only if it must."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Canvas, seed_stream
from tutee.arrays import Array
from tutee.corrections import Learner, Person, Problem, compiled, draw_weights, push, push_once
from tutee.figures import BLUE, ORANGE, Replay
from tutee.tasks.highway_cars import HUMAN_SPEEDS, LEFT_LANE, NORTH, RIGHT_LANE, ROBOT_SPEEDS, drive

STEPS, HORIZON = 50, 20
CAR = np.array([2.0, 4.0])
"""Width and length, in metres."""
MARGIN = np.array([4.5, 8.0])
"""The distances across and along the road within which a plan counts as dangerous."""
MANOEUVRES = np.array([(lane, boost) for boost in (0.0, 0.5) for lane in (LEFT_LANE, RIGHT_LANE)], np.float32)
"""A lane to keep to, and an acceleration."""


class Drive(NamedTuple):
    """At each step: the state, θ, and the paths that the robot expects of the human and plans for itself."""

    states: Array
    thetas: Array
    expected: Array
    wish: Array

    @property
    def collided(self) -> bool:
        return bool((np.abs(self.states[:, :2] - self.states[:, 4:6]) < CAR).all(axis=1).any())


def _advance(problem: Problem, state: Any, manoeuvre: Any, action: Any) -> jax.Array:
    heading = NORTH - jnp.clip(0.12 * (manoeuvre[0] - state[4]), -0.7, 0.7)
    robot = drive(state[4:], jnp.clip(2 * (heading - state[6]), -0.5, 0.5), manoeuvre[1], ROBOT_SPEEDS)
    return jnp.stack([*drive(state[:4], action[0], action[1], HUMAN_SPEEDS), *robot])


_advance_once = compiled(_advance)


@compiled
def _decide(problem: Problem, state: Any, theta: Any) -> Any:
    """The manoeuvre that travels least among those that keep clear of the predicted human, and that prediction."""

    def foresee(manoeuvre: jax.Array) -> jax.Array:
        def step(state: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
            action = push(problem, Person(), state, theta, menu=None, whims=0.0, slip=0.0)
            following = _advance(problem, state, manoeuvre, action)
            return following, following

        return jax.lax.scan(step, state, length=HORIZON)[1]

    paths = jax.vmap(foresee)(jnp.asarray(MANOEUVRES))
    danger = jnp.maximum(1 - (jnp.abs(paths[..., :2] - paths[..., 4:6]) / MARGIN).max(axis=-1), 0).sum(axis=1)
    travel = paths[..., 7].sum(axis=1) + 0.5 * jnp.abs(MANOEUVRES[:, 0] - state[4])
    choice = jnp.argmin(travel + 300 * danger)
    return jnp.asarray(MANOEUVRES)[choice], paths[choice]


def drives(learner: Learner, count: int, seed: int, plans: bool = True) -> list[Drive]:
    """The evaluation's first drivers, followed for longer. Without ``plans``, the robot coasts in its lane."""
    task, own = learner.task, Learner(learner.task, learner.rule)
    problem, episodes, results = task.problem, task.episodes(count, seed), []
    steady = task.replace({"noise": 0.0, "bias": 0.0, "strength": 1.0, "human": "greedy", "wrong": 0, "silent": 0})
    for number, (state, wishes) in enumerate(zip(episodes.states[:, 0], episodes.wishes, strict=True)):
        own.reset()
        rows, rng = [], np.random.default_rng(seed_stream(seed, f"drive {number}"))
        for step in range(STEPS):
            manoeuvre, expected = _decide(problem, state, own.theta)
            rows.append((state, own.theta, expected))
            # The rules know only a robot that coasts ahead in its lane, so learning ends with the episode. So does
            # the noise, which is one-sided and would in time steer any driver off the road.
            if step < task.corrections:
                action, _ = push_once(problem, task.person(), state, wishes[step], rng)
                own.update(state, action)
            else:
                action, _ = push_once(problem, steady.person(), state, wishes[-1], rng, steady.habits())
            state = np.asarray(_advance_once(problem, state, manoeuvre if plans else MANOEUVRES[0], action))
        results.append(Drive(*map(np.array, zip(*rows, strict=True)), wishes[-1]))  # type: ignore[call-arg]
    return results


def replay(learner: Learner, episodes: int, seed: int, width: int) -> Replay:
    driven = drives(learner, episodes, seed)

    def draw(frame: int) -> Array:
        (states, thetas, expected, wish), step = driven[frame // STEPS], frame % STEPS
        state, canvas = states[step], Canvas(width)
        middle = (state[1] + state[5]) / 2

        def placed(points: Any) -> Array:
            """The road runs to the right."""
            return np.asarray(13 * (np.asarray(points)[..., ::-1] - [middle, 60.0]) + [400, 430])

        canvas.polygon([(0, 255), (1000, 255), (1000, 605), (0, 605)], "#c9cfd9")
        for x in (50, 70):
            canvas.line(placed([(x, middle - 50), (x, middle + 50)]), "white", 3)
        for y in 8 * np.arange(middle // 8 - 5, middle // 8 + 8):
            canvas.line(placed([(60, y), (60, y + 4)]), "white", 4)
        for first, colour, name in ((0, ORANGE, "simulated human"), (4, BLUE, "robot")):
            x, y, heading, _ = state[first : first + 4]
            axes = np.array([[np.sin(heading), -np.cos(heading)], [np.cos(heading), np.sin(heading)]])
            canvas.dots(placed(expected[step][:, first : first + 2]), colour + "90", 3)
            canvas.polygon(placed([x, y] + CAR / 2 * [(1, 1), (1, -1), (-1, -1), (-1, 1)] @ axes), colour)
            canvas.text((20, 40 + 8 * first), name, colour)
        canvas.text((20, 120), "Dots: what the robot expects of the human, and its own plan")
        draw_weights(canvas, learner.problem.names, thetas[step], wish)
        return canvas.pixels()

    return Replay(episodes * STEPS, 0.08, draw)
