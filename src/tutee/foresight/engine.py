"""What controllers, audits and plans ask of a model, whether it is JAX functions or a MuJoCo task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Raw, Tensor
from tutee.errors import InputError
from tutee.foresight.gaussian_process import GaussianProcess
from tutee.foresight.parameters import Layout
from tutee.foresight.predictors import Predictor
from tutee.foresight.problem import Forecast, Problem
from tutee.foresight.tuning import Iterate, Tuning
from tutee.policy import xla

MOST_NUMBERS = 200_000_000
"""In all particles' paths together."""


class Situation(NamedTuple):
    """What a prediction starts from. A learned model is an argument, so that refitting it compiles nothing."""

    model: GaussianProcess | None
    vector: Any
    state: Array
    time: float


class Particles(NamedTuple):
    """Their states in batches, each (T + 1, size, n), and each constraint's h, (T, N, rows)."""

    states: list[Array]
    values: list[Array]


class Acted(NamedTuple):
    """A controller's last call."""

    state: Array
    action: Array
    time: float


class Engine(ABC):
    """One problem's predictions and particles, for any vector of parameters. Use it in float64."""

    particles: ClassVar[int]
    """In an audit, unless the caller says; and the most that a controller draws for its own."""

    def __init__(self, problem: Problem, predictor: Predictor | None):
        self.problem, self.predictor = problem, predictor
        self.layout = Layout(problem.first_parameters())
        self._draw = xla.jit(lambda seed: self.layout.vector(self.problem.first_parameters(seed)))

    def first_vector(self, seed: int) -> Array:
        """The problem's own parameters, drawn from the seed if they are random."""
        is_random = self.problem.is_random
        return np.asarray(self._draw(seed) if is_random else self.layout.vector(self.problem.parameters, np))

    @abstractmethod
    def state(self, given: Raw, size: int | None = None, last: Acted | None = None, now: float = 0.0) -> Array:
        """A caller's state as a vector, checked."""

    @abstractmethod
    def decide(self, vector: Tensor, state: Array, time: float) -> tuple[Tensor, Tensor | None]:
        """The policy's action, and the margin of its QP if it has one."""

    @abstractmethod
    def predict(self, at: Situation) -> Forecast:
        """The forecast, in NumPy and not yet checked."""

    @abstractmethod
    def sample(self, at: Situation, count: int, random: np.random.Generator, numpy_noise: bool = False) -> Particles:
        """Particles that each follow the policy under the model.

        ``numpy_noise`` draws their noise with NumPy, which is much quicker.
        The default stays JAX's, so that stored runs give their recorded scores.
        """

    @abstractmethod
    def objective(self, at: Situation, tightening: Array) -> Array:
        """The cost, and after it every margin less its ``tightening``, which is in standard deviations."""

    @abstractmethod
    def tune(
        self,
        settings: Tuning,
        iterate: Iterate,
        at: Situation,
        tightening: Array,
        updates: int,
        rival: Array | None,
        is_due: bool,
    ) -> Iterate:
        """Updates of that objective, as :func:`tuning.tune` makes them."""

    def _require_room(self, count: int, size: int) -> None:
        if not 2 <= count <= MOST_NUMBERS / (self.problem.horizon * size):
            raise InputError(f"{count:,} particles over {self.problem.horizon} steps are too few, or too many to hold.")


def flat(parts: Sequence[Tensor], xp: Namespace = np) -> Any:
    """Every constraint's array in one vector."""
    return xp.concatenate([xp.zeros(0), *(part.ravel() for part in parts)])


def tightened(forecast: Forecast, tightening: Tensor, xp: Namespace = np) -> Any:
    """Every margin in one vector, less so many of its standard deviations."""
    return flat(forecast.margins, xp) - tightening * flat(forecast.deviations, xp)


def joined(batches: Sequence[tuple[Tensor, Sequence[Tensor]]], count: int) -> Particles:
    """The first particles of some batches of states and values. Joining the states would cost more than using them."""
    states, values = zip(*batches, strict=True)
    size = states[0].shape[1]
    kept = [np.asarray(one)[:, : count - index * size] for index, one in enumerate(states)]
    return Particles(kept, [np.concatenate(parts, axis=1)[:, :count] for parts in zip(*values, strict=True)])


def draw_seeds(random: np.random.Generator, shape: Any) -> Any:
    """Integers rather than JAX keys, each operation on which would be compiled."""
    return random.integers(2**63, size=shape).tolist()


def as_state(state: Any, size: int | None = None) -> Array:
    """A copy of a measured state, checked."""
    values: Array = np.array(state, float)
    if values.ndim != 1 or len(values) != (size or len(values)):
        raise InputError(f"The state must have shape ({size or 'n'},), not {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"Component {np.isfinite(values).argmin()} of the state is not finite.")
    return values
