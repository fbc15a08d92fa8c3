"""What a task, a method and a result are. The loop, the commands and the report know nothing else."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.figures import Figure, Metric, Replay, Tone, Verdict
from tutee.settings import Settings
from tutee.statistics import Estimate, estimate, number, percent

Tuned = Mapping[str, Mapping[str, Any]]
State = TypeVar("State")

GENERAL_MEANINGS = {
    "success": Metric("episodes that end in success", better="higher", target=0.9, share=True),
    "return": Metric("the sum of an episode's rewards", better="higher"),
    "length": Metric("how long an episode lasts", "steps", limits=(1, None)),
    "fell": Metric("episodes in which the robot falls", better="lower", share=True),
    "diverged": Metric("episodes in which the physics became unstable", better="lower", target=0, share=True),
}


@dataclass(frozen=True)
class Model:
    """What was learned, as it is stored: a JSON description and named arrays.

    ``kind`` names a :class:`Learned` class in the catalog: the object that users call.
    """

    kind: str
    description: Mapping[str, Any]
    arrays: Mapping[str, Array]


class Learned:
    """What a stored :class:`Model` is revived as, by the class method ``from_model(model, task)``."""

    needs_task: ClassVar[bool] = False
    """Whether it calls the task's code."""
    needs_method: ClassVar[bool] = False
    """Whether it goes on running the method's code. ``from_model`` then takes the method too."""
    exports: ClassVar[bool] = False
    """Whether it has ``to_onnx()``."""

    def figures(self, task: "Task") -> Sequence[Figure]:
        """Pictures of its own workings on a task, for the report."""
        return ()


@dataclass(frozen=True)
class Evaluation:
    """The outcome of episodes that were fixed in advance.

    Attributes:
        episodes: how many were run.
        samples: each metric's values, the headline first. Booleans are shares; NaN means undefined.
        details: other arrays, for the task's figures.
        note: what a reader must know to interpret the metrics.
        failure: the promise that the episodes show to be broken, if any. The command then ends with status 1.
        verdict: a judgement that no single metric gives, such as that every constraint holds.
        meanings: what the metrics are. tutee fills this in from the task's own.
    """

    episodes: int
    samples: Mapping[str, Array]
    details: Mapping[str, Array] = field(default_factory=dict)
    note: str = ""
    failure: str = ""
    verdict: Verdict | None = None
    meanings: Mapping[str, Metric] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, Estimate]:
        """Each metric's mean and 95% interval."""
        return {name: estimate(values) for name, values in self.samples.items()}

    def meaning(self, name: str) -> Metric:
        """What a metric is, as far as its task says."""
        declared = self.meanings.get(name, Metric())
        return declared.but(share=True) if np.asarray(self.samples[name]).dtype == bool else declared

    def shown(self, name: str) -> Estimate:
        """A metric's mean, with the interval cut to its limits."""
        return estimate(self.samples[name]).within(*self.meaning(name).bounds)

    def standing(self, name: str) -> Verdict | None:
        """How a metric stands against its target, if it has one."""
        means = {other: self.shown(other).mean for other in self.samples}
        return standing(self.meaning(name), self.shown(name), means)

    def summary(self) -> dict[str, Any]:
        """The object that ``--json`` prints."""
        metrics = {name: value._asdict() for name, value in self.metrics.items()}
        remarks = {name: text for name, text in (("note", self.note), ("failure", self.failure)) if text}
        verdict = {"verdict": msgspec.structs.asdict(self.verdict)} if self.verdict else {}
        return {"episodes": self.episodes, "metrics": metrics} | remarks | verdict

    def __str__(self) -> str:
        values = {name: f"{self.shown(name)} {self.meaning(name).unit}".strip() for name in self.samples}
        widths = max(map(len, values)), max(map(len, values.values()))
        lines = [f"{self.verdict.title}. {self.verdict.text}"] if self.verdict else []
        lines.append(f"Mean and 95% interval over {self.episodes:,} episode{'s' * (self.episodes != 1)}:")
        remarks = []
        for index, (name, value) in enumerate(values.items()):
            lines.append(f"  {name:{widths[0]}}  {value:{widths[1]}}  {self.meaning(name).meaning}".rstrip())
            if (judged := self.standing(name)) and (index == 0 or judged.tone == "bad"):
                remarks.append(f"{name} {judged.title.lower()}: {judged.text}.")
        return "\n".join([*lines, *remarks, self.note]).strip()


