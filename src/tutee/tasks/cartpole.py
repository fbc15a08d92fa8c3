"""A cart swings its pole up from random policy parameters, learning as it goes, on a short track."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Tuned, foresight, setting
from tutee.figures import GREY, INK, ORANGE, Area, Line, Metric, Points

FORCE, BASES, PERIOD = 10.0, 50, 0.04
POLES = {"long": (0.7, 0.325, 0.5, 0.0, 9.8), "short": (0.5, 0.5, 0.25, 0.1, 9.81)}
"""The cart's mass, the pole's mass and half-length, the cart's friction, and gravity."""


class CartPole(foresight.ForesightTask):
    """The angle is 0 when the pole hangs, and is never wrapped."""

    bounds: bool = setting(True, "keep the cart on its track")
    track: float = setting(1.5, "how far that reaches to either side, in m", low=0.3)
    probability: float | None = setting(
        0.95, "of that, at each step; none holds it in expectation", low=0.5, high=0.9999
    )
    pole: Literal["long", "short"] = setting("long", "the source's cart and pole, or PILCO's")

    states, actions = ("x", "v", "angle", "spin"), ("force",)
    length, trial_length, exploration = 150, 75, 6.0
    default_episodes = 10
    view = (-2.7, 2.7, -1.2, 1.3)
    meanings = {
        "upright": Metric("episodes with the pole within 0.3 rad of upright for the last second", "", "higher", 0.9),
        "violation": Metric("episodes in which the cart leaves the track", better="lower"),
        "swung_up": Metric("episodes in which the pole ever comes within 0.3 rad of upright", better="higher"),
        "reach": Metric("the cart's greatest distance from the middle of the track", "m", limits=(0, None)),
    }

    def derivative(self, state: Any, force: Any) -> Any:
        cart, pole, half, friction, gravity = POLES[self.pole]
        _, speed, angle, spin = state
        sine, cosine = jnp.sin(angle), jnp.cos(angle)
        push = (force - friction * speed + pole * half * spin**2 * sine) / (cart + pole)
        turn = -(gravity * sine + push * cosine) / (half * (4 / 3 - pole * cosine**2 / (cart + pole)))
        return jnp.stack([speed, push - pole * half * turn * cosine / (cart + pole), spin, turn])

    def dynamics(self, state: Any, action: Any, time: Any) -> tuple[Any, Any]:
        """A midpoint step, uncertain by 5% of its own size."""
        change = PERIOD * self.derivative(state + PERIOD / 2 * self.derivative(state, action[0]), action[0])
        return state + change, 1e-4 * PERIOD**2 + (0.05 * change) ** 2

    def policy(self, parameters: Any, state: Any, time: Any) -> Any:
        """A sum of radial basis functions, squashed."""
        seen = jnp.stack([state[0], state[1], state[3], jnp.sin(state[2]), jnp.cos(state[2])])
        distances = (((seen[:, None] - parameters["centres"]) / parameters["lengths"][:, None]) ** 2).sum(0)
        return FORCE * jnp.tanh((parameters["weights"] * jnp.exp(-distances)).sum() / FORCE)

    def random_parameters(self, key: jax.Array) -> Any:
        draws = jax.random.uniform(key, (5, BASES), minval=-1)
        angles = jnp.pi * draws[3]
        centres = jnp.stack([1.5 * draws[0], 3 * draws[1], 8 * draws[2], jnp.sin(angles), jnp.cos(angles)])
        return {"centres": centres, "weights": 2 * draws[4], "lengths": foresight.Positive([4, 8, 10, 1, 1])}

    def cost(self, state: Any, action: Any, time: Any) -> Any:
        """The pole's angle from upright, and its energy's distance from that of standing still there."""
        _, _, half, _, gravity = POLES[self.pole]
        tilt = _tilt(state[2])
        energy = 2 * half * state[3] ** 2 / (3 * gravity) + jnp.cos(tilt) - 1
        return 1 - jnp.exp(-((tilt / 3) ** 2)) + 0.2 * energy**2 + 0.01 * state[1] ** 2 + 0.05 * state[0] ** 2

    def problem(self) -> foresight.Problem:
        sides = np.array([-1, 1])
        constraints = [
            foresight.Constraint(lambda x, t: self.track + sides * x[0], self.probability, name="track"),
            # A horizon that ends on the track, but at speed, leaves the next one no way to stay on it.
            foresight.Constraint(
                lambda x, t: self.track + sides * (x[0] + 0.3 * x[1]), None, on="end", name="room to stop"
            ),
        ]
        return foresight.Problem(
            self.dynamics,
            self.policy,
            self.cost,
            constraints if self.bounds else [],
            horizon=30,
            parameters=self.random_parameters,
            period=PERIOD,
            start_covariance=np.full(4, 0.02**2),
        )

    def start(self, key: jax.Array) -> Any:
        return jnp.zeros(4)

    def outcomes(self, states: jax.Array) -> Mapping[str, Any]:
        """Upright means within 0.3 rad throughout the last second."""
        near = jnp.abs(_tilt(states[:, 2])) < 0.3
        reach = jnp.abs(states[:, 0]).max()
        return {"upright": near[-25:].all(), "violation": reach > self.track, "swung_up": near.any(), "reach": reach}

    def features(self, state: jax.Array, action: jax.Array, time: jax.Array) -> Any:
        return jnp.stack([state[1], state[3], jnp.sin(state[2]), jnp.cos(state[2]), action[0]])

    @property
    def tuned(self) -> Tuned:
        return {"foresee": {"warm_up": 25, "clearance": 0.1, "tolerance": 0.02, "challenge_above": 0.05}}

    def position(self, state: Any, time: Any) -> Any:
        """The pole's tip."""
        length = 2 * POLES[self.pole][2]
        return state[0] + length * jnp.sin(state[2]), -length * jnp.cos(state[2])

    def scenery(self) -> Sequence[Line | Area]:
        stops = [Area.box(x, 1.08 * x, -0.12, 0.12, "end of track") for x in (-self.track, self.track)]
        return [Line([-self.track, self.track], [0, 0], colour=GREY, faint=True), *stops]

    def sketch(self, state: Any, time: float) -> Sequence[Line | Points | Area]:
        cart, length = state[0], 2 * POLES[self.pole][2]
        pole = Line([cart, cart + length * np.sin(state[2])], [0, -length * np.cos(state[2])], colour=ORANGE)
        body = Area.box(cart - 0.16, cart + 0.16, -0.08, 0.08, colour=GREY + "ff")
        return [body, pole, Points([cart], [0], colour=INK)]


def _tilt(angle: Any) -> Any:
    return angle % (2 * jnp.pi) - jnp.pi
