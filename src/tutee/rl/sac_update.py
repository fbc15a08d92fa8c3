"""The mathematics of soft actor-critic (Haarnoja et al., 2018), with the cloning loss of Nair et al. (2018)."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.policy import Actor, Network, Normaliser, adam, forward
from tutee.policy.product import product
from tutee.rl.replay import Batch

RETURN_WEIGHT = 0.85
"""Of the actor's own loss, beside the cloning loss."""


class Rates(NamedTuple):
    """The numbers of an update. They are traced, so changing one compiles nothing."""

    learning_rate: float
    tracking: float
    entropy_backup: bool
    entropy_target: float
    cloning: float
    q_filter: bool


class Acting(NamedTuple):
    """What the actor's update moves: the actor, log α, and the value network if there is one."""

    actor: Network
    log_temperature: Any
    value: Network


class Agent(NamedTuple):
    """``targets`` slowly follows the value network if there is one, and otherwise the twin critics."""

    acting: adam.Adam
    critics: adam.Adam
    targets: tuple[Network, ...]


class Draw(NamedTuple):
    """A squashed Gaussian's sample, with its log-density and the action at its mean."""

    action: Any
    log_density: Any
    mode: Any


def spread(actor: Actor, layers: Network, inputs: Any, xp: Any) -> tuple[Any, Any]:
    """The mean and log deviation before tanh. The outputs are the means, any gate, then the log deviations."""
    outputs = forward(layers, inputs, actor.activation, xp, np.matmul if xp is np else product)
    size = outputs.shape[-1] // 2
    mean, log_deviation = outputs[..., :size], outputs[..., -size:] - 1
    if actor.gate:
        # As in the source, a closed group's deviation becomes 1, so it explores widely.
        openings = actor.openings(outputs, xp)
        mean, log_deviation = mean * openings, log_deviation * openings
    return mean, xp.minimum(xp.maximum(log_deviation, -5.0), 2.0)


def draw(actor: Actor, layers: Network, inputs: Any, noise: Any) -> Draw:
    mean, log_deviation = spread(actor, layers, inputs, jnp)
    action = jnp.tanh(mean + jnp.exp(log_deviation) * noise)
    terms = -0.5 * (noise**2 + np.log(2 * np.pi)) - log_deviation - jnp.log(1 + 1e-6 - action**2)
    return Draw(action, terms.sum(axis=-1), jnp.tanh(mean))


def worth(actor: Actor, layers: Network, inputs: Any) -> Any:
    """One critic's values. Its layers are bounded, so that actions which were never tried get no wild ones."""
    for weight, bias in layers[:-1]:
        inputs = product(inputs, weight) + bias
        if actor.activation == "tanh":
            inputs = jnp.tanh(inputs)
        else:
            # Layer normalisation without its centring, which would add a third to an update's time.
            inputs = jax.nn.relu(inputs * jax.lax.rsqrt(jnp.square(inputs).mean(axis=-1, keepdims=True) + 1e-5))
    return (inputs @ layers[-1].weight + layers[-1].bias)[..., 0]


def worths(actor: Actor, critics: Sequence[Network], observation: Any, action: Any) -> Any:
    """Each critic's Q(s, a), (critics, rows)."""
    inputs = jnp.concatenate([observation, action], axis=-1)
    return jnp.stack([worth(actor, critic, inputs) for critic in critics])


def target(actor: Actor, agent: Agent, batch: Batch, noise: Any, rates: Rates) -> Any:
    """y = r + γ(1 − terminated)(min Q̄(s′, a′) − κα log π(a′|s′)), or with V̄(s′) for the bracket."""
    layers, log_temperature, value = agent.acting.weights
    if value:
        return batch.reward + batch.discount * worth(actor, agent.targets[0], batch.final)
    following = draw(actor, layers, batch.final, noise)
    later = worths(actor, agent.targets, batch.final, following.action).min(axis=0)
    penalty = rates.entropy_backup * jnp.exp(log_temperature) * following.log_density
    return batch.reward + batch.discount * (later - penalty)


