"""Simulated humans. One person is a handful of traits, which combine freely.

Their random numbers are drawn by NumPy, since each of JAX's draws adds a fifth of a second to compiling.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.corrections.definition import Definition
from tutee.corrections.person import Person
from tutee.corrections.problem import CHUNK, Problem, compiled, in_chunks

SMALL = 4000
"""Numbers in an array. Past this, XLA hands a feature's norm or sum to kernels that are slow on short rows."""
WHIMS = 4096
"""How many different windows there are in a table of whims."""


class Episodes(NamedTuple):
    """What people did, which no rule can influence, so that rules are compared on the same episodes.

    Attributes:
        states: (episodes, corrections + 1, state): before each correction, and after the last.
        actions: (episodes, corrections, axes).
        wishes: θ* at each correction, (episodes, corrections, features).
        guesses: the robot's first estimate, (episodes, features).
    """

    states: Array
    actions: Array
    wishes: Array
    guesses: Array


def draw_menu(rng: np.random.Generator, limit: Array, count: int) -> Array:
    """Doing nothing, and ``count`` random pushes within the limit."""
    return np.pad(rng.uniform(-limit, limit, (count, len(limit))), ((1, 0), (0, 0))).astype(np.float32)


def draw_shifts(rng: np.random.Generator, limit: Array) -> Array:
    return rng.uniform(0, 2 * limit, (CHUNK, len(limit)))


def shifted(menu: Any, shift: Any, limit: Array) -> Any:
    """The random pushes moved round within the limit, which gives each person their own menu at almost no cost."""
    moved, most = menu.T + shift[:, None], limit[:, None]
    return (jnp.where(moved > most, moved - 2 * most, moved) * (np.arange(len(menu)) > 0)).T


def fixed_menus(problem: Problem, count: int) -> Array:
    """The menus from which a rule supposes that people choose."""
    rng = np.random.default_rng(0)
    return np.array([draw_menu(rng, problem.limit, problem.task.candidates) for _ in range(count)])


def together(problem: Problem, choices: int) -> int:
    """How many people to simulate side by side, if each has so many choices."""
    return max(1, SMALL // (choices * problem.size))


def _ranks(scores: jax.Array) -> jax.Array:
    """Integers in the order of the floats. XLA finds their maximum many times faster than an argmax."""
    bits = scores.view(jnp.int32)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def best(scores: jax.Array, actions: jax.Array) -> jax.Array:
    """The action with the highest score along the last axis. Of scores equal to about four digits, the first wins."""
    mask = (1 << len(actions).bit_length()) - 1
    # The lowest bits carry the index, so that one reduction finds it.
    top = ((_ranks(scores) | mask) - jnp.arange(len(actions), dtype=jnp.int32)).max(axis=-1)
    return jnp.asarray(actions)[mask - (top & mask)]


def push(problem: Problem, person: Person, state: Any, aim: Any, menu: Any, whims: Any, slip: Any) -> jax.Array:
    """One correction towards the weights ``aim``, from a Gumbel draw for each choice and the noise on each axis."""
    actions, gains = problem.considered(state, menu)
    scores = sum(gain * (weight - 0.5 * person.teaching * gain) for weight, gain in zip(aim, gains, strict=True))
    cost = sum(axis**2 for axis in (actions / problem.limit).T) / len(problem.limit)
    most = jnp.maximum(_ranks(jnp.asarray(scores)).max(), 0).view(jnp.float32)
    scores += most * (person.temperature * whims - person.effort * cost)
    return jnp.asarray(person.strength * best(scores, actions) + problem.limit * (person.noise * slip + person.bias))


@compiled
def _push_with_gains(problem: Problem, person: Person, state: Any, aim: Any, *draws: Any) -> Any:
    action = push(problem, person, state, aim, *draws)
    return action, problem.gains(state, action)


def push_once(problem: Problem, person: Person, state: Array, aim: Array, rng: np.random.Generator) -> Any:
    """One person's correction, and each feature's gain from it."""
    menu, whims = draw_menu(rng, problem.limit, problem.task.candidates), rng.gumbel(size=problem.choices)
    slip = problem.task.disturbance(rng, problem.limit.shape)
    return jax.device_get(_push_with_gains(problem, person, state, aim, menu, whims, slip))


@compiled
def _correct(problem: Problem, menu: Array, whims: Array, rows: Any) -> Any:
    def episode(row: Any) -> Any:
        person, start, shift, *moments = row
        own = shifted(menu, shift, problem.limit)

        def step(carried: Any, moment: Any) -> Any:
            (state, taught), (wish, window, slip) = carried, moment
            whim = jax.lax.dynamic_slice(whims, (window,), (problem.choices,))
            action = push(problem, person, state, wish - person.teaching * taught, own, whim, slip)
            following = problem.advance(state, action)
            return (following, taught + problem.gains(state, action)), (following, action)

        states, actions = jax.lax.scan(step, (start, jnp.zeros(len(problem.names))), moments)[1]
        return jnp.concatenate([start[None], states]), actions

    return jax.lax.map(episode, rows, batch_size=together(problem, problem.choices))


def correct(
    problem: Problem, people: Person, starts: Array, wishes: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The states and actions of an episode for each of ``people``, whose wishes are (people, corrections, features)."""
    shape, limit = (CHUNK, wishes.shape[1]), problem.limit

    def chunk(people: Person, starts: Array, wishes: Array) -> Any:
        menu, whims = draw_menu(rng, limit, problem.task.candidates), rng.gumbel(size=WHIMS + problem.choices)
        shifts, windows = draw_shifts(rng, limit), rng.integers(WHIMS, size=shape)
        slips = problem.task.disturbance(rng, (*shape, len(limit)))
        return _correct(problem, menu, whims, (people, starts, shifts, wishes, windows, slips))

    states, actions = in_chunks(chunk, people, starts, wishes)
    return states, actions


def intentions(task: Definition, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """In each of ``count`` episodes, the wish at each correction and the robot's first guess."""
    prior, is_uniform = task.expected, task.prior == "uniform"
    wishing, changing, guessing = rng.spawn(3)
    first = prior.uniform(wishing, count) if is_uniform else task.wishes(wishing, count)
    later = prior.uniform(changing, count) if is_uniform else prior.other(changing, first)
    has_changed = np.arange(task.corrections) >= (task.change_after or task.corrections)
    wishes = np.where(has_changed[:, None], later[:, None], first[:, None])
    return wishes.astype(np.float32), np.array(task.first_guesses(guessing, count), np.float32)
