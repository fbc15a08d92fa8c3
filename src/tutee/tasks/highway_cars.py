"""The highway's lanes, and how a car moves on it."""

import jax.numpy as jnp
import numpy as np

from tutee.arrays import Tensor

NORTH = np.pi / 2
LEFT_LANE, RIGHT_LANE = 55.0, 65.0
HUMAN_SPEEDS, ROBOT_SPEEDS = (0.0, 1.75), (0.75, 1.5)
FRICTION = 0.06


def drive(car: Tensor, steer: Tensor, accelerate: Tensor, speeds: tuple[float, float]) -> tuple[Tensor, ...]:
    """One step of a kinematic bicycle."""
    x, y, heading, speed = car
    slip = jnp.arctan(0.5 * jnp.tan(steer))
    following = jnp.clip(speed + accelerate - FRICTION, *speeds)
    turned, travelled = heading + (speed + following) * jnp.sin(slip) / 8, (speed + following) / 2
    course = (heading + turned) / 2 + slip
    return x + travelled * jnp.cos(course), y + travelled * jnp.sin(course), turned, following
