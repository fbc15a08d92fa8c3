"""Simulated humans. One person is a handful of traits, which combine freely."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array
from tutee.corrections.problem import Problem, compiled


class Person(NamedTuple):
    """With no trait set, a greedy person: each push is the one that gains most under their wish θ*.

    Attributes:
        noise: the deviation of each push, in action limits.
        bias: added to each push, in action limits; one number or one for each axis.
        strength: scales the intended push; one number or one for each axis.
        teaching: 1 for someone who pushes so that the gradient rule's estimate nears θ*.
        temperature: of a softmax choice, as a share of the best push's gain.
        effort: the cost of a push of full size on every axis, as a share of the best push's gain.
    """

    noise: Any = 0.0
    bias: Any = 0.0
    strength: Any = 1.0
    teaching: Any = 0.0
    temperature: Any = 0.0
    effort: Any = 0.0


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


def candidates(key: jax.Array, limit: Array, count: int) -> jax.Array:
    """Doing nothing, and ``count`` random pushes within the limit."""
    return jax.random.uniform(key, (count + 1, len(limit)), minval=-1).at[0].set(0.0) * limit


def _ranks(scores: jax.Array) -> jax.Array:
    """Integers in the order of the floats. XLA finds their maximum many times faster than an argmax."""
    bits = scores.view(jnp.int32)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def best(scores: jax.Array, actions: jax.Array) -> jax.Array:
    """The action with the highest score along the last axis. Of scores equal to about four digits, the first wins."""
    mask = (1 << len(actions).bit_length()) - 1
    # The lowest bits carry the index, so that one reduction finds it.
    top = ((_ranks(scores) | mask) - jnp.arange(len(actions), dtype=jnp.int32)).max(axis=-1)
    return actions[mask - (top & mask)]


def push(problem: Problem, person: Person, state: jax.Array, aim: jax.Array, keys: tuple[jax.Array, ...]) -> jax.Array:
    """One correction towards the weights ``aim``. The keys decide the pushes considered, the choice and the noise."""
    actions, gains = problem.task.choices(state, keys[0])
    scores = sum(
        gain * (weight - 0.5 * person.teaching * gain) for weight, gain in zip(aim, gains.values(), strict=True)
    )
    whim = jax.random.gumbel(keys[1], (len(actions),))
    cost = jnp.square(actions / problem.limit).mean(axis=1)
    most = jnp.maximum(_ranks(jnp.asarray(scores)).max(), 0).view(jnp.float32)
    scores += most * (person.temperature * whim - person.effort * cost)
    error = person.noise * problem.task.disturbance(keys[2]) + person.bias
    return jnp.asarray(person.strength * best(scores, actions) + problem.limit * error)


def correct(
    problem: Problem, person: Person, start: jax.Array, wishes: jax.Array, key: jax.Array, menu: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One episode's states and actions. ``menu`` keys the pushes considered, which a batch may share."""

    def step(carried: Any, moment: Any) -> Any:
        (state, taught), (wish, whim, slip) = carried, moment
        action = push(problem, person, state, wish - person.teaching * taught, (menu, whim, slip))
        following = problem.advance(state, action)
        return (following, taught + problem.gains(state, action)), (following, action)

    moments = (wishes, jax.random.split(menu, len(wishes)), jax.random.split(key, len(wishes)))
    states, actions = jax.lax.scan(step, (start, jnp.zeros_like(wishes[0])), moments)[1]
    return jnp.concatenate([start[None], states]), actions


@compiled
def intentions(problem: Problem, uniform: Any, changed: Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The wish at each correction, and the robot's first guess. ``changed`` marks those after a change of mind."""
    prior = problem.prior
    wish = jnp.where(uniform, prior.uniform(keys[0]), problem.task.wish(keys[0]))
    later = jnp.where(uniform, prior.uniform(keys[1]), prior.other(keys[1], wish))
    return jnp.where(changed[:, None], later, wish), jnp.asarray(problem.task.first_guess(keys[2]), jnp.float32)


@compiled
def simulate(problem: Problem, person: Person, uniform: Any, changed: Array, key: jax.Array, numbers: Any) -> Episodes:
    """The episodes with the given numbers."""

    def episode(number: jax.Array) -> Any:
        keys = jax.random.split(jax.random.fold_in(key, number), 6)
        wishes, guess = intentions(problem, uniform, changed, keys[np.array([0, 1, 5])])
        return *correct(problem, person, problem.start(keys[2]), wishes, keys[3], keys[4]), wishes, guess

    return Episodes(*jax.vmap(episode)(numbers))


def as_arrays(person: Person, axes: int) -> Person:
    """One shape and type for every person, so that all share one compiled function."""
    each = {name: np.broadcast_to(getattr(person, name), axes) for name in ("bias", "strength")}
    return Person(*(np.array(trait, np.float32) for trait in person._replace(**each)))
