"""Beat your own rough controller on a Gymnasium task whose reward comes only at the goal."""

import numpy as np

import tutee

TASK = "MountainCarContinuous-v0"
rng = np.random.default_rng(0)


def rock(observation):
    """Push the way the car is going, hard and unsteadily. It gets there, but wastes fuel."""
    _, velocity = observation
    return [np.sign(velocity) + rng.normal(0, 0.7)]


shown = tutee.record(TASK, demonstrator=rock, episodes=20, out="demos/car-v0")
print(f"The demonstrator's return: {np.mean([episode.rewards.sum() for episode in shown.episodes]):.1f}")

run = tutee.train(TASK, "sac", demos="demos/car-v0", steps=15_000, report=False)
print(f"SAC's return: {run.evaluation.metrics['return']}")

# The same dataset as a real robot's log would be: no simulator is built and no reward is read.
cloned = tutee.train("logs", data="demos/car-v0", report=False)
print(cloned.evaluation)
