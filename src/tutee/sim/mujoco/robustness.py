"""A policy's score against each randomised parameter, inside its range and beyond."""

import contextlib
from collections.abc import Mapping

import numpy as np

from tutee.figures import Area, Chart, Line
from tutee.sim.environment import evaluation_seeds
from tutee.sim.mujoco.definition import Definition
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.sim.rollout import outcomes
from tutee.statistics import estimate

VALUES, EPISODES = 7, 60


def charts(variants: Mapping[str, Definition], learned: object) -> list[Chart]:
    """A chart for each parameter, with a line for each variant. Every value meets the same episodes."""
    # A task with long episodes evaluates few, and so does this.
    drawn, episodes = [], min(max(next(iter(variants.values())).default_episodes // 8, 16), EPISODES)
    for name, variation in next(iter(variants.values())).physics.items():
        values, lines = variation.wider(VALUES), []
        for label, single in variants.items():
            environment, agent = single.driven_by(learned, VALUES * episodes)
            with contextlib.closing(environment):
                inner = environment.unwrapped
                assert isinstance(inner, MujocoEnvironment) and inner.randomiser
                inner.randomiser.pinned = {name: values.repeat(episodes)}
                results = outcomes(environment, agent, evaluation_seeds(0, episodes) * VALUES)
            metric = "success" if "success" in results else "return"
            mean, low, high = np.array([estimate(row) for row in results[metric].reshape(VALUES, episodes)]).T
            lines.append(Line(values, mean, label or metric, low, high))
        heights = [0, 1] if metric == "success" else [min(x.low.min() for x in lines), max(x.high.max() for x in lines)]
        corners = [variation.low, variation.high, variation.high, variation.low], np.repeat(heights, 2)
        layers: list[Line | Area] = [*lines, Area(*corners, "trained range", "#9aa3b0")]
        caption = f"{episodes} episodes at each value, with the other parameters drawn from their ranges."
        title = f"{metric.capitalize()} against {name}"
        drawn.append(Chart(title, f"{name} ({variation.unit})", metric, layers, caption, share_y=metric == "success"))
    return drawn
