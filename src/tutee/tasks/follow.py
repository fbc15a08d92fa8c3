"""A unicycle keeps a weaving leader in view with a CBF-CLF-QP, whose rates are tuned as it drives."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Tuned, foresight, setting
from tutee.figures import INK, ORANGE, YELLOW, Area, Line, Points

PERIOD, NEAREST, FARTHEST, HALF_VIEW = 0.05, 0.3, 2.0, np.radians(30)


class Follow(foresight.ForesightTask):
    """The controller acts at 100 Hz, and is predicted and tuned at 20 Hz."""

    bounds: bool = setting(True, "limit the follower's speed and rate of turn")
    limits: tuple[float, float] = setting((3.0, 2.5), "those limits, in m/s and rad/s; the source's are 3,4", above=0)
    overestimate: float = setting(1.0, "the model's leader is so many times too fast; the source's is 1.25", above=0)
    probability: float | None = setting(
        0.95, "that the QP is feasible, at each step; none holds its margin in expectation", low=0.5, high=0.9999
    )

    states, actions = ("x", "y", "heading", "leader_x", "leader_y"), ("speed", "turn")
    length, substeps, exploration = 100, 5, 0.5
    default_episodes = 30
    particles = 500
    view = (-0.6, 6.0, -1.5, 1.9)

    def drift(self, state: Any, time: Any) -> Any:
        return jnp.concatenate([jnp.zeros(3), self.overestimate * _leader_velocity(time)])

    def gain(self, state: Any, time: Any) -> Any:
        return jnp.array([[jnp.cos(state[2]), 0], [jnp.sin(state[2]), 0], [0, 1], [0, 0], [0, 0]])

    def barriers(self, state: Any, time: Any) -> Any:
        """Not too far, not too near, and within the field of view."""
        ahead, aside = _seen(state)
        square, edge = ahead**2 + aside**2, np.cos(HALF_VIEW)
        return jnp.stack([FARTHEST**2 - square, square - NEAREST**2, (ahead / jnp.sqrt(square) - edge) / (1 - edge)])

    def lyapunov(self, state: Any, time: Any) -> Any:
        return (jnp.linalg.norm(state[3:] - state[:2]) - (NEAREST + FARTHEST) / 2) ** 2

    def nominal(self, state: Any, time: Any) -> Any:
        ahead, aside = _seen(state)
        return jnp.stack([2 * ahead, 2 * jnp.arctan2(aside, ahead)])

    def dynamics(self, state: Any, action: Any, time: Any) -> tuple[Any, Any]:
        drift = self.drift(state, time)
        variance = (PERIOD / 8) ** 2 * (drift**2).sum() * np.array([0, 0, 0, 1, 1])
        return state + PERIOD * (drift + (self.gain(state, time) * action).sum(1)), variance

    def plant(self, state: jax.Array, action: jax.Array, time: jax.Array, key: jax.Array) -> Any:
        velocity = _leader_velocity(time)
        velocity += jnp.linalg.norm(velocity) / 8 * jax.random.normal(key, (2,))
        return state + PERIOD / self.substeps * (self.gain(state, time) @ action).at[3:].set(velocity)

    def problem(self) -> foresight.Problem:
        limits = np.array(self.limits) if self.bounds else np.inf
        controller = foresight.BarrierQP(
            self.drift, self.gain, self.barriers, self.lyapunov, (-limits, limits), self.nominal, rates=[0.3] * 3
        )
        return foresight.Problem(
            self.dynamics,
            controller,
            lambda x, u, t: self.lyapunov(x, t) - 2 * self.barriers(x, t)[2],
            horizon=20,
            parameters=controller.parameters(PERIOD),
            period=PERIOD,
            feasibility=self.probability,
        )

    def start(self, key: jax.Array) -> Any:
        return jnp.array([0, 0, 0, 0.4, 0])

    def features(self, state: jax.Array, action: jax.Array, time: jax.Array) -> Any:
        return jnp.append(self.gain(state, time)[:3] @ action, jnp.sin(4 * jnp.pi * time + np.array([0, np.pi / 2])))

    @property
    def tuned(self) -> Tuned:
        return {"foresee": {"updates": 1, "warm_up": 20, "clearance": 0.15, "line_search": False}}

    def position(self, state: Any, time: Any) -> Any:
        """The leader, since that is what is uncertain."""
        return state[3:]

    def sketch(self, state: Any, time: float) -> Sequence[Line | Points | Area]:
        angles = state[2] + np.linspace(-HALF_VIEW, HALF_VIEW, 16)
        rays = np.stack([np.cos(angles), np.sin(angles)])
        sector = state[:2, None] + np.concatenate([FARTHEST * rays, NEAREST * rays[:, ::-1]], axis=1)
        follower, leader = (
            Points(state[:1], state[1:2], colour=INK, size=8),
            Points(state[3:4], state[4:], colour=ORANGE, size=6),
        )
        return [Area(sector[0], sector[1], colour=YELLOW), follower, leader]


def _leader_velocity(time: Any) -> Any:
    return jnp.stack([2.0, 2.5 * jnp.sin(4 * jnp.pi * time)])


def _seen(state: Any) -> tuple[Any, Any]:
    """The leader in the follower's frame."""
    east, north = state[3:] - state[:2]
    sine, cosine = jnp.sin(state[2]), jnp.cos(state[2])
    return cosine * east + sine * north, cosine * north - sine * east