def standing(metric: Metric, result: Estimate, means: Mapping[str, float]) -> Verdict | None:
    """A result against its metric's target, which may name another of the ``means``."""
    target = means.get(metric.target, math.nan) if isinstance(metric.target, str) else metric.target
    if target is None or math.isnan(target) or math.isnan(result.mean):
        return None
    sign, written = 1 if metric.better == "higher" else -1, written_as(metric, target)
    if isinstance(metric.target, str):
        wanted, is_met = f"{metric.target!r} is {written}", sign * (result.mean - target) > 0
        titles = "Beats the baseline", "May not beat the baseline", "Does not beat the baseline"
    else:
        wanted, is_met = f"at {'least' if sign > 0 else 'most'} {written}", sign * (result.mean - target) >= 0
        titles = "Meets the target", "May miss the target", "Misses the target"
    tone: Tone = "good" if is_met else "doubtful" if result.low < target < result.high else "bad"
    return Verdict(tone, titles[("good", "doubtful", "bad").index(tone)], wanted)


def written_as(metric: Metric, value: float) -> str:
    """A value with its unit, or a share as a percentage."""
    return percent(value) if metric.share else f"{number(value)} {metric.unit}".strip()


class Joystick(NamedTuple):
    """The largest command forward, to the left and of turning; and the present one, which a viewer writes."""

    limits: tuple[float, ...]
    command: Array


class Live(NamedTuple):
    """A MuJoCo scene in motion. Each item of ``motion`` advances ``data`` and gives the seconds it took.

    The camera may ``follow`` a body, and the keyboard may work a ``joystick``.
    """

    model: Any
    data: Any
    motion: Iterator[float]
    follow: str | int | None = None
    joystick: Joystick | None = None


class Task(Settings, ABC):
    """A problem to be taught. Its settings become flags, and its docstring's first paragraph heads its reports."""

    default_method: ClassVar[str]
    default_episodes: ClassVar[int] = 1000
    robot_settings: ClassVar[tuple[str, ...]] = ()
    """Those that say which robot it is. A run that learns from another run, such as its teacher, takes them over."""

    @property
    def tuned(self) -> Tuned:
        """By a method's name, the settings that suit this task better than its defaults. A plain mapping will do."""
        return {}

    def tuned_for(self, method: str) -> dict[str, Any]:
        """One method's tuned settings. Each class adds to those of its parents."""
        merged: dict[str, Any] = {}
        for owner in reversed(type(self).__mro__):
            own = vars(owner).get("tuned", {})
            own = own.__get__(self) if isinstance(own, property) else own
            if not isinstance(own, Mapping) or not all(isinstance(one, Mapping) for one in own.values()):
                raise InputError(f'{owner.__name__}.tuned must be a mapping, such as {{"ppo": {{"steps": 9000}}}}.')
            merged |= own.get(method, {})
        return merged

    @property
    def meanings(self) -> Mapping[str, Metric]:
        """By a metric's name, what it is. A plain mapping will do, and each class adds to those of its parents."""
        return {}

    def all_meanings(self) -> dict[str, Metric]:
        """The meanings that the task, its parents and tutee declare."""
        return declared_meanings(type(self), self)

    @property
    def is_single(self) -> bool:
        """Whether training and evaluation share one ready-made simulator, and so cannot take turns."""
        return False

    def fingerprints(self) -> Mapping[str, str]:
        """Digests of what the task reads beyond its own file, so that a resumed run notices a change."""
        return {}

    def findings(self) -> str:
        """What the task found in the user's files and chose for them, which is printed before it trains."""
        return ""

    def assets(self) -> Sequence[Path]:
        """The files that the task reads, which a sweep sends to other machines."""
        return ()

    @abstractmethod
    def evaluate(self, learned: Any, episodes: int, seed: int) -> Evaluation:
        """Score what was learned on fresh episodes, which depend on the seed alone."""

    def figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        """The task's own part of the report."""
        return ()

    def all_figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        """The task's figures, and those that its family adds."""
        return self.figures(learned, evaluation)

    def replay(self, learned: Any, episodes: int, seed: int, width: int) -> Replay:
        """Some episodes as moving pictures, ``width`` pixels wide."""
        raise InputError(f"{type(self).__name__} draws no pictures, so there is nothing to play.")

    def live(self, learned: Any, seed: int) -> Live | None:
        """Endless episodes for the 3-D viewer, if the task has a MuJoCo scene."""
        return None


