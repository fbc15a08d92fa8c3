"""Simulated humans. One person is a handful of traits, which combine freely.

Their random numbers are drawn by NumPy, since each of JAX's draws adds a fifth of a second to compiling.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Tensor
from tutee.corrections.definition import Definition
from tutee.corrections.habits import Habits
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


def appraise(
    problem: Problem, state: Tensor, menu: Tensor, worth: Callable[[Sequence[jax.Array]], jax.Array], ahead: Tensor
) -> tuple[jax.Array, jax.Array]:
    """The pushes that a person considers, and their scores. ``worth`` turns each feature's gains into scores.

    Someone who looks ``ahead`` by n pushes imagines repeating a push up to n times, and resting where that is best.
    They score it by the mean worth of those n states. A task with its own choices, or with features that read the
    action, has said what a push is worth, and that stands.
    """
    actions, gains = problem.considered(state, menu)
    scores = worth(gains)
    if not problem.looks_ahead:
        return actions, scores
    before = problem.features(state)

    def repeat(done: jax.Array, carried: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        states, total, most = carried
        states = jax.vmap(problem.advance, 1, 1)(states, actions.T)
        value = worth(list(jax.vmap(problem.features, 1, 1)(states) - before[:, None]))
        resting = (total + (ahead - done) * value) / ahead
        # A comparison with NaN is false, so a plan ends before any state whose features are undefined.
        return states, total + value, jnp.where((done == 0) | (resting > most), resting, most)

    starts = jnp.broadcast_to(state[:, None], (problem.size, len(actions)))
    return actions, jax.lax.fori_loop(0, ahead, repeat, (starts, jnp.zeros_like(scores), scores))[2]


def push(
    problem: Problem,
    person: Person,
    state: Any,
    aim: Any,
    menu: Any,
    whims: Any,
    slip: Any,
    habits: Habits = Habits(),  # noqa: B008
    luck: Tensor = 1.0,
) -> jax.Array:
    """One correction towards the weights ``aim``, which is zero if the person keeps still.

    ``whims`` is a Gumbel draw for each choice, and ``slip`` the noise on each axis. ``luck`` is uniform from 0 to 1,
    and its lowest values give a silence, a reversed push and a random push, in that order.
    """

    def worth(gains: Sequence[jax.Array]) -> jax.Array:
        pairs = zip(aim, gains, strict=True)
        return jnp.asarray(sum(gain * (weight - 0.5 * person.teaching * gain) for weight, gain in pairs))

    actions, scores = appraise(problem, state, menu, worth, habits.plan_ahead)
    cost = sum(axis**2 for axis in (actions / problem.limit).T) / len(problem.limit)
    most = jnp.maximum(_ranks(scores).max(), 0).view(jnp.float32)
    scores += most * (person.temperature * whims - person.effort * cost)
    past_silence, each_mistake = luck - habits.silent, (1 - habits.silent) * habits.wrong / 2
    is_reversed, is_wrong = past_silence < each_mistake, past_silence < 2 * each_mistake
    # Choosing by the whims alone gives a random push.
    intended = jnp.where(is_reversed, -1, 1) * best(jnp.where(is_wrong != is_reversed, whims, scores), actions)
    action = person.strength * intended + problem.limit * (person.noise * slip + person.bias)
    return jnp.where(past_silence < 0, 0.0, action)


@compiled
def _push_with_gains(problem: Problem, person: Person, state: Any, aim: Any, *draws: Any) -> Any:
    action = push(problem, person, state, aim, *draws)
    return action, problem.gains(state, action)


def push_once(
    problem: Problem, person: Person, state: Array, aim: Array, rng: np.random.Generator, habits: Habits | None = None
) -> Any:
    """One person's correction, and each feature's gain from it. Their habits are by default the task's."""
    menu, whims = draw_menu(rng, problem.limit, problem.task.candidates), rng.gumbel(size=problem.choices)
    slip, luck = problem.task.disturbance(rng, problem.limit.shape), rng.spawn(1)[0].random()
    habits = habits or problem.task.habits()
    return jax.device_get(_push_with_gains(problem, person, state, aim, menu, whims, slip, habits, luck))


@compiled
def _correct(problem: Problem, menu: Array, whims: Array, ahead: int, rows: Any) -> Any:
    def episode(row: Any) -> Any:
        person, habits, start, shift, *moments = row
        own = shifted(menu, shift, problem.limit)

        def step(carried: Any, moment: Any) -> Any:
            (state, taught), (wish, window, slip, luck) = carried, moment
            whim = jax.lax.dynamic_slice(whims, (window,), (problem.choices,))
            aim = wish - person.teaching * taught
            action = push(problem, person, state, aim, own, whim, slip, Habits(ahead, *habits), luck)
            following = problem.advance(state, action)
            return (following, taught + problem.gains(state, action)), (following, action)

        states, actions = jax.lax.scan(step, (start, jnp.zeros(len(problem.names))), moments)[1]
        return jnp.concatenate([start[None], states]), actions

    return jax.lax.map(episode, rows, batch_size=together(problem, problem.choices))


def correct(
    problem: Problem, people: Person, habits: Habits, starts: Array, wishes: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The states and actions of an episode for each of ``people``, whose wishes are (people, corrections, features).

    Each of the ``habits`` is one number for all, or one for each person.
    """
    shape, limit = (CHUNK, wishes.shape[1]), problem.limit
    aheads, wrong, silent = (np.broadcast_to(habit, len(starts)) for habit in habits)
    # Luck has its own stream, so that people who differ only in their habits share every other draw.
    rows = people, (np.float32(wrong), np.float32(silent)), starts, wishes, rng.spawn(1)[0].random(wishes.shape[:2])

    def chunk(
        ahead: int, people: Person, lapses: tuple[Array, Array], starts: Array, wishes: Array, luck: Array
    ) -> Any:
        menu, whims = draw_menu(rng, limit, problem.task.candidates), rng.gumbel(size=WHIMS + problem.choices)
        shifts, windows = draw_shifts(rng, limit), rng.integers(WHIMS, size=shape)
        slips = problem.task.disturbance(rng, (*shape, len(limit)))
        return _correct(problem, menu, whims, ahead, (people, lapses, starts, shifts, wishes, windows, slips, luck))

    states = np.empty((len(starts), shape[1] + 1, problem.size), np.float32)
    actions = np.empty((len(starts), shape[1], len(limit)), np.float32)
    # People are simulated in groups that look equally far ahead, so that no one pays for another's longer plans.
    for ahead in np.unique(aheads).tolist():
        group = aheads == ahead
        members = jax.tree.map(operator.itemgetter(group), rows)
        states[group], actions[group] = in_chunks(functools.partial(chunk, ahead), *members)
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
