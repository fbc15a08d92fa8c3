"""A camera drone films a climber, and learns its operator's taste in six features from nudges of the stick.

Run it as a script, or give it to any command: tutee train examples/from_corrections.py:Filming
"""

import jax
import jax.numpy as jnp
import numpy as np

import tutee
from tutee.corrections import CorrectionTask, Prior

CLIMBER, CROWD, SUN = np.array([20.0, 10.0, 9.0]), np.array([6.0, 16.0]), np.array([-0.6, -0.8])
LOWEST, HIGHEST = np.array([0.0, 0.0, 2.0]), np.array([30.0, 30.0, 20.0])


class Filming(CorrectionTask):
    corrections = 8

    limit = (2.0, 2.0, 1.0)  # metres
    expected = Prior(
        [
            (1.0, 0.0, 0.6, 0.3, 0.0, 0.2),  # a close-up
            (-0.4, 0.8, 0.0, 0.3, 0.5, 0.0),  # a wide shot from above
            (0.3, -0.5, 0.0, -0.8, 0.3, 0.3),  # a silhouette from below
        ]
    )

    def features(self, position):
        offset = position - CLIMBER
        return {
            "close": -jnp.linalg.norm(offset),
            "high": position[2],
            "at eye level": -jnp.sqrt(1 + offset[2] ** 2),
            "sun behind": 8 * offset[:2] @ SUN / jnp.sqrt(4 + offset @ offset),
            "clear of the crowd": -6 * jnp.exp(-jnp.sum((position[:2] - CROWD) ** 2) / 80),
            "out of the wind": -((position[1] - 15) ** 2) / 25,
        }

    def start(self, key):
        return jax.random.uniform(key, (3,), minval=LOWEST, maxval=HIGHEST)

    def confine(self, position):
        return jnp.clip(position, LOWEST, HIGHEST)

    def landmarks(self):
        return {"climber": CLIMBER, "crowd": CROWD}


def fly(learner, position, nudges, ticks=40):
    """A control loop of one's own. The operator nudges the drone towards the climber at first, and then lets it be."""
    learner.reset()
    for tick in range(ticks):
        if tick < nudges:
            nudge = np.clip(CLIMBER - position, -np.array(Filming.limit), Filming.limit)
            learner.update(position, nudge)
            position = position + nudge
        position = learner.plan(position)[1]
    return position


def main(**settings):
    run = tutee.train(Filming, **settings)
    print(run.evaluation)
    learner = tutee.load(run)
    position = fly(learner, np.array([3.0, 27.0, 17.0]), nudges=4)
    print(f"{learner}\nThe drone settles {np.linalg.norm(position - CLIMBER):.1f} m from the climber.")
    return learner, position


if __name__ == "__main__":
    main()
