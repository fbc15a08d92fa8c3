"""The practical's three arbiters, and one that never switches."""

import math
from typing import Any

from tutee.errors import unknown
from tutee.gating.arbiter import Arbiter
from tutee.gating.course import Stint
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
    nothing new, its update is made here when the stint ends; nothing reads the table in between.
    """

    learning_rate: float = setting(0.4, "α, the share of each error that is corrected", low=0, high=1)
    inverse_temperature: float = setting(4.0, "β, how sharply the softmax prefers the better value", low=0)
    discount: float = setting(0.95, "γ, at each update", low=0, high=1)

    def begin(self) -> None:
        self.q: dict[Any, list[float]] = {}

    def choose(self, state: Any) -> int:
        values = self._row(state)
        best = max(values)
        weights = [math.exp(self.inverse_temperature * (value - best)) for value in values]
        draw = self.rng.random() * sum(weights)
        for choice, weight in enumerate(weights):
            draw -= weight
            if draw < 0:
                return choice
        return values.index(best)

    def learn(self, stint: Stint) -> None:
        values, choice = self._row(stint.state), stint.choice
        if stint.ticks > 1:
            values[choice] += self.learning_rate * (self.discount * max(values) - values[choice])
        # The practical's goal is no end: its value includes the next trial's.
        is_last = stint.terminal and not self.task.continuing
        if stint.ticks == 1 or stint.reward or stint.next_state != stint.state or is_last:
            future = 0.0 if is_last else max(self._row(stint.next_state))
            values[choice] += self.learning_rate * (stint.reward + self.discount * future - values[choice])

    def _row(self, state: Any) -> list[float]:
        return self.q.get(state) or self.q.setdefault(state, [0.0] * self.choices)