def cloning_loss(batch: Batch, mode: Any, teacher_is_better: Any, rates: Rates) -> Any:
    """(tanh μ − a)² on the demonstrated rows that pass the Q-filter.

    The mean is over all rows, so the loss fades with the demonstrations' share of the batch: the source's annealing.
    """
    imitated = batch.demonstrated & (teacher_is_better | jnp.logical_not(rates.q_filter))
    return rates.cloning * (imitated[:, None] * jnp.square(mode - batch.action)).mean()


def _improve_critics(actor: Actor, agent: Agent, batch: Batch, noise: Any, rates: Rates) -> tuple[Agent, Any, Any]:
    wanted = target(actor, agent, batch, noise, rates)

    def loss(critics: tuple[Network, ...]) -> tuple[Any, Any]:
        values = worths(actor, critics, batch.observation, batch.action)
        return (batch.weight * jnp.square(values - wanted)).mean(axis=1).sum(), values

    gradient, values = jax.grad(loss, has_aux=True)(agent.critics.weights)
    critics = adam.descend(agent.critics, gradient, rates.learning_rate)
    followed = (agent.acting.weights.value,) if agent.acting.weights.value else critics.weights
    targets = adam.follow(agent.targets, followed, rates.tracking)
    return Agent(agent.acting, critics, targets), jnp.abs(values - wanted).mean(axis=0), values.min(axis=0)


def _improve_actor(
    actor: Actor, agent: Agent, batch: Batch, stored_worth: Any, noise: Any, rates: Rates
) -> tuple[Agent, Any]:
    held = jax.lax.stop_gradient

    def loss(weights: Acting) -> tuple[Any, Any]:
        own, temperature = draw(actor, weights.actor, batch.observation, noise), held(jnp.exp(weights.log_temperature))
        own_worth = worths(actor, agent.critics.weights, batch.observation, own.action).min(axis=0)
        total = RETURN_WEIGHT * (temperature * own.log_density - own_worth).mean()
        total += cloning_loss(batch, own.mode, stored_worth > own_worth, rates)
        total -= weights.log_temperature * held(own.log_density.mean() + rates.entropy_target)
        if weights.value:
            soft = held(own_worth - rates.entropy_backup * temperature * own.log_density)
            total += jnp.square(worth(actor, weights.value, batch.observation) - soft).mean()
        return total, jnp.stack([own_worth.mean(), -own.log_density.mean(), temperature])

    gradient, measures = jax.grad(loss, has_aux=True)(agent.acting.weights)
    # With Adam's usual memory, the large gradients of early cloning would hold the actor still long afterwards.
    return agent._replace(acting=adam.descend(agent.acting, gradient, rates.learning_rate, b2=0.99)), measures


@functools.partial(jax.jit, static_argnums=0)
def improve(
    actor: Actor, agent: Agent, normaliser: Normaliser, batches: Batch, noise: Any, rates: Rates
) -> tuple[Agent, Any, Any]:
    """Update the critics on each batch of (groups, delay, rows), and the actor on the last of each group.

    ``noise`` is (groups, delay + 1, rows, actions). Also gives each row's error |Q − y|, and the means of the
    policy's value, its entropy and the temperature.
    """
    batches = batches._replace(observation=normaliser(batches.observation, jnp), final=normaliser(batches.final, jnp))

    def once(agent: Agent, given: tuple[Batch, Any]) -> tuple[Agent, Any]:
        agent, errors, values = _improve_critics(actor, agent, *given, rates)
        return agent, (errors, values)

    def group(agent: Agent, given: tuple[Batch, Any]) -> tuple[Agent, Any]:
        batches, noise = given
        agent, (errors, values) = jax.lax.scan(once, agent, (batches, noise[:-1]))
        last = Batch(*(field[-1] for field in batches))
        agent, measures = _improve_actor(actor, agent, last, values[-1], noise[-1], rates)
        return agent, (errors, measures)

    agent, (errors, measures) = jax.lax.scan(group, agent, (batches, noise))
    return agent, errors, measures.mean(axis=0)
