"""A gate: an arbiter with its strategies, which goes on learning as it runs."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tutee import catalog
from tutee.arrays import Array
from tutee.contracts import Learned, Method, Model, Task
from tutee.errors import InputError
from tutee.gating import memory
from tutee.gating.chooser import Chooser
from tutee.gating.course import Course, Ending, Stint, Strategy, act, reset_all
from tutee.gating.definition import Definition
from tutee.gating.results import History
from tutee.policy import Policy
from tutee.settings import declared


class Gate(Learned):
    """Call it with each observation for an action, and call :meth:`finish` at the end of each trial.

    Attributes:
        names: of the strategies, in the order in which choices count them.
        choice: the index of the strategy in use; None between trials.
        history: the trials of the experiment that trained it.
    """

    needs_task: ClassVar[bool] = True
    needs_method: ClassVar[bool] = True

    def __init__(self, task: Definition, arbiter: Chooser | None, runs: Mapping[str, Any], seed: Any = 0):
        """``runs`` holds what the task's trained strategies learned, as :meth:`Arbiter.inputs` names them."""
        sources = task.strategies()
        self.task, self.names, self.history = task, list(map(str, sources)), History()
        self.strategies: list[Strategy] = [runs.get(f"strategy-{i}", one) for i, one in enumerate(sources.values())]
        for (name, source), strategy in zip(sources.items(), self.strategies, strict=True):
            if not (callable(source) or isinstance(strategy, Policy)):
                raise InputError(f"The strategy {name!r} must be a function, or a run that trained a policy.")
        if arbiter and not arbiter.patience:
            arbiter = arbiter.replace({"patience": task.patience})
        self._runs, self._settings = runs, arbiter.values() if arbiter else {}
        self._arbiter = arbiter and arbiter.started(task, len(self.names), seed)
        self.stored: Model | None = None
        self.state: Hashable = None
        self.choice: int | None = None
        self._held, self._reward = 0, 0.0

    @property
    def arbiter(self) -> Chooser:
        """The arbiter, with all that it remembers."""
        if self._arbiter is None:
            assert self.stored
            raise InputError(
                "This gate runs your own arbiter, and a run folder never chooses code to import. Name it again: "
                f"--method FILE.py:{self.stored.description['arbiter']} (in Python, method=...)."
            )
        return self._arbiter

    @property
    def table(self) -> Mapping[Hashable, Sequence[float]]:
        """Each state's value of each strategy, if the arbiter keeps such a table."""
        if self._arbiter is None and self.stored:
            return dict(memory.unpack(self.stored.arrays["table"]))
        return self.arbiter.table()

    def __call__(self, observation: Any, reward: float = 0.0) -> Any:
        """The action for this tick. ``reward`` is what the last action earned."""
        state = self.task.state(observation)
        if self.choice is None:
            reset_all(self.strategies)
            self._decide(state)
        else:
            self._observe(state, reward, 1, Ending.NOT_YET, False)
        assert self.choice is not None
        return act(self.strategies, self.choice, observation)

    def finish(self, observation: Any, reward: float = 0.0, terminated: bool = True) -> None:
        """End a trial with its last observation and reward; ``terminated`` is False if it was cut short."""
        if self.choice is not None:
            ending = Ending.TERMINAL if terminated else Ending.CUT_SHORT
            self._observe(self.task.state(observation), reward, 1, ending, False)

    def run_trial(self, course: Course, seed: int, fresh: bool = False) -> dict[Hashable, list[int]]:
        """One whole trial. Gives the ticks for which each strategy was chosen in each state."""
        arbiter, usage = self.arbiter, dict[Hashable, list[int]]()
        state, ending = course.begin(seed if fresh else arbiter.trial_seed(seed), fresh), 0
        if self.choice is None:
            self._decide(state)
        follow, runs_on = course.follow, self.task.continuing and not fresh
        while not ending:
            assert self.choice is not None
            state, reward, ticks, ending = follow(self.choice, arbiter.patience - self._held, arbiter.reactive)
            (usage.get(self.state) or usage.setdefault(self.state, [0] * len(self.names)))[self.choice] += ticks
            self._observe(state, reward, ticks, ending, runs_on)
        return usage

    def _observe(self, state: Hashable, reward: float, ticks: int, ending: int, runs_on: bool) -> None:
        arbiter, stops = self.arbiter, ending and not runs_on
        self._held += ticks
        self._reward += reward
        # In a continuing task, a trial may end in the middle of a stint.
        if ending:
            self.leave(max(arbiter.trials_left - 1, 0))
        if stops or self._held >= arbiter.patience or (arbiter.reactive and (reward or ending or state != self.state)):
            assert self.choice is not None
            arbiter.learn(Stint(self.state, self.choice, self._reward, state, self._held, ending == 1, ending > 0))
            if stops:
                self.choice = None
            else:
                self._decide(state)

    def _decide(self, state: Hashable) -> None:
        try:
            hash(state)
        except TypeError:
            raise InputError(f"A state must be a string, a number or a tuple of those, not {state!r}.") from None
        choice = self.arbiter.choose(state)
        if not (isinstance(choice, _WHOLE) and 0 <= choice < len(self.names)):
            valid = ", ".join(f"{index} for {name}" for index, name in enumerate(self.names))
            raise InputError(f"{type(self.arbiter).__name__}.choose returned {choice!r}. It must return {valid}.")
        self.state, self.choice, self._held, self._reward = state, int(choice), 0, 0.0

    def leave(self, trials: int) -> None:
        """Tell the arbiter how many trials are left."""
        vars(self.arbiter)["trials_left"] = trials

    def copy(self, seed: int) -> "Gate":
        """An independent gate that knows the same, between trials, with random numbers of its own."""
        twin = copy.copy(self)
        twin._arbiter, twin.choice = copy.deepcopy(self.arbiter, {id(self.task): self.task}), None
        twin._arbiter.rng.bit_generator.state = np.random.PCG64(seed).state
        return twin

    @property
    def pending(self) -> tuple[Hashable, int | None, int, float]:
        """The choice in hand, which a continuing task carries into its next trial."""
        return self.state, self.choice, self._held, self._reward

    @pending.setter
    def pending(self, saved: tuple[Hashable, int | None, int, float]) -> None:
        self.state, self.choice, self._held, self._reward = saved

    def _memory(self) -> dict[str, Any]:
        """What the arbiter has put on itself: not its task, nor settings that it has left as they were."""
        own = {name: x for name, x in vars(self.arbiter).items() if name not in ("task", "rng", "trials_left")}
        return {name: x for name, x in own.items() if name not in self._settings or x is not self._settings[name]}

    def packed_memory(self) -> Array:
        return memory.pack(self._memory())

    def recall(self, packed: Array) -> None:
        """Give an arbiter that has just begun the memory of another."""
        vars(self.arbiter).update(self.arbiter.unpacked(packed, self._memory()))

    def to_model(self) -> Model:
        arrays = {
            "memory": self.packed_memory(),
            "table": memory.pack({state: list(map(float, row)) for state, row in self.table.items()}),
            "history": memory.pack(self.history),
        }
        policies = {name: policy.to_model() for name, policy in self._runs.items()}
        arrays |= {f"{name}/{key}": x for name, policy in policies.items() for key, x in policy.arrays.items()}
        description = {
            "arbiter": name_of(self.arbiter),
            "built_in": catalog.name_of("method", type(self.arbiter)) is not None,
            "strategies": self.names,
            "policies": {name: policy.description for name, policy in policies.items()},
        }
        return Model("gate", description, arrays | {"settings": memory.pack(self._settings)})

    def remember(self, model: Model) -> None:
        """Take up the memory in a stored gate."""
        if model.description["strategies"] != self.names:
            raise InputError(
                f"The gate chose between {model.description['strategies']}, but this task has {self.names}."
            )
        if self._arbiter is not None:
            if model.description["arbiter"] != name_of(self._arbiter):
                raise InputError(f"The gate's arbiter is {model.description['arbiter']}, not {name_of(self._arbiter)}.")
            self.recall(model.arrays["memory"])
        self.stored = model

    @classmethod
    def from_model(cls, model: Model, task: Task | None, method: Method | None = None) -> "Gate":
        description = model.description
        if method is None and description["built_in"]:
            method = catalog.find("method", description["arbiter"])()
        if not isinstance(task, Definition) or not isinstance(method, Chooser | None):
            raise InputError("This run holds a gate, which needs a gating task and an arbiter.")
        if method:
            known = declared(type(method))
            settings = memory.unpack(model.arrays["settings"], method.values())
            method = method.replace({name: value for name, value in settings.items() if name in known})
        runs = {
            name: Policy.from_model(Model("policy", policy, _under(f"{name}/", model.arrays)))
            for name, policy in description["policies"].items()
        }
        gate = cls(task, method, runs)
        gate.remember(model)
        if method:
            gate.leave(0)
        gate.history = memory.unpack(model.arrays["history"], History())
        return gate


_WHOLE = (int, np.integer, np.bool_)


def name_of(arbiter: Chooser) -> str:
    return catalog.name_of("method", type(arbiter)) or type(arbiter).__name__


def _under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
