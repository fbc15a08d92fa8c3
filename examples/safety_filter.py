"""Train a policy in an empty room, then keep it clear of an obstacle that it never saw."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import tutee
from tutee import foresight

PERIOD, OBSTACLE, RADIUS = 0.05, np.array([-1.0, 0.05]), 0.4


class GoHome(tutee.JaxTask):
    """A point robot, commanded by its velocity, returns to the origin."""

    action_space = gymnasium.spaces.Box(-1.0, 1.0, (2,))
    horizon = 60

    def reset(self, key, level):
        return jax.random.uniform(key, (2,), minval=-2, maxval=2)

    def advance(self, state, action, key):
        return state + PERIOD * action

    def observe(self, state):
        return state

    def rewards(self, state, action):
        return {"distance": -jnp.linalg.norm(state), "effort": -0.3 * action @ action}


def drive(policy):
    """The least clearance along the executed path, and the distance from home at its end."""
    path = [np.array([-2.0, 0.0])]
    for _ in range(200):
        path.append(path[-1] + PERIOD * policy(path[-1]))
    return np.linalg.norm(path - OBSTACLE, axis=1).min() - RADIUS, np.linalg.norm(path[-1])


policy = tutee.load(tutee.train(GoHome, steps=60_000, episodes=20, report=False))
barrier = foresight.BarrierQP(
    drift=lambda x, t: jnp.zeros(2),
    gain=lambda x, t: jnp.eye(2),
    barriers=lambda x, t: jnp.linalg.norm(x - OBSTACLE) - RADIUS,
    bounds=(-1.0, 1.0),
    rates=3.0,
)
results = {"alone": drive(policy), "filtered": drive(barrier.guard(policy))}
for name, (clearance, distance) in results.items():
    print(f"{name}: least clearance {clearance:+.3f} m, ends {distance:.3f} m from home")
