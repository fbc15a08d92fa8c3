"""A car with uncertain dynamics plans its way past an obstacle."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Tuned, foresight, setting
from tutee.figures import ORANGE, Area, Points

PERIOD, GOAL, CENTRE, RADIUS = 0.05, np.array([2.0, 2.0]), np.array([0.7, 1.0]), 0.6


class Obstacle(foresight.ForesightTask):
    """The plan is a list of actions, followed without feedback."""

    probability: float | None = setting(
        0.95, "of clearing the obstacle; none clears it in expectation", low=0.5, high=0.999
    )
    over: Literal["step", "path"] = setting("step", "whether that holds at each step, or for the whole path")
    cantelli: bool = setting(False, "keep the wider berth that holds for any distribution")

    states, actions = ("x", "y", "heading", "speed"), ("acceleration", "turn")
    length, exploration = 40, 3.0
    default_method = "plan"
    default_episodes = 10_000
    particles = 20_000
    reported = ("safe_step", "safe_path", "cost")
    view = (-1.3, 3.5, -0.9, 2.7)

    def dynamics(self, state: Any, action: Any, time: Any) -> tuple[Any, Any]:
        rate = self.features(state, action, time)
        return state + PERIOD * 1.5 * rate, PERIOD**2 * (0.01 + 0.1 * rate**2)

    def features(self, state: Any, action: Any, time: Any) -> Any:
        return jnp.stack([state[3] * jnp.cos(state[2]), state[3] * jnp.sin(state[2]), action[1], action[0]])

    def problem(self) -> foresight.Problem:
        def obstacle(state: Any, time: Any) -> Any:
            return ((state[:2] - CENTRE) ** 2).sum() - RADIUS**2

        return foresight.Problem(
            self.dynamics,
            foresight.open_loop(PERIOD),
            lambda x, u, t: 100 * ((x[:2] - GOAL) ** 2).sum() + u @ u,
            [foresight.Constraint(obstacle, self.probability, over=self.over, cantelli=self.cantelli)],
            horizon=self.length,
            parameters=foresight.Bounded(np.zeros((self.length, 2)), -3, 3),
            period=PERIOD,
            final_cost=lambda x, t: 100 * ((x[:2] - GOAL) ** 2).sum(),
        )

    def start(self, key: jax.Array) -> Any:
        return jnp.array([-0.5, -0.5, 0, 0])

    @property
    def tuned(self) -> Tuned:
        return {"foresee": {"learning_rate": 0.3, "warm_up": 100}}

    def scenery(self) -> Sequence[Area | Points]:
        return [
            Area.disc(CENTRE, RADIUS, "obstacle"),
            Points(GOAL[:1], GOAL[1:], "goal", colour=ORANGE, size=8),
        ]
