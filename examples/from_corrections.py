"""A drone inspects a yard, and learns six preferences from its pilot's nudges.

Run it as a script, or give it to any command: tutee train examples/from_corrections.py:Inspection
"""

import jax
import jax.numpy as jnp
import numpy as np

import tutee
from tutee.corrections import CorrectionTask, Prior

MAST, SHED, CROWD = np.array([8.0, 6.0, 7.0]), np.array([-6.0, 7.0, 2.0]), np.array([1.0, -7.0])


class Inspection(CorrectionTask):
    corrections = 8

    limit = (2.0, 2.0, 1.0)  # metres
    expected = Prior(
        [
            (1.0, 0.0, -0.5, 0.3, 0.0, 0.0),  # look at the mast
            (0.0, 1.0, -0.5, -0.3, 0.2, 0.0),  # look at the shed
            (-0.3, -0.3, 0.0, 0.0, 0.8, 0.8),  # patrol the road
        ]
    )

    def features(self, position):
        return {
            "near the mast": -jnp.linalg.norm(position - MAST),
            "near the shed": -jnp.linalg.norm(position - SHED),
            "over the crowd": 6 * jnp.exp(-jnp.sum((position[:2] - CROWD) ** 2) / 60),
            "high": position[2],
            "over the road": -jnp.sqrt(1 + (position[0] - position[1]) ** 2 / 2),
            "at cruising height": -((position[2] - 5) ** 2) / 6,
        }

    def start(self, key):
        return jax.random.uniform(key, (3,), minval=np.array([-8.0, -8.0, 2.0]), maxval=np.array([8.0, 8.0, 8.0]))

    def confine(self, position):
        return jnp.clip(position, np.array([-12, -12, 1]), np.array([12, 12, 10]))

    def landmarks(self):
        return {"mast": MAST, "shed": SHED, "crowd": CROWD}


def main(**settings):
    run = tutee.train(Inspection, **settings)
    print(run.evaluation)

    # The control loop. Here the pilot nudges the drone three times towards the shed.
    learner, position = tutee.load(run), np.array([3.0, 0.0, 6.0])
    for _ in range(3):
        nudge = np.clip(SHED - position, -np.array(Inspection.limit), Inspection.limit)
        learner.update(position, nudge)
        position = position + nudge
    waypoints = learner.plan(position)
    print(f"{learner}\nThe plan ends at {waypoints[-1].round(1)}.")
    return run, waypoints


if __name__ == "__main__":
    main()
