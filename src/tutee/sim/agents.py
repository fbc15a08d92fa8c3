"""One way to act, and the adapters that give it to policies, functions and scripted teachers."""

import inspect
import math
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from tutee.arrays import Array, Raw
from tutee.errors import InputError
from tutee.spaces import Observation, Selection, Spaces


@runtime_checkable
class Agent(Protocol):
    """Whatever acts, on a batch. Its state has a row for each environment, which is reset when that episode ends."""

    def initial(self, rows: int) -> Array:
        """The state at the start of an episode, (rows, size)."""

    def act(self, state: Array, observation: Observation, /) -> tuple[Array, Array]:
        """The next state, and the physical actions, (rows, width)."""


@runtime_checkable
class Remembers(Protocol):
    """A function with a memory, such as an integrator, which is cleared before each episode."""

    def reset(self) -> None: ...


class Selecting:
    """An agent that was made for the spaces ``own``, in an environment whose observations may have more parts.

    A ``teacher`` sees its parts without sensor noise, even where a camera has made them privileged.
    """

    def __init__(self, agent: Agent, own: Spaces, given: Spaces, teacher: bool = False):
        wanted = given.observations.locate(own.observations) if teacher else own.observations
        given.require(own.seeing(wanted), "The teacher" if teacher else "The policy")
        self._agent, self._select = agent, Selection(given.observations, wanted, exact=teacher)

    def initial(self, rows: int) -> Array:
        return self._agent.initial(rows)

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        return self._agent.act(state, self._select(observation))


class Function:
    """A user's function from one raw observation to one raw action. It may remember, so it gets one row.

    Its state counts the episode's steps. A function with a parameter named ``time`` is given the episode's seconds,
    which are NaN if the task has no period.
    """

    def __init__(self, function: Callable[..., Raw], spaces: Spaces):
        self._function, self._spaces = function, spaces
        self._is_timed = not inspect.isbuiltin(function) and "time" in inspect.signature(function).parameters

    def initial(self, rows: int) -> Array:
        return np.zeros((rows, 1))

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        function, spaces, steps = self._function, self._spaces, state.item()
        if not steps and isinstance(function, Remembers):
            function.reset()
        timing = {"time": steps * (spaces.period or math.nan)} if self._is_timed else {}
        action = function(spaces.observations.raw(observation.at(0)), **timing)
        return state + 1, spaces.actions.read(action, 1, "The function's action")


class Scripted:
    """A task's own demonstrator, from the exact vectors of all rows to their actions. It keeps any state itself."""

    def __init__(self, function: Callable[[Array], Array], spaces: Spaces):
        self._function, self._spaces = function, spaces

    def initial(self, rows: int) -> Array:
        return np.zeros((rows, 0))

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        vectors = observation.vectors if observation.exact is None else observation.exact
        given = self._function(vectors[:, : self._spaces.observations.width])
        return state, self._spaces.actions.read(given, len(state), "The demonstrator's action")


def most_rows(actor: object, wanted: int) -> int:
    """How many environments it can drive at once."""
    return wanted if isinstance(actor, Agent) else 1


def as_agent(actor: object, spaces: Spaces, teacher: bool = False) -> Agent:
    """The agent for a policy, a function or an agent, in an environment with these spaces."""
    if isinstance(actor, Agent):
        return Selecting(actor, getattr(actor, "spaces", spaces), spaces, teacher)
    # What another family of methods learns may be callable too, but with other arguments.
    if not callable(actor) or hasattr(actor, "from_model"):
        raise InputError(f"This task is controlled by a policy or a function, not by a {type(actor).__name__}.")
    return Function(actor, spaces)
