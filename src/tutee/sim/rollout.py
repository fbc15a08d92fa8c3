"""The one loop in which an agent drives an environment, for training, scoring, recording and pictures alike."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Tensor
from tutee.errors import RunError
from tutee.randomness import global_streams
from tutee.sim.agents import Agent
from tutee.sim.environment import LONGEST_EPISODE, Environment, Step, require_finite
from tutee.spaces import Observation


class Moment(NamedTuple):
    """What was seen, the physical action, what followed, and the agent's state for the next step."""

    observation: Observation
    action: Array
    step: Step
    state: Array


def rollout(
    environment: Environment, agent: Agent, observation: Observation, state: Array | None = None, steps: int = 0
) -> Iterator[Moment]:
    """Endless steps, from an observation that the environment gave after so many ``steps``."""
    initial = agent.initial(environment.size)
    state = initial if state is None else state
    for count in itertools.count(steps):
        require_finite("observation", observation.vectors[None], count, environment.spaces)
        state, action = agent.act(state, observation)
        step = environment.step(action)
        state = carried(state, step.continues, initial) if state.size else state
        yield Moment(observation, action, step, state)
        observation = step.observation


def carried(state: Tensor, continues: Tensor, initial: Tensor = 0, xp: Namespace = np) -> Tensor:
    """The state for the next step: the initial one in the rows whose episodes have ended."""
    return xp.where(continues[:, None], state, initial)


def first_episodes(environment: Environment, agent: Agent, seeds: Sequence[int]) -> Iterator[tuple[Moment, Array]]:
    """The steps of each row's first episode, each with the mask of the rows that are still in it."""
    running = np.ones(environment.size, bool)
    moments = rollout(environment, agent, environment.reset(seeds))
    for count, moment in enumerate(itertools.islice(moments, LONGEST_EPISODE), start=1):
        require_finite("reward", moment.step.reward[None], count)
        yield moment, running
        if (ended := running & (moment.step.terminated | moment.step.truncated)).any():
            running = running & ~ended
            if not running.any():
                return
            environment.retire(ended)
    raise RunError(
        f"An episode was still going after {LONGEST_EPISODE:,} steps. "
        "Give the environment a time limit, such as gymnasium.wrappers.TimeLimit."
    )


def outcomes(environment: Environment, agent: Agent, seeds: Sequence[int]) -> dict[str, Array]:
    """Each row's metrics, return and length over its first episode."""
    diverged, total = np.zeros(environment.size, bool), np.zeros(environment.size)
    length, metrics = np.zeros(environment.size, int), dict[str, Array]()
    sparing = _Sparing(agent, environment) if environment.spaces.observations.images else None
    with global_streams(seeds[0]):
        for (_, _, step, _), running in first_episodes(environment, sparing or agent, seeds):
            total += np.where(running, step.reward, 0.0)
            length += running
            if (ended := running & (step.terminated | step.truncated)).any():
                diverged |= ended & ~step.valid
                for name, values in step.outcome.items():
                    metrics.setdefault(name, np.zeros_like(values))[ended] = values[ended]
                if sparing:
                    sparing.running &= ~ended
    return {**metrics, "return": total, "length": length, "diverged": diverged}


class _Sparing:
    """Asks an agent about the running rows only, since images are slow to read. The other rows get a zero action."""

    def __init__(self, agent: Agent, environment: Environment):
        self.initial, self._act, self.running = agent.initial, agent.act, np.ones(environment.size, bool)
        self._idle = environment.spaces.actions.physical(np.zeros((environment.size, 1), np.float32))

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        state, action, rows = state.copy(), self._idle.copy(), self.running
        state[rows], action[rows] = self._act(state[rows], observation.at(rows))
        return state, action


def poses(environment: Environment, agent: Agent, seed: int) -> list[Array]:
    """The poses of one whole episode, in an environment of one row."""
    environment.posed = True
    with global_streams(seed):
        pairs = [
            (one.observation.pose[0], one.step.final.pose[0]) for one, _ in first_episodes(environment, agent, [seed])
        ]
    return [pairs[0][0], *(after for _, after in pairs)]
