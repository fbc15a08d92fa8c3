"""What a task for foresight declares: a problem, the plant that it controls, and how to draw it."""

import dataclasses
import functools
import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from tutee.arrays import Tensor
from tutee.contracts import Task
from tutee.errors import InputError
from tutee.figures import Area, Line, Points
from tutee.foresight.engine import Engine
from tutee.foresight.engines import engine_for
from tutee.foresight.predictors import Predictor, displace
from tutee.foresight.problem import Problem
from tutee.foresight.transitions import Transitions
from tutee.settings import setting

Shape = Line | Points | Area


class Definition(Task):
    """The members of a ``ForesightTask`` that its author writes."""

    transitions: str | None = setting(
        None, "a CSV file of recorded transitions, to check the model against and to learn from", path=True
    )
    particles: int = setting(2000, "particles in each of the evaluation's audits", low=100, high=1_000_000)

    default_method = "foresee"
    default_episodes = 20
    states: ClassVar[Sequence[str]]
    """The names of the state's components."""
    actions: ClassVar[Sequence[str]]
    """The names of the action's components."""
    length: ClassVar[int] = 100
    """Periods in an episode."""
    substeps: ClassVar[int] = 1
    """Actions in each period. With more than one, define :meth:`plant`."""
    reported: ClassVar[Sequence[str]] = ("safe_step", "violation", "infeasible", "cost")
    """Which of those metrics and ``safe_path`` to give after :meth:`outcomes`, where they apply."""
    trial_length: ClassVar[int | None] = None
    """Periods in a trial from which a model is learned; by default a whole episode."""
    exploration: ClassVar[Any] = 1.0
    """The standard deviation of the noise on each action of the first such trial."""
    view: ClassVar[tuple[float, float, float, float] | None] = None
    """The left, right, bottom and top of the animation; by default, around the paths."""

    @abstractmethod
    def problem(self) -> Problem:
        """The model, the policy, the cost and the constraints."""

    @abstractmethod
    def start(self, key: jax.Array) -> Tensor:
        """An episode's first state."""

    def plant(self, state: jax.Array, action: jax.Array, time: jax.Array, key: jax.Array) -> Tensor:
        """The true state one substep later; by default a draw from the model. A period's substeps share a key."""
        problem = self.built
        draw = (problem.noise or jax.random.normal)(key, state.shape)
        return displace(problem.move(state, action, time), draw)

    def outcomes(self, states: jax.Array) -> Mapping[str, Any]:
        """The task's own metrics, from the states of one episode (T + 1, n). Booleans are shares of episodes."""
        return {}

    def features(self, state: jax.Array, action: jax.Array, time: jax.Array) -> Tensor:
        """What a learned model is a function of."""
        return jnp.append(state, action)

    def prior(self, state: jax.Array, action: jax.Array, time: jax.Array) -> Sequence[Any]:
        """The model whose mean a learned one corrects; by default nothing moves."""
        return state, jnp.zeros_like(state)

    def position(self, state: jax.Array, time: jax.Array) -> Tensor:
        """The point in the plane whose path and tube are drawn: the first two states, or time and the only one."""
        return state[:2] if len(state) > 1 else jnp.append(time, state)

    def scenery(self) -> Sequence[Shape]:
        """What stands still in that plane."""
        return ()

    def sketch(self, state: Any, time: float) -> Sequence[Shape]:
        """The robot, for the animation, from a NumPy state."""
        return ()

    def check(self) -> None:
        for name in ("states", "actions"):
            names = getattr(self, name, None)
            if not names or isinstance(names, str):
                raise InputError(f'{type(self).__name__} must name its {name}, as in {name} = ("x", "y").')
        if self.substeps > 1 and type(self).plant is Definition.plant:
            raise InputError(f"{type(self).__name__} has substeps, so it must define plant, which takes one substep.")

    @functools.cached_property
    def built(self) -> Problem:
        """The problem, made once."""
        with jax.enable_x64(True):
            problem = self.problem()
        if not isinstance(problem, Problem):
            raise InputError(f"{type(self).__name__}.problem must return a Problem, not {problem!r}.")
        length = self._length_for(problem)
        # A promise over the path is one about the whole episode.
        is_open = problem.length is None and any(one.over == "path" for one in problem.constraints)
        return dataclasses.replace(problem, length=length) if is_open else problem

    def _length_for(self, problem: Problem) -> int:
        """An episode's length, if the problem is of this task's kind."""
        if problem.is_simulated:
            raise InputError(f"{type(self).__name__}'s model is a MujocoTask, so it must subclass SimulatedTask.")
        return self.length

    @functools.cached_property
    def compiled(self) -> Callable[[Predictor], Engine]:
        """The problem's compiled functions for each predictor, which all of a run's controllers share."""
        return functools.cache(jax.enable_x64(True)(functools.partial(engine_for, self.built)))

    def shared(self) -> Self:
        """The first equal task in this process, whose compiled functions are then reused.

        A user's functions may read variables that have changed since, so their tasks share nothing.
        """
        return _first_equal(self) if type(self).__module__.startswith("tutee.") else self  # type: ignore[return-value]

    def recorded(self) -> Transitions | None:
        """The transitions in the user's file."""
        return Transitions.read(self.transitions, self.states, self.actions) if self.transitions else None

    def fingerprints(self) -> Mapping[str, str]:
        data = self.recorded()
        return {"transitions file": hashlib.sha256(b"".join(x.tobytes() for x in data)).hexdigest()} if data else {}

    def assets(self) -> Sequence[Path]:
        return [Path(self.transitions)] if self.transitions else []


@functools.lru_cache(16)
def _first_equal(task: Definition) -> Definition:
    return task