def declared_meanings(kind: type, task: Task | None = None) -> dict[str, Metric]:
    """The meanings of a class of task. Those that depend on settings are left out, unless the task is given."""
    merged = dict(GENERAL_MEANINGS)
    for owner in reversed(kind.__mro__):
        own = vars(owner).get("meanings", {})
        if isinstance(own, property):
            own = {} if task is None else own.__get__(task)
        if not isinstance(own, Mapping) or not all(isinstance(one, Metric) for one in own.values()):
            example = '{"miss": tutee.figures.Metric("to the goal", "m", "lower")}'
            raise InputError(f"{owner.__name__}.meanings must be a mapping, such as {example}.")
        # A class with its own test of success does not mean by it what its parent does.
        if "success" in vars(owner):
            merged["success"] = GENERAL_MEANINGS["success"]
        merged |= {name: one.checked(f"{owner.__name__}.meanings[{name!r}]") for name, one in own.items()}
    return merged


@dataclass(frozen=True)
class Input:
    """Something a method needs beside its task, which ``api`` supplies.

    Attributes:
        kind: names a supplier in the catalog; ``"run"`` gives what another run learned.
        source: what the user named, or None to have it made.
        options: for the supplier; for a ``"run"``, the method and settings of the child run that makes it.
    """

    kind: str
    source: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """All that a method is given to train with.

    Attributes:
        seed: the source of every random stream.
        threads: how many cores the run may use.
        inputs: the values of what the method declared in :meth:`Method.inputs`.
        start: what an earlier run learned, to start from.
        first_steps: of a run that was extended, the budget that it began with. What cannot change in mid-run,
            such as a network's size or a curriculum's stages, must still follow from that.
    """

    task: Task
    seed: int = 0
    threads: int = 1
    inputs: Mapping[str, Any] = field(default_factory=dict)
    start: Any = None
    first_steps: int | None = None


class Progress(NamedTuple):
    """How many of the method's units are done in all, and the latest measurements.

    Metrics named ``group/name`` share one chart. A non-finite metric stops the run.
    """

    done: int
    metrics: Mapping[str, float]


class Trainer(ABC, Generic[State]):
    """A method bound to one job: compiled functions and simulators, but nothing that must be saved.

    The state is a JAX pytree of arrays and numbers that holds everything that changes. It is the
    checkpoint. Arrays may change length between steps.
    """

    total: int
    """How many units the whole run takes; 0 for a method with nothing to learn, which is never stepped."""

    @abstractmethod
    def init(self) -> State:
        """The state before any learning."""

    @abstractmethod
    def step(self, state: State) -> tuple[State, Progress]:
        """Learn for a fraction of a second. The old state may be consumed."""

    @abstractmethod
    def model(self, state: State) -> Model:
        """What has been learned so far."""

    def restore(self, state: State) -> State:
        """Take up a state read from a checkpoint: put simulators back where they were."""
        return state

    def files(self, state: State) -> Mapping[str, bytes]:
        """More files for the finished run's folder, by name."""
        return {}

    def close(self) -> None:
        """Release threads and simulators."""


class Method(Settings, ABC):
    """A way to learn. Its settings become flags; one that learns declares ``steps``, counted in ``unit``."""

    unit: ClassVar[str] = "steps"
    task_type: ClassVar[type] = Task
    """The family of tasks that the method applies to."""
    float64: ClassVar[bool] = False
    """Whether the loop runs the trainer with JAX in double precision."""

    def inputs(self, task: Task) -> Mapping[str, Input]:
        """What must be supplied in :attr:`Job.inputs`."""
        return {}

    def resumed_from(self, rows: Sequence[Mapping[str, float]]) -> Mapping[str, Any]:
        """Settings that carry on from where the run in ``--init``, which measured these rows, left off."""
        return {}

    @abstractmethod
    def trainer(self, job: Job) -> Trainer[Any]:
        """Bind to a job, raising :class:`InputError` if it cannot be done."""


def seed_stream(seed: int, purpose: str) -> np.random.SeedSequence:
    """An independent random stream for each purpose, all from the run's one seed."""
    return np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode()))
