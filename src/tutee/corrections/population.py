"""The simulated people that the recurrent rule learns from: many kinds, most of them unlike the task's own."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.corrections.habits import FALLIBLE, Habits
from tutee.corrections.person import Person
from tutee.corrections.problem import Problem

NOISIEST, NOISIEST_FALLIBLE = 0.6, 0.4
HORIZONS = (0, 2, 4, 4, 6)
"""How many pushes the fallible people look ahead."""
BIAS_DEVIATIONS, WIDEST_BIAS = (0.0, 0.25, 0.5), 0.7


class Population(NamedTuple):
    """Shares of people. With ``matched``, all have the task's own noise, bias and style."""

    matched: bool
    uniform: float
    changing: float
    varied: float
    sparing: float
    fallible: float

    def people(self, problem: Problem, rng: np.random.Generator, count: int) -> tuple[Person, Habits]:
        own, each_axis = problem.task.person(), (count, len(problem.limit))
        habits = Habits(*(np.full(count, habit) for habit in problem.task.habits()))
        if self.matched:
            return own.repeated(count), habits
        style = rng.random(count)
        is_teaching, is_softmax = style < self.varied / 2, style > 1 - self.varied / 2
        is_weak, is_sparing = rng.random(count) < 0.6 * self.varied, rng.random(count) < self.sparing
        # A softmax choice is noisy already.
        unsteadiness = np.where(is_softmax, 0.3, 1.0)
        # Among fallible people, a strong bias is easily taken for a run of mistakes, so it needs more examples.
        deviations = (*BIAS_DEVIATIONS, WIDEST_BIAS) if self.fallible else BIAS_DEVIATIONS
        deviation = unsteadiness * rng.choice(deviations, count)
        strength = np.where(is_weak, rng.uniform(0.2, 1.0, count), 1.0)
        is_left_alone = is_sparing[:, None] & (rng.random(each_axis) < 0.3)
        people = Person(
            noise=unsteadiness * rng.uniform(0, max(NOISIEST, 1.2 * own.noise), count),
            bias=own.bias + deviation[:, None] * rng.standard_normal(each_axis),
            strength=own.strength * strength[:, None] * ~is_left_alone,
            teaching=is_teaching,
            temperature=is_softmax * rng.uniform(0, 0.2, count),
            effort=is_sparing * rng.uniform(0, 1.5, count),
        )
        if self.fallible:
            # Each takes the place of one of those people, and keeps their strength and their wish to spare effort.
            chosen = np.flatnonzero(rng.random(count) < self.fallible)
            many = len(chosen)
            people.noise[chosen] = rng.uniform(0, max(NOISIEST_FALLIBLE, 1.2 * own.noise), many)
            people.bias[chosen], people.teaching[chosen] = own.bias, False
            people.temperature[chosen] = rng.uniform(0.02, 0.3, many)
            habits.plan_ahead[chosen] = rng.choice(HORIZONS, many)
            habits.wrong[chosen], habits.silent[chosen] = rng.uniform(0.1, 0.25, many), FALLIBLE.silent
        return Person(*map(np.float32, people)), habits

    def wishes(self, problem: Problem, rng: np.random.Generator, lengths: Array) -> tuple[Array, Array, Array]:
        """For each person, a first wish, a later one, and the correction at which it takes over, which may be never.

        ``lengths`` gives how many corrections each makes. Those who make more are likelier to change their mind.
        """
        prior, count = problem.prior, len(lengths)
        is_uniform = rng.random((count, 1)) < (1.0 if problem.task.prior == "uniform" else self.uniform)
        first = np.where(is_uniform, prior.uniform(rng, count), prior.sample(rng, count))
        changes = rng.random(count) > (1 - self.changing) ** (lengths / lengths.min())
        later = prior.uniform(rng, count)
        swaps = changes & ~is_uniform[:, 0]
        later[swaps] = prior.other(rng, first[swaps])
        return first, later, np.where(changes, rng.integers(1, np.maximum(lengths, 2)), lengths)
