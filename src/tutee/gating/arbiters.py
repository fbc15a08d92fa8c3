"""The practical's three arbiters, and one that never switches."""

import math
from typing import Any

from tutee.errors import unknown
from tutee.gating.arbiter import Arbiter
from tutee.gating.course import Step
from tutee.settings import setting


class RandomPersist(Arbiter):
    """A fair draw, kept for ``patience`` ticks whatever happens."""

    reactive = False

    def choose(self, state: Any) -> int:
        return int(self.rng.random() * self.choices)


class Random(RandomPersist):
    """A fair draw at every tick."""

    patience = 1


class Alone(Arbiter):
    """Always the same strategy, to see what it does by itself."""

    strategy: str = setting("", "the strategy's name (default: the first)")

    reactive = False

    def begin(self) -> None:
        names = list(self.task.strategies())
        if self.strategy and self.strategy not in names:
            raise unknown("strategy", self.strategy, names)
        self.index = names.index(self.strategy) if self.strategy else 0

    def choose(self, state: Any) -> int:
        return self.index


class QLearning(Arbiter):
    """Tabular Q-learning with a softmax choice, after Dollé et al. (2010), with the practical's schedule.

    The practical updates on a new state, on a reward, and on the tick after each choice. Where that tick brought
    nothing new, its update is made here when the step ends; nothing reads the table in between.
    """

    alpha: float = setting(0.4, "α, the learning rate", low=0, high=1)
    beta: float = setting(4.0, "β, the softmax's inverse temperature", low=0)
    gamma: float = setting(0.95, "γ, the discount at each update", low=0, high=1)

    def begin(self) -> None:
        self.q: dict[Any, list[float]] = {}

    def choose(self, state: Any) -> int:
        values = self._row(state)
        best = max(values)
        weights = [math.exp(self.beta * (value - best)) for value in values]
        draw = self.rng.random() * sum(weights)
        for choice, weight in enumerate(weights):
            draw -= weight
            if draw < 0:
                return choice
        return values.index(best)

    def learn(self, step: Step) -> None:
        values, choice = self._row(step.state), step.choice
        if step.ticks > 1:
            values[choice] += self.alpha * (self.gamma * max(values) - values[choice])
        # The practical's goal is no end: its value includes the next trial's.
        is_last = step.terminal and not self.task.continuing
        if step.ticks == 1 or step.reward or step.next_state != step.state or is_last:
            future = 0.0 if is_last else max(self._row(step.next_state))
            values[choice] += self.alpha * (step.reward + self.gamma * future - values[choice])

    def _row(self, state: Any) -> list[float]:
        return self.q.get(state) or self.q.setdefault(state, [0.0] * self.choices)
