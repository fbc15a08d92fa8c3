"""A crane carries a load 4 m through gusts, as fast as it can while the load stays, with 95%, within 0.1 rad.

The controller retunes its three gains as it goes, inside a loop of our own.
"""

import jax.numpy as jnp
import numpy as np

from tutee import foresight

PERIOD, ROPE, GOAL, SWING = 0.1, 2.0, 4.0, 0.1


def crane(x, u, t):
    """The next position, speed, angle and spin, and their variances. The wind grows with the speed."""
    speed = x[1] + PERIOD * u[0]
    spin = x[3] - PERIOD * (9.8 * jnp.sin(x[2]) + u[0] * jnp.cos(x[2])) / ROPE
    mean = jnp.array([x[0] + PERIOD * speed, speed, x[2] + PERIOD * spin, spin])
    return mean, jnp.array([0, 1e-5, 0, (0.01 + 0.01 * speed**2) ** 2])


def policy(gains, x, t):
    return 2 * jnp.tanh((gains["pull"] * (GOAL - x[0]) - gains["brake"] * x[1] + gains["steady"] * x[3]) / 2)


def swing(x, t):
    """At least 0 where it is safe."""
    return jnp.array([SWING - x[2], SWING + x[2]])


problem = foresight.Problem(
    crane,
    policy,
    cost=lambda x, u, t: (x[0] - GOAL) ** 2,
    constraints=[foresight.Constraint(swing, probability=0.95)],
    horizon=25,
    period=PERIOD,
    parameters={"pull": foresight.Positive(0.5), "brake": foresight.Positive(1.0), "steady": 1.0},
)


def carry(controller):
    """The share of steps that swing too far, and the distance left after 10 s."""
    random, path = np.random.default_rng(0), [np.zeros(4)]
    for step in range(100):
        # A real crane would take the model's place here.
        mean, variances = crane(path[-1], controller(path[-1]), step * PERIOD)
        path.append(random.normal(mean, np.sqrt(variances)))
    return (np.abs(path)[:, 2] > SWING).mean(), abs(path[-1][0] - GOAL)


fixed, tuned = foresight.Controller(problem, tuning=None), foresight.Controller(problem)
print(fixed.audit(np.zeros(4)))
results = {"first gains": carry(fixed), "retuned": carry(tuned)}
for name, (share, left) in results.items():
    print(f"{name}: swings too far in {share:.0%} of steps, and ends {left:.2f} m from the goal")
