"""Hindsight experience replay (Andrychowicz et al., 2017): a step is replayed with a goal that was reached later."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.policy.reader import Reader
from tutee.rl.replay import Batch, Buffer
from tutee.sim.environment import Environment
from tutee.spaces import Observation

ACHIEVED, DESIRED = ("achieved_goal",), ("desired_goal",)
FARTHEST = 100
"""The most steps ahead that a goal is taken from."""
REDRAWN_SHARE, REDRAWS = 0.8, 12
"""The share of new goals that are drawn again if they were already met, and how many times at most."""
TRIED_STEPS = 3
GoalReward = Callable[[Array, Array], Array]


def goal_reward(environment: Environment, is_required: bool) -> GoalReward | None:
    """The environment's ``compute_reward`` for rows of goals, if it has goals and that function gives its rewards.

    Finding out takes a few steps, so the environment must be reset afterwards.
    """
    parts = {part.path: (part, columns) for part, columns in environment.spaces.observations.columns.items()}
    compute, reason = environment.attribute("compute_reward"), "has no achieved_goal, desired_goal and compute_reward"
    if has_goals := bool(compute) and ACHIEVED in parts and DESIRED in parts:
        shape, rng = (-1, *parts[DESIRED][0].shape), np.random.default_rng(0)

        def reward(achieved: Array, desired: Array) -> Array:
            given = compute(achieved.reshape(shape), desired.reshape(shape), np.full(len(achieved), {}))
            return np.asarray(given, np.float32).reshape(len(achieved))

        environment.reset(range(environment.size))
        steps = [environment.step(environment.spaces.actions.sample(rng, environment.size)) for _ in range(TRIED_STEPS)]
        seen, paid = (
            np.concatenate(x) for x in zip(*((s.final.vectors[s.valid], s.reward[s.valid]) for s in steps), strict=True)
        )
        try:
            if np.allclose(
                reward(seen[:, parts[ACHIEVED][1]], seen[:, parts[DESIRED][1]]),
                paid,
                rtol=1e-3,
                atol=1e-5 * np.abs(paid).max(),
            ):
                return reward
            reason = "pays other rewards than its compute_reward gives"
        except (TypeError, ValueError, LookupError) as error:
            reason = f"has a compute_reward that fails on a batch of goals with empty infos ({error!r})"
    if is_required:
        raise InputError(f"Hindsight cannot be used, because the environment {reason}.")
    if has_goals:
        warnings.warn(f"SAC learns without hindsight, because the environment {reason}.", stacklevel=1)
    return None


class Replays(NamedTuple):
    """Places in a buffer, which of them are ``chosen`` for a new goal, and those goals."""

    places: Array
    chosen: Array
    goals: Array


class Hindsight:
    """Gives a ``share`` of the rows in a batch a goal that their episode reached at that step or later."""

    def __init__(self, readers: Sequence[Reader], reward: GoalReward, share: float):
        self._reward, self._share = reward, share
        named = [{part.path: columns for part, columns in reader.seen.columns.items()} for reader in readers]
        self._achieved, self._desired = named[0][ACHIEVED], [own[DESIRED] for own in named]

    def drawn(self, buffer: Buffer, draw: Callable[[], Array], rng: np.random.Generator) -> Replays:
        """Steps to replay, from those that ``draw`` gives, and new goals for some of them.

        A goal that was met before the step teaches nothing of how to reach it. Where a robot seldom touches what it is
        to move, nearly all are such, so most of them are drawn again (Manela and Biess, 2021).
        """
        places = draw()
        chosen = rng.random(places.shape) < self._share
        own = places[chosen]
        goals = buffer.finals(_later(buffer.successors, own, rng))[:, self._achieved]
        best, met = self._reward(goals, goals), np.flatnonzero(rng.random(len(own)) < REDRAWN_SHARE)
        for _ in range(REDRAWS):
            met = met[self._reward(buffer.observations[0][own[met], self._achieved], goals[met]) >= best[met]]
            if not len(met):
                break
            own[met] = draw()[chosen][met]
            goals[met] = buffer.finals(_later(buffer.successors, own[met], rng))[:, self._achieved]
        places[chosen] = own
        return Replays(places, chosen, goals)

    def relabelled(self, batch: Batch, replays: Replays) -> Batch:
        """``batch`` holds the single steps of ``replays``. It is changed in place."""
        _, chosen, goals = replays
        for inputs in (batch.observation, batch.final):
            for one, columns in zip(inputs, self._desired, strict=True):
                one.vectors[chosen, columns] = goals
        final: Observation = batch.final[0]
        batch.reward[chosen] = self._reward(final.vectors[chosen, self._achieved], goals)
        return batch


def _later(successors: Array, places: Array, rng: np.random.Generator) -> Array:
    """For each place, itself or a later one of its episode, all equally likely."""
    trail = [places]
    while len(trail) < FARTHEST and (trail[-1] >= 0).any():
        trail.append(np.where(trail[-1] >= 0, successors[trail[-1]], -1))
    steps = np.array(trail)
    return np.asarray(steps[rng.integers((steps >= 0).sum(axis=0)), np.arange(len(places))])
