"""A car with uncertain dynamics plans its way past an obstacle."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tutee import foresight
from tutee.foresight import Area, Points
from tutee.settings import setting

PERIOD, GOAL, CENTRE, RADIUS = 0.05, np.array([2.0, 2.0]), np.array([0.7, 1.0]), 0.6


class Obstacle(foresight.ForesightTask):
    """The plan is a list of actions, followed without feedback."""

    probability: float | None = setting(
        0.95, "of clearing the obstacle, at each step; none clears it in expectation", low=0.5, high=0.999
    )
    bound: Literal["gaussian", "cantelli"] = setting("gaussian", "cantelli holds for any distribution, and is wider")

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

        options = {"bound": self.bound} if self.probability else {}
        return foresight.Problem(
            self.dynamics,
            foresight.open_loop(PERIOD),
            lambda x, u, t: 100 * ((x[:2] - GOAL) ** 2).sum() + u @ u,
            [foresight.constraint(obstacle, self.probability, **options)],
            horizon=self.length,
            parameters=foresight.Bounded(np.zeros((self.length, 2)), -3, 3),
            period=PERIOD,
            final_cost=lambda x, t: 100 * ((x[:2] - GOAL) ** 2).sum(),
        )

    def start(self, key: jax.Array) -> Any:
        return jnp.array([-0.5, -0.5, 0, 0])

    def tuned(self, method: str) -> Mapping[str, Any]:
        return {"rate": 0.3, "radius": 3.0, "warm_up": 100} if method == "foresee" else {}

    def scenery(self) -> Sequence[Area | Points]:
        return [
            foresight.circle(CENTRE, RADIUS, "obstacle"),
            Points(GOAL[:1], GOAL[1:], "goal", colour="#e8701e", size=8),
        ]
