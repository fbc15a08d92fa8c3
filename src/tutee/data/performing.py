"""Episodes from whatever acts in a task: a policy, a function, or the task's own demonstrator."""

import contextlib
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from tutee.contracts import Task, seed_stream
from tutee.data.episodes import Demonstrations, Episode
from tutee.errors import InputError, RunError
from tutee.randomness import global_streams
from tutee.render.eye import Lens
from tutee.sim.agents import Agent, Scripted, as_agent, most_rows
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment, episode_seeds, require_finite
from tutee.sim.rollout import Moment, first_episodes
from tutee.spaces import Observation

ROWS_WITH_IMAGES = 32
"""Episodes that are recorded at once, if all their frames must be held until the last has ended."""


def demonstrate(task: Task, teacher: object, episodes: int, seed: int, lens: Lens | None = None) -> Demonstrations:
    """Episodes of a teacher, or with None of the task's demonstrator, in the parts that the task has under ``lens``."""
    if not isinstance(task, ControlTask):
        raise InputError(f"{type(task).__name__} has no actions to record.")
    if teacher is not None and not callable(teacher) and not isinstance(teacher, Agent):
        raise InputError("A demonstrator is a function of one observation. Give episodes to train() as demos.")
    made: list[Episode] = []
    shown = lens or getattr(teacher, "lens", None)
    for index, single in enumerate(task.singles[:episodes]):
        count = len(range(index, episodes, len(task.singles)))
        size = min(count, task.evaluation_batch, ROWS_WITH_IMAGES if shown else count)
        environment = single.seen_through(shown, size if teacher is None else most_rows(teacher, size))
        with contextlib.closing(environment), threadpool_limits(1, "blas"), global_streams(seed, index):
            is_hidden = lens is not None and getattr(teacher, "lens", None) is None
            agent = (
                scripted(single, environment) if teacher is None else as_agent(teacher, environment.spaces, is_hidden)
            )
            if agent is None:
                raise InputError(
                    "This task has no demonstrator. Record a trained run instead, or define demonstrate()."
                )
            size = environment.size
            seeds = episode_seeds(seed_stream(seed + (index << 32), "demonstrations"), count + size)
            batches = [perform(environment, agent, seeds[start : start + size]) for start in range(0, count, size)]
        made += [episode for batch in batches for episode in batch][:count]
    if not made:
        raise RunError("The physics diverged in every demonstration. Shorten the model's timestep or lower its gains.")
    demos = Demonstrations(environment.spaces, made, gymnasium_spaces=environment.gymnasium_spaces)
    if shown == lens:
        return demos.selected(demos.spaces.observations)
    # A camera policy acted, but its episodes are wanted in the task's own parts.
    with contextlib.closing(single.environment(1)) as plain:
        return demos.selected(plain.spaces.observations)


def scripted(task: ControlTask, environment: Environment) -> Agent | None:
    """The task's own demonstrator, if it has one."""
    function = task.demonstrator(environment.unwrapped)
    return function and Scripted(function, environment.unwrapped.spaces)


def perform(environment: Environment, agent: Agent, seeds: Sequence[int]) -> list[Episode]:
    """Each row's first episode. Those in which the physics diverged are left out."""
    moments, episodes = [], {}
    for moment, running in first_episodes(environment, agent, seeds):
        moments.append(moment)
        step = moment.step
        require_finite("observation", step.final.vectors[None], len(moments), environment.spaces)
        for row in np.flatnonzero(running & (step.terminated | step.truncated) & step.valid):
            episodes[row] = episode_of(moments, int(row))
    return [episodes[row] for row in sorted(episodes)]


def episode_of(moments: Sequence[Moment], row: int) -> Episode:
    """One row of the moments since a reset."""
    last = moments[-1].step
    seen = [*(one.observation.at(row) for one in moments), last.final.at(row)]
    actions, rewards = np.array([x.action[row] for x in moments]), np.array([x.step.reward[row] for x in moments])
    success = bool(last.outcome["success"][row]) if "success" in last.outcome else None
    return Episode(Observation.combine(np.array, seen), actions, rewards, bool(last.terminated[row]), success)
