"""A quadrotor in three dimensions, with 12 states and no tuned settings: tutee train benchmarks/drone.py:Drone"""

import jax.numpy as jnp
import numpy as np

from tutee import foresight

PERIOD, GRAVITY, GOAL, INERTIA = 0.04, 9.8, np.array([2.0, 1.0, 1.5]), np.array([1.0, 1.0, 2.0])


class Drone(foresight.ForesightTask):
    states = ("x", "y", "z", "vx", "vy", "vz", "roll", "pitch", "yaw", "p", "q", "r")
    actions = ("thrust", "roll_push", "pitch_push", "yaw_push")
    length = 125

    def dynamics(self, x, u, t):
        (sr, sp, sy), (cr, cp, cy) = jnp.sin(x[6:9]), jnp.cos(x[6:9])
        up = jnp.array([cr * sp * cy + sr * sy, cr * sp * sy - sr * cy, cr * cp])
        speed = x[3:6] + PERIOD * (u[0] * up - np.array([0, 0, GRAVITY]) - 0.1 * x[3:6])
        spin = x[9:] + PERIOD * (u[1:] - jnp.cross(x[9:], INERTIA * x[9:]) / INERTIA)
        turn = spin[1] * sr + spin[2] * cr
        turning = jnp.array([spin[0] + turn * sp / cp, spin[1] * cr - spin[2] * sr, turn / cp])
        mean = jnp.concatenate([x[:3] + PERIOD * speed, speed, x[6:9] + PERIOD * turning, spin])
        return mean, np.repeat([0, 4e-4, 0, 1e-3], 3)

    def policy(self, gains, x, t):
        push = 6 * jnp.tanh((gains["position"] * (GOAL - x[:3]) - gains["speed"] * x[3:6]) / 6)
        attitude = jnp.array([-push[1], push[0], 0]) / GRAVITY
        thrust = (GRAVITY + push[2]) / (jnp.cos(x[6]) * jnp.cos(x[7]))
        return jnp.append(thrust, 80 * (attitude - x[6:9]) - 14 * x[9:])

    def problem(self):
        return foresight.Problem(
            self.dynamics,
            self.policy,
            lambda x, u, t: ((x[:3] - GOAL) ** 2).sum(),
            [
                foresight.Constraint(lambda x, t: 1.6 - x[2], name="ceiling"),
                foresight.Constraint(lambda x, t: 1.5**2 - x[3:6] @ x[3:6], name="speed"),
            ],
            horizon=25,
            period=PERIOD,
            parameters={
                "position": foresight.Positive(np.ones(3), high=20),
                "speed": foresight.Positive(np.full(3, 2.0), high=10),
            },
        )

    def start(self, key):
        return jnp.zeros(12)

    def outcomes(self, states):
        return {"success": jnp.linalg.norm(states[-1, :3] - GOAL) < 0.2}
