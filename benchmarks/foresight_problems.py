"""The problems of ``foresight_race.py``, which tutee and its peers both import, and how a call is timed."""

import time

import jax.numpy as jnp
import numpy as np


def now():
    """Seconds by the clock, and of CPU time."""
    return np.array([time.perf_counter(), time.process_time()])


def median_seconds(function, cases, repeats=5):
    """Both times for one call: the median over passes through the cases, after one pass that compiles."""
    passes = []
    for _ in range(repeats + 1):
        began = now()
        answers = [function(*case) for case in cases]
        passes.append((now() - began) / len(cases))
    return np.median(passes[1:], 0).tolist(), np.array(answers)


class Puck:
    """A puck, pushed by a bounded force, keeps clear of three discs. Its barriers have relative degree 2."""

    states, actions, degree, rate, limit = 4, 2, 2, 3.0, 4.0
    discs = np.array([[1.0, 0.2], [-0.8, 1.0], [0.0, -1.2]])

    def drift(self, x):
        return jnp.concatenate([x[2:], jnp.zeros(2)])

    def gain(self, x):
        return jnp.eye(4, 2, -2)

    def barriers(self, x):
        return ((x[:2] - self.discs) ** 2).sum(1) - 0.4**2

    def draw(self, random):
        return np.append(random.uniform(-0.4, 0.4, 2), random.uniform(-0.5, 0.5, 2)), random.uniform(-4, 4, 2)


class Arm:
    """A planar arm of seven links, commanded by its joints' rates, keeps every link's end clear of three discs."""

    states, actions, degree, rate, limit = 7, 7, 1, 2.0, 1.5
    discs = np.array([[0.9, 0.75], [1.3, -0.85], [0.4, -0.55]])

    def drift(self, x):
        return jnp.zeros(7)

    def gain(self, x):
        return jnp.eye(7)

    def barriers(self, x):
        angles = jnp.cumsum(x)
        ends = 0.2 * jnp.cumsum(jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1), 0)
        return (((ends[:, None] - self.discs) ** 2).sum(2) - 0.2**2).ravel()

    def draw(self, random):
        return random.uniform(-0.12, 0.12, 7), random.uniform(-1.5, 1.5, 7)


def guard_cases(robot):
    """States and nominal actions."""
    random = np.random.default_rng(0)
    return [robot.draw(random) for _ in range(500)]


GUARDS = {"puck": Puck(), "arm": Arm()}

# The car of the obstacle task.
PERIOD, STEPS, GOAL, CENTRE, RADIUS, LIMIT = 0.05, 40, np.array([2.0, 2.0]), np.array([0.7, 1.0]), 0.6, 3.0
CAR_STARTS = [np.array([-0.5, -0.5, 0, 0]) + 0.1 * one for one in np.random.default_rng(0).normal(size=(3, 4))]


def car_outcome(start, actions, count=100_000):
    """A plan's mean cost for a step and its risk at the worst step, by plain Monte Carlo."""
    random, x, cost, risks = np.random.default_rng(1), np.tile(start, (count, 1)), 0.0, []
    for push, turn in actions:
        cost += 100 * ((x[:, :2] - GOAL) ** 2).sum(1).mean() + push**2 + turn**2
        rate = np.column_stack(
            [x[:, 3] * np.cos(x[:, 2]), x[:, 3] * np.sin(x[:, 2]), np.tile([turn, push], (count, 1))]
        )
        x = x + PERIOD * (1.5 * rate + np.sqrt(0.01 + 0.1 * rate**2) * random.normal(size=x.shape))
        risks.append((np.linalg.norm(x[:, :2] - CENTRE, axis=1) < RADIUS).mean())
    return (cost + 100 * ((x[:, :2] - GOAL) ** 2).sum(1).mean()) / STEPS, max(risks)


class Crane:
    """The crane of ``examples/from_model.py``. It carries a load to its goal, and must keep it within a swing."""

    rope, swing, limit, goal, period, horizon, steps = 2.0, 0.1, 2.0, 4.0, 0.1, 25, 60

    def mean(self, x, u, xp):
        """The next position, speed, angle and spin, as a list. ``xp`` is NumPy, JAX's or CasADi."""
        speed = x[1] + self.period * u[0]
        spin = x[3] - self.period * (9.8 * xp.sin(x[2]) + u[0] * xp.cos(x[2])) / self.rope
        return [x[0] + self.period * speed, speed, x[2] + self.period * spin, spin]

    def variances(self, x, u):
        """The wind grows with the speed. It moves the angle within the step, so no action can undo all of it."""
        speed = x[1] + self.period * u[0]
        gust = 10 * self.period * (0.01 + 0.01 * speed**2) ** 2
        return [0.0, 1e-4 * self.period, self.period**2 * gust, gust]

    def target(self, t):
        return self.goal

    def carry(self, begin, act, seeds):
        """The mean cost of a step, the share of steps that swing too far, and both times for each call.

        Each seed's gusts are the same for every controller.
        """
        costs, swings, calls = [], [], []
        for seed in seeds:
            random, x = np.random.default_rng(seed), np.zeros(4)
            begin(seed)
            for step in range(self.steps):
                began = now()
                u = np.ravel(act(x))
                calls.append(now() - began)
                costs.append((x[0] - self.target(step * self.period)) ** 2)
                x = random.normal(self.mean(x, u, np), np.sqrt(self.variances(x, u)))
                swings.append(abs(x[2]) > self.swing)
        return float(np.mean(costs)), float(np.mean(swings)), np.array(calls)
