"""What a gate needs of an arbiter: its choices, its learning and its memory."""

import copy
from abc import abstractmethod
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Input, Method
from tutee.errors import InputError
from tutee.gating import memory
from tutee.gating.course import Stint
from tutee.gating.definition import Definition
from tutee.settings import setting

MOST_TRIALS = 100_000


class Chooser(Method):
    """The members of an ``Arbiter`` that its author writes."""

    steps: int = setting(40, "trials in the experiment", low=1, high=MOST_TRIALS, alias="trials")
    patience: int = setting(0, "most ticks between two choices; 0 takes the task's", low=0, high=10**9)

    reactive: ClassVar[bool] = True
    """Whether a new state or a reward also calls for a choice."""
    unit = "trials"
    task_type = Definition

    if TYPE_CHECKING:
        rng: ClassVar[np.random.Generator]
        choices: ClassVar[int]
        task: ClassVar[Definition]
        trials_left: ClassVar[int]

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise InputError(f"The arbiter {cls.__name__} defines __init__. Set up its memory in begin(self) instead.")
        super().__init_subclass__()
        # Each experiment runs on a copy of its own, which is free to change.
        del cls.__setattr__, cls.__delattr__

    def begin(self) -> None:
        """Set up the memory, before the first trial."""

    @abstractmethod
    def choose(self, state: Any) -> int:
        """The index of the strategy to follow from here."""

    def learn(self, stint: Stint) -> None:
        """Take in what came of the last choice, before the next is made."""

    def trial_seed(self, offered: int) -> int:
        """The seed of the experiment's next trial. Give an earlier one to meet the same luck again."""
        return offered

    def table(self) -> Mapping[Hashable, Sequence[float]]:
        """Each state's value of each strategy, for the CSV file and the report. By default, ``self.q``."""
        for name in ("q", "Q"):
            if isinstance(found := getattr(self, name, None), Mapping):
                return _rows(found, self.choices)
        return {}

    def started(self, task: Definition, choices: int, seed: Any) -> Self:
        """A copy that is ready for its first choice."""
        fresh = copy.copy(self)
        for name in dir(type(self)):
            # A table written in the class's body would carry what one experiment learned into the next.
            if not name.startswith("__") and isinstance(
                getattr(type(self), name), dict | list | set | deque | np.ndarray
            ):
                setattr(fresh, name, copy.deepcopy(getattr(self, name)))
        vars(fresh).update(task=task, choices=choices, rng=np.random.default_rng(seed), trials_left=self.steps)
        fresh.begin()
        return fresh

    def unpacked(self, packed: Array, fresh: Mapping[str, Any]) -> Mapping[str, Any]:
        """A stored memory's attributes. ``fresh`` holds those that ``begin`` has just made."""
        return dict(memory.unpack(packed, fresh))

    def inputs(self, task: Any) -> Mapping[str, Input]:
        strategies = task.strategies()
        if not isinstance(strategies, Mapping) or not strategies:
            raise InputError('strategies() must give a dictionary by name, such as {"walk": walk, "run": "runs/run"}.')
        return {
            f"strategy-{index}": source if isinstance(source, Input) else Input("run", source)
            for index, source in enumerate(strategies.values())
            if not callable(source)
        }


def _rows(table: Mapping[Any, Any], choices: int) -> dict[Hashable, list[float]]:
    """Students write ``q[state][choice]``, with a list or a dictionary, and ``q[state, choice]``."""
    rows: dict[Hashable, list[float]] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            rows[key] = [float(value.get(choice, 0.0)) for choice in range(choices)]
        elif np.shape(value) == (choices,):
            rows[key] = list(map(float, value))
        elif isinstance(key, tuple) and len(key) == 2 and key[1] in range(choices):
            rows.setdefault(key[0], [0.0] * choices)[key[1]] = float(value)
    return rows
