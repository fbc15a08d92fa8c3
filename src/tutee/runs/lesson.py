"""``lesson.json``: the corrections that one person made in one lesson, and what a rule made of them."""

import os
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.runs import storage
from tutee.runs.record import Named

NAME = "lesson.json"
REGRET = "Regret is how much worse the arm's plan is than the plan that was wanted. Zero is perfect."


class Correction(msgspec.Struct):
    """Seconds into the lesson, the state, the push, the wrench behind it, and θ afterwards."""

    time: float
    state: list[float]
    correction: list[float]
    wrench: list[float]
    theta: list[float]


class Lesson(msgspec.Struct, kw_only=True):
    """One lesson. The file is replaced whole after each correction, so a crash loses none.

    Attributes:
        human: ``person``; ``scripted`` for a simulated human; ``replayed`` for a person's corrections under
            another rule than the one that they saw; or ``scripted, replayed``.
        wish: the weights that the person was asked to teach.
        guess: θ before any correction.
        regret, first_regret: of the last θ, and of the guess. Older files lack the second.
        correction_time: seconds spent pushing.
        noise, bias: fitted to the corrections when the lesson ends, in action limits.
    """

    format: int = storage.FORMAT
    task: Named
    rule: str
    participant: str
    human: str
    features: list[str]
    wish: list[float]
    guess: list[float]
    regret: float
    first_regret: float | None = None
    correction_time: float = 0.0
    noise: float | None = None
    bias: list[float] | None = None
    corrections: list[Correction] = []

    def __post_init__(self) -> None:
        weights = [self.wish, self.guess, *(one.theta for one in self.corrections)]
        sizes = {(len(one.state), len(one.correction)) for one in self.corrections}
        if len(sizes) > 1 or any(len(row) != len(self.features) for row in weights):
            raise ValueError("its rows differ in length")

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Read a folder that ``tutee teach`` wrote."""
        file = Path(path) if Path(path).is_file() else Path(path, NAME)
        if not file.exists():
            raise InputError(f"{path} is not a lesson: it has no {NAME}. Give a folder that `tutee teach` wrote.")
        content = storage.read_json(file, dict[str, Any])
        storage.require_format(file, content.get("format"))
        with storage.reading(file):
            return msgspec.convert(content, cls)

    def save(self, folder: Path) -> None:
        storage.write_json(folder / NAME, self)

    @property
    def thetas(self) -> Array:
        """The first guess, then θ after each correction."""
        return np.array([self.guess, *(one.theta for one in self.corrections)])

    @property
    def was_attended(self) -> bool:
        """False for an older file with no push, since those were also written when nobody had opened the page."""
        return (
            self.first_regret is not None or "scripted" in self.human or bool(self.corrections or self.correction_time)
        )

    def replay(self, learner: Any) -> Array:
        """What :attr:`thetas` would have been under another rule. The learner is reset, and ends with the last."""
        if list(learner.weights) != self.features:
            raise InputError(
                f"The lesson has the features {', '.join(self.features)}, but the rule has "
                f"{', '.join(learner.weights)}. Use a rule of the same task."
            )
        learner.reset(self.guess)
        return np.array([learner.theta, *(learner.update(one.state, one.correction) for one in self.corrections)])
