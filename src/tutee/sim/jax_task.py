"""A task written as pure JAX functions, so that whole rollouts compile into one loop."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Tensor, Tree
from tutee.errors import InputError
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment, Space, Step
from tutee.spaces import Actions, Observation, Observations, Part, Spaces


class JaxTask(ControlTask):
    """Each function describes one environment, and is vectorised for you. Its state is any pytree of arrays."""

    action_space: ClassVar[Space]
    """A Gymnasium ``Box``, ``Discrete``, ``MultiDiscrete``, ``MultiBinary``, or a ``Dict`` of those."""
    horizon: ClassVar[int] = 200
    """Steps after which an episode is truncated."""
    period: ClassVar[float | None] = None
    """Seconds in each step."""
    graded: ClassVar[bool] = False
    """Whether ``reset`` reads the level, so that curricula apply."""

    @abstractmethod
    def reset(self, key: jax.Array, level: jax.Array) -> Tree:
        """A new episode's state, at a difficulty from 0 to 1."""

    @abstractmethod
    def advance(self, state: Tree, action: jax.Array, key: jax.Array) -> Tree:
        """The next state."""

    @abstractmethod
    def observe(self, state: Tree) -> jax.Array | Mapping[str, jax.Array]:
        """An array, or named arrays. A part whose name begins with ``privileged`` never reaches the actor."""

    @abstractmethod
    def rewards(self, state: Tree, action: jax.Array) -> Mapping[str, Tensor]:
        """Named terms, from the state after the step. The reward is their sum."""

    def terminated(self, state: Tree) -> Tensor:
        """Whether the episode has reached an end of its own."""
        return False

    def success(self, state: Tree) -> Tensor:
        """Whether an episode that ended now would have succeeded; None if the task has no such notion."""
        return None

    def environment(self, size: int, threads: int = 0) -> "JaxEnvironment":
        return JaxEnvironment(self, size)


class Row(NamedTuple):
    """One environment: the task's state, the steps of its episode, and its random key's data."""

    task: Tree
    steps: Tensor
    key: Tensor


class JaxEnvironment(Environment):
    """The batched contract around :meth:`transition`, which a collector may also call inside ``lax.scan``."""

    def __init__(self, task: JaxTask, size: int):
        if not hasattr(task, "action_space"):
            raise InputError(f"{type(task).__name__} needs an action_space, such as a Gymnasium Box or Discrete.")
        self.task, self.size, self.graded, self.horizon = task, size, task.graded, task.horizon
        seen = jax.eval_shape(lambda key: task.observe(task.reset(key, jnp.ones(()))), jax.random.key(0))
        parts = tuple(Part.holding(path, x.shape, x.dtype) for path, x in _named(seen))
        self.spaces = Spaces(Observations(parts), Actions.of(task.action_space), task.period)
        self.transition = jax.jit(jax.vmap(self._transition, in_axes=(0, 0, None)))
        self._start_all = jax.jit(jax.vmap(self._start, in_axes=(0, None)))
        self.rows: Tree = None

    def reset(self, seeds: Sequence[int]) -> Observation:
        keys = np.array([[0, seed] for seed in seeds], np.uint32)
        self.rows, observation = self._start_all(keys, self.levels)
        copied: Observation = jax.tree.map(np.array, observation)
        return copied

    def step(self, action: Array) -> Step:
        self.rows, step = self.transition(self.rows, action, self.levels)
        copied: Step = jax.tree.map(np.array, step)
        return copied

    def outcome(self) -> dict[str, Array]:
        success = jax.vmap(self.task.success)(self.rows.task)
        return {} if success is None else {"success": np.array(success, bool)}

    def snapshot(self) -> Tree:
        return self.rows

    def restore(self, snapshot: Tree) -> None:
        self.rows = snapshot

    def _start(self, key_data: jax.Array, levels: tuple[float, float]) -> tuple[Row, Observation]:
        kept, for_level, for_task = jax.random.split(jax.random.wrap_key_data(key_data, impl="threefry2x32"), 3)
        state = self.task.reset(for_task, jax.random.uniform(for_level, (), jnp.float32, *levels))
        # Weak types would be lost in a checkpoint, and compile a second time.
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
        return Row(state, jnp.zeros((), jnp.int32), jax.random.key_data(kept)), self._observe(state)

    def _observe(self, state: Tree) -> Observation:
        pairs = list(zip(self.spaces.observations.parts, _named(self.task.observe(state)), strict=True))
        vectors = [jnp.zeros(0), *(jnp.ravel(x) for part, (_, x) in pairs if not part.image)]
        return Observation(
            jnp.concatenate(vectors, dtype=jnp.float32), tuple(x for part, (_, x) in pairs if part.image)
        )

    def _transition(self, row: Row, action: jax.Array, levels: tuple[float, float]) -> tuple[Row, Step]:
        task, action = self.task, self.spaces.actions.raw(action)
        kept, for_task = jax.random.split(jax.random.wrap_key_data(row.key, impl="threefry2x32"))
        state = task.advance(row.task, action, for_task)
        terms = {name: jnp.asarray(x, jnp.float32).reshape(()) for name, x in task.rewards(state, action).items()}
        terminated = jnp.asarray(task.terminated(state), bool)
        truncated = ~terminated & (row.steps + 1 >= self.horizon)
        success = task.success(state)
        outcome = {} if success is None else {"success": jnp.asarray(success, bool)}
        going = Row(state, row.steps + 1, jax.random.key_data(kept)), self._observe(state)
        row, observation = jax.tree.map(
            lambda new, old: jnp.where(terminated | truncated, new, old),
            self._start(going[0].key, levels),
            going,
        )
        return row, Step(observation, going[1], sum(terms.values()), terminated, truncated, True, terms, outcome)


def _named(seen: Tree) -> list[tuple[tuple[str, ...], Tensor]]:
    """Each array of an observation, with its keys. JAX sorts those."""
    return [(tuple(key.key for key in path), x) for path, x in jax.tree.leaves_with_path(seen)]
