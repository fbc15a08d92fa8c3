"""A planar quadrotor flies along a slanted ceiling to its goal, in gusts, tuning three gains as it goes."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Tuned, foresight, setting
from tutee.figures import INK, ORANGE, RED, Area, Line, Metric, Points

MASS, INERTIA, ARM, GRAVITY, THRUST, PERIOD = 0.027, 1.4e-5, 0.028, 9.8, 0.2, 0.1
GOAL = np.array([0.0, 1.0])


class Quadrotor(foresight.ForesightTask):
    """Start and goal both lie 0.1 m below the ceiling z = 1.1 + x."""

    probability: float | None = setting(
        0.95, "of staying below the ceiling, at each step; none holds it in expectation", low=0.5, high=0.9999
    )
    gust: float = setting(0.1, "standard deviation of the wind's acceleration, in m/s²", low=0)

    states, actions = ("x", "z", "pitch", "x_speed", "z_speed", "pitch_rate"), ("left", "right")
    length, exploration = 30, 3e-4
    default_episodes = 100
    view = (-1.4, 0.9, -0.3, 1.4)
    meanings = {
        "success": Metric("episodes that end within 0.1 m of the goal", "", "higher", 0.9),
        "distance": Metric("from the goal, at the end", "m", "lower", limits=(0, None)),
    }

    def derivative(self, state: Any, thrusts: Any, heavier: float) -> Any:
        lift, turn = thrusts.sum() / (heavier * MASS), ARM * (thrusts[1] - thrusts[0]) / (heavier * INERTIA)
        return jnp.append(state[3:], jnp.stack([lift * jnp.sin(state[2]), lift * jnp.cos(state[2]) - GRAVITY, turn]))

    def dynamics(self, state: Any, action: Any, time: Any, heavier: float = 1.0) -> tuple[Any, Any]:
        """Two midpoint steps, and a gust that lasts for both."""
        for _ in range(2):
            state += (
                PERIOD
                / 2
                * self.derivative(state + PERIOD / 4 * self.derivative(state, action, heavier), action, heavier)
            )
        pushed = self.gust * np.kron([[PERIOD**2 / 2], [PERIOD]], np.diag([1.0, 1.0, 2.0]))
        return state, pushed @ pushed.T + 1e-8 * np.eye(6)

    def prior(self, state: Any, action: Any, time: Any) -> tuple[Any, Any]:
        """A learned model starts from a craft that is half as heavy again."""
        return self.dynamics(state, action, time, heavier=1.5)

    def features(self, state: Any, action: Any, time: Any) -> Any:
        return jnp.stack([state[2], state[5], action.sum(), action[1] - action[0]])

    def policy(self, gains: Any, state: Any, time: Any) -> Any:
        """A spring to the goal, a damper and a push from the ceiling give a force; an attitude loop points at it."""
        away = jnp.tanh(0.01 / jnp.maximum(ceiling(state, time), 1e-3)) * np.array([1, -1]) / 2**0.5
        force = -gains[0] * (state[:2] - GOAL) - gains[1] * state[3:5] + gains[2] * away + np.array([0, MASS * GRAVITY])
        lift = force[0] * jnp.sin(state[2]) + force[1] * jnp.cos(state[2])
        moment = INERTIA * (-60 * (state[2] - jnp.arctan2(force[0], force[1])) - 10 * state[5])
        # Lift gives way first, so that a saturated rotor never costs the attitude.
        spread = jnp.clip(moment / ARM / 2, -THRUST / 2, THRUST / 2)
        return jnp.clip(lift / 2, jnp.abs(spread), THRUST - jnp.abs(spread)) + np.array([-1, 1]) * spread

    def problem(self) -> foresight.Problem:
        return foresight.Problem(
            self.dynamics,
            self.policy,
            lambda x, u, t: 2 * ((x[:2] - GOAL) ** 2).sum() + 0.2 * (x[3:5] ** 2).sum(),
            [foresight.Constraint(ceiling, self.probability)],
            horizon=15,
            parameters=foresight.Positive([0.09, 0.05, 0.4], 0.001, 1.0),
            period=PERIOD,
            final_cost=lambda x, t: 8 * ((x[:2] - GOAL) ** 2).sum(),
        )

    def start(self, key: jax.Array) -> Any:
        return jnp.array([-1.0, 0, 0, 0, 0, 0])

    def outcomes(self, states: jax.Array) -> Mapping[str, Any]:
        distance = jnp.linalg.norm(states[-1, :2] - GOAL)
        return {"success": distance < 0.1, "distance": distance}

    @property
    def tuned(self) -> Tuned:
        return {"foresee": {"clearance": 0.01}}

    def scenery(self) -> Sequence[Area | Points]:
        above = Area([-1.4, 0.3, -1.4], [-0.3, 1.4, 1.4], "ceiling", RED)
        return [above, Points(GOAL[:1], GOAL[1:], "goal", colour=ORANGE, size=8)]

    def sketch(self, state: Any, time: float) -> Sequence[Line | Points]:
        ends = state[:2, None] + 0.06 * np.outer([np.cos(state[2]), -np.sin(state[2])], [-1, 1])
        return [Line(ends[0], ends[1], colour=INK), Points(ends[0], ends[1], colour=INK, size=5)]


def ceiling(state: Any, time: Any) -> Any:
    return 1.1 + state[0] - state[1]
