"""A correction task with its compiled problem and its simulated episodes, which is what rules learn from."""

import functools
from typing import Any

import numpy as np

from tutee import catalog
from tutee.corrections import humans
from tutee.corrections.definition import Definition
from tutee.corrections.humans import Episodes
from tutee.corrections.problem import Problem, places, stream
from tutee.errors import InputError

_shared = functools.lru_cache(maxsize=16)(Problem)


class SimulatedTask(Definition):
    """The part of a ``CorrectionTask`` that needs no rule."""

    @functools.cached_property
    def problem(self) -> Problem:
        # A user's functions may read globals that have changed, so only built-in tasks share what they compiled.
        return _shared(self) if catalog.name_of("task", type(self)) else Problem(self)

    def episodes(self, count: int, seed: int, **condition: Any) -> Episodes:
        """Simulated corrections, which depend on the seed alone. Keywords change the human's settings."""
        problem, asked = self.problem, self.replace(condition)
        if asked.plan_ahead and not problem.looks_ahead:
            raise InputError(
                f"{type(self).__name__} says what each push is worth, in its gains or choices. Leave out plan_ahead."
            )
        wishes, guesses = humans.intentions(asked, count, stream(seed, "wishes"))
        starts, people = places(problem, stream(seed, "starts"), count)[0], asked.person().repeated(count)
        states, actions = humans.correct(problem, people, asked.habits(), starts, wishes, stream(seed, "pushes"))
        episodes = Episodes(states, actions, wishes, guesses)
        if not np.isfinite(episodes.states).all():
            raise InputError(f"{type(self).__name__}.start or .dynamics gives a state that is not finite.")
        return episodes
