"""What a search may try for each setting, and Optuna's choice of the next candidates."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tutee.errors import InputError, import_extra
from tutee.settings import Declared

DRAWS = 200
"""How many draws may be refused, or repeat an earlier candidate, before a search has nothing left to try."""
Values = dict[str, Any]


class Range(NamedTuple):
    """Numbers between two ``values``, or else a choice among them."""

    values: tuple[Any, ...]
    is_choice: bool

    @classmethod
    def read(cls, setting: Declared, given: object) -> "Range":
        """From ``"LOW..HIGH"`` or a tuple of the two; or from ``"A,B,C"`` or a list of choices."""
        is_choice = isinstance(given, list) or (isinstance(given, str) and ".." not in given)
        parts = [one.strip() for one in given.split("," if is_choice else "..")] if isinstance(given, str) else given
        if setting.path or setting.code or setting.is_table:
            raise InputError(f"{setting.name} cannot be searched. Compare its values in a sweep with --vary.")
        if not isinstance(parts, list | tuple) or len(parts) < 2 or (len(parts) > 2 and not is_choice):
            raise InputError(f"To search {setting.name}, give LOW..HIGH, or choices as A,B,C, not {given!r}.")
        values = tuple(map(setting.convert, parts))
        if not is_choice and not (all(type(one) in (int, float) for one in values) and values[0] < values[1]):
            raise InputError(f"A range of {setting.name} needs two numbers, the lower first, not {given!r}.")
        return cls(values, is_choice)

    @property
    def is_logarithmic(self) -> bool:
        return bool(not self.is_choice and 0 < 10 * self.values[0] <= self.values[1] * (1 + 1e-9))

    def distribution(self, optuna: Any) -> Any:
        kinds = optuna.distributions
        if self.is_choice:
            return kinds.CategoricalDistribution(range(len(self.values)))
        is_whole = all(isinstance(one, int) for one in self.values)
        return (kinds.IntDistribution if is_whole else kinds.FloatDistribution)(*self.values, log=self.is_logarithmic)

    def value(self, drawn: Any) -> Any:
        """The setting for one of Optuna's draws, with few enough digits to type."""
        if self.is_choice:
            return self.values[drawn]
        low, high = self.values
        size = drawn if self.is_logarithmic else high - low
        return drawn if isinstance(drawn, int) else min(max(round(drawn, 2 - math.floor(math.log10(size))), low), high)

    def drawn(self, value: Any) -> Any:
        value = tuple(value) if isinstance(value, list) else value
        return self.values.index(value) if self.is_choice else value


def proposals(
    ranges: Mapping[str, Range], ranked: Sequence[Values], seed: int, check: Callable[[Values], object]
) -> Iterator[Values]:
    """New candidates that ``check`` accepts, by a tree-structured Parzen estimator. ``ranked`` has the worst first."""
    optuna = import_extra("optuna", "search")
    distributions = {name: one.distribution(optuna) for name, one in ranges.items()}

    def encoded(values: Values) -> Values:
        return {name: ranges[name].drawn(value) for name, value in values.items()}

    verbosity = optuna.logging.get_verbosity()
    with warnings.catch_warnings(action="ignore"):
        # Optuna would announce each study.
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # constant_liar treats candidates that have no score yet as poor, so that one wave's draws differ.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=4, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
    for rank, values in enumerate(ranked):
        study.add_trial(optuna.trial.create_trial(params=encoded(values), distributions=distributions, value=rank))
    seen, refusal, misses = [encoded(one) for one in ranked], None, 0
    while misses < DRAWS:
        trial = study.ask(distributions)
        values = {name: ranges[name].value(drawn) for name, drawn in trial.params.items()}
        try:
            check(values)
            is_new = encoded(values) not in seen
        except InputError as error:
            refusal, is_new = error, False
        misses = 0 if is_new else misses + 1
        if is_new:
            seen.append(encoded(values))
            yield values
        elif misses == DRAWS // 10:
            # The estimator keeps proposing what is refused or already tried, so the rest is drawn at random.
            study.sampler = optuna.samplers.RandomSampler(seed)
    if not seen and refusal:
        raise InputError(f"No candidate in these ranges can be trained: {refusal}")
