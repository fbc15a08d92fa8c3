"""A Gymnasium task in other units, as ``benchmarks/rescaled.py:Rescaled-v0 --env-kwargs task=ID,scale=100``."""

import gymnasium
import numpy as np
from gymnasium import wrappers


def make(task: str, scale: float) -> gymnasium.Env:
    """Observations, actions and rewards are all multiplied by ``scale``."""
    plain = gymnasium.make(task, disable_env_checker=True)
    seen = wrappers.TransformObservation(plain, lambda observation: observation * scale, plain.observation_space)
    low, high = (np.float32(limit * scale) for limit in (plain.action_space.low, plain.action_space.high))
    return wrappers.TransformReward(wrappers.RescaleAction(seen, low, high), lambda reward: reward * scale)


gymnasium.register("Rescaled-v0", make)
