"""A gate against the best of its own strategies, on Gymnasium's environments.

Every strategy alone and every gate is scored on the same fresh trials. The default arbiter was tuned on imitations of
the first five tasks, with smaller seeds. It was not tuned on the last two.
"""

import argparse
import math

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

from tutee import catalog
from tutee.gating import Alone, Gate, GatingTask

FIRST_SEED = 1000


class Pendulum(GatingTask):
    """The start decides much of the return. One strategy swings up and balances, and the other only pulls upwards."""

    def make_environment(self):
        return "Pendulum-v1"

    def strategies(self):
        def pull(observation, gain=2.0):
            height, side, rate = observation
            return np.clip([-gain * (math.atan2(side, height) + 0.2 * rate)], -2, 2)

        def swing(observation):
            height, _, rate = observation
            push = math.copysign(5, rate) * (1 - height - rate**2 / 30)
            return pull(observation, 10.0) if height > 0.85 else np.clip([push], -1.2, 1.2)

        return {"poor": pull, "good": swing}

    def state(self, observation):
        height, side, rate = observation
        return int(height > 0) + int(height > 0.8), int(side > 0), int(abs(rate) > 3)


class Lake(GatingTask):
    """Two steps in three slip sideways, and only the goal pays. One strategy heads for it, and one avoids the holes."""

    def make_environment(self):
        return "FrozenLake-v1"

    def strategies(self):
        routes = {"bold": "1210101021100220", "careful": "0333000031000210"}
        return {name: lambda cell, route=route: int(route[cell]) for name, route in routes.items()}

    def state(self, observation):
        return int(observation)


class Pole(GatingTask):
    """Three rules for CartPole, of which only one looks at both the angle and its rate."""

    def make_environment(self):
        return gymnasium.make("CartPole-v1", max_episode_steps=200)

    def strategies(self):
        rules = {"angle": (0, 0, 1, 0), "rate": (0, 0, 0, 1), "both": (0, 0.03, 1, 0.3)}
        return {name: lambda observation, rule=rule: int(observation @ rule > 0) for name, rule in rules.items()}

    def state(self, observation):
        return tuple((observation > 0).tolist())


class Car(GatingTask):
    """Pushing along the motion climbs the hill, and pushing to the right does not."""

    seeks_goal = True

    def make_environment(self):
        return gymnasium.make("MountainCar-v0", max_episode_steps=400)

    def strategies(self):
        return {"right": lambda _: 2, "pump": lambda observation: 2 * int(observation[1] > 0)}

    def state(self, observation):
        return int(observation[0] > -0.5), int(observation[1] > 0)


class Hill(Car):
    """Neither push climbs the hill alone."""

    def strategies(self):
        return {"left": lambda _: 0, "right": lambda _: 2}


class Acrobot(GatingTask):
    """The torque opposes the shoulder's motion, follows it, or follows the elbow's."""

    seeks_goal = True

    def make_environment(self):
        return "Acrobot-v1"

    def strategies(self):
        rules = {"with shoulder": (4, 1), "with elbow": (5, 1), "against shoulder": (4, -1)}
        return {name: lambda seen, at=at, sign=sign: 2 * int(sign * seen[at] > 0) for name, (at, sign) in rules.items()}

    def state(self, observation):
        return tuple((observation[[0, 1, 4, 5]] > 0).tolist())


class Cliff(GatingTask):
    """A slippery cliff, where a fall costs 100. One strategy hugs the edge, and one never steps along it."""

    def make_environment(self):
        return gymnasium.make("CliffWalking-v1", is_slippery=True, max_episode_steps=200)

    def strategies(self):
        up, right, down, left = range(4)

        def edge(cell):
            return up if cell == 36 else down if cell % 12 == 11 else right

        def wary(cell):
            return left if cell == 36 else right if cell < 24 or cell % 12 == 11 else up

        return {"edge": edge, "wary": wary}

    def state(self, observation):
        return int(observation) // 12, int(observation) % 12 // 4


TASKS = {task.__name__: task for task in (Pendulum, Lake, Pole, Car, Hill, Acrobot, Cliff)}


def trained(task, arbiter, seed):
    gate = Gate(task, arbiter, {}, seed)
    course = task.course(gate.strategies)
    for trial in range(arbiter.steps):
        gate.run_trial(course, seed * arbiter.steps + trial)
    return gate


def score(gate, episodes):
    return gate.task.evaluate(gate, episodes, 0).metrics["return"].mean


def best_single(task, episodes):
    return max(score(Gate(task, Alone(strategy=name), {}), episodes) for name in task.strategies())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--method", default="replay")
    parser.add_argument("--experiments", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=200)
    given = parser.parse_args()
    print("| Task | Best strategy alone | Gates: mean | Worst gate | Within 10%, or better |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in given.tasks:
            task, arbiter = TASKS[name](), catalog.find("method", given.method)()
            best, seeds = best_single(task, given.episodes), range(FIRST_SEED, FIRST_SEED + given.experiments)
            gates = np.array([score(trained(task, arbiter, seed), given.episodes) for seed in seeds])
            near = f"{(gates >= best - 0.1 * abs(best)).sum()} of {len(gates)}"
            print(f"| {name} | {best:.3g} | {gates.mean():.3g} | {gates.min():.3g} | {near} |", flush=True)
