"""The mathematics of soft actor-critic (Haarnoja et al., 2018), with the cloning loss of Nair et al. (2018)."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Namespace, Tensor, Tree
from tutee.policy import Actor, Network, Normaliser, adam
from tutee.policy.convolution import Keypoints
from tutee.policy.dense import Layers
from tutee.policy.product import FOR_LOSSES
from tutee.rl.critics import Backup, Critics, TargetCritics
from tutee.rl.replay import Batch

RETURN_WEIGHT = 0.85
"""Of the actor's own loss, beside the cloning loss."""


class Hyperparameters(NamedTuple):
    """The numbers of an update. They are traced, so changing one compiles nothing."""

    learning_rate: float
    actor_rate: float
    tau: float
    entropy_backup: bool
    entropy_target: float
    cloning: float
    q_filter: bool


class Networks(NamedTuple):
    """The actor's network, what is made of its outputs, and the convolutions that the critics share, if they need
    any.
    """

    actor: Network
    head: Actor
    critics: Critics
    encoder: Keypoints | None = None


class ActorWeights(NamedTuple):
    """What the actor's update moves: the actor, log α, and the value network if there is one."""

    actor: Tree
    log_temperature: Tensor
    value: Layers


class Weights(NamedTuple):
    """All the weights.

    ``targets`` trails the value network if there is one, and is otherwise the target critics,
    or CrossQ's running batch statistics.
    """

    acting: adam.Adam
    critics: adam.Adam
    targets: Tree
    eyes: adam.Adam
    """Of the critics' convolutions."""


class Sample(NamedTuple):
    """An action drawn from the squashed Gaussian, with its log-density and the action at the mean."""

    action: Tensor
    log_density: Tensor
    mode: Tensor


def gaussian(head: Actor, outputs: Tensor, xp: Namespace) -> tuple[Tensor, Tensor]:
    """The mean and log deviation before tanh. The outputs are the means, any gate, then the log deviations."""
    size = outputs.shape[-1] // 2
    mean, log_deviation = outputs[..., :size], outputs[..., -size:] - 1
    if head.gate:
        # As in the source, a closed group's deviation becomes 1, so it explores widely.
        openings = head.openings(outputs, xp)
        mean, log_deviation = mean * openings, log_deviation * openings
    return mean, xp.minimum(xp.maximum(log_deviation, -5.0), 2.0)


def sample(networks: Networks, weights: Tree, inputs: Tree, noise: Tensor) -> Sample:
    mean, log_deviation = gaussian(networks.head, networks.actor.outputs(weights, inputs, FOR_LOSSES), jnp)
    action = jnp.tanh(mean + jnp.exp(log_deviation) * noise)
    terms = -0.5 * (noise**2 + np.log(2 * np.pi)) - log_deviation - jnp.log(1 + 1e-6 - action**2)
    return Sample(action, terms.sum(axis=-1), jnp.tanh(mean))


def _features(networks: Networks, eyes: Tree, inputs: Sequence[Tree]) -> Tensor:
    """What the critics are given of a state, from each reader's inputs."""
    return networks.encoder.features(eyes, inputs[-1], jnp) if networks.encoder else inputs[-1]


def backup(networks: Networks, agent: Weights, batch: Batch, noise: Tensor, numbers: Hyperparameters) -> Backup:
    """y = r + γ(1 − terminated)(min Q̄(s′, a′) − κα log π(a′|s′)), or with V̄(s′) for the bracket."""
    actor, log_temperature, value = agent.acting.weights
    final = _features(networks, agent.eyes.weights, batch.final)
    if value:
        return Backup(batch.reward, batch.discount, final, 0.0)
    following = sample(networks, actor, batch.final[0], noise)
    entropy_term = numbers.entropy_backup * jnp.exp(log_temperature) * following.log_density
    return Backup(batch.reward, batch.discount, jnp.concatenate([final, following.action], axis=1), entropy_term)


def cloning_loss(batch: Batch, mode: Tensor, teacher_is_better: Tensor, numbers: Hyperparameters) -> Tensor:
    """(tanh μ − a)² on the demonstrated rows that pass the Q-filter.

    The mean is over all rows, so the loss fades with the demonstrations' share of the batch: the source's annealing.
    """
    imitated = batch.demonstrated & (teacher_is_better | jnp.logical_not(numbers.q_filter))
    return numbers.cloning * (imitated[:, None] * jnp.square(mode - batch.action)).mean()


def _improve_critics(
    networks: Networks, agent: Weights, batch: Batch, noise: Tensor, numbers: Hyperparameters
) -> tuple[Weights, Tree]:
    """Also gives each row's error, its Q-value, and its features."""
    later, kind, value = backup(networks, agent, batch, noise, numbers), networks.critics, agent.acting.weights.value

    def loss(critics: Tree, eyes: Tree) -> tuple[Tensor, Tree]:
        features = _features(networks, eyes, batch.observation)
        losses, *others = kind.loss(critics, agent.targets, jnp.concatenate([features, batch.action], axis=1), later)
        return (batch.weight * losses).mean(axis=1).sum(), (features, *others)

    gradients, (features, values, wanted, followed) = jax.grad(loss, (0, 1), has_aux=True)(
        agent.critics.weights, agent.eyes.weights
    )
    critics = adam.descend(agent.critics, gradients[0], numbers.learning_rate, b1=kind.adam_b1)
    eyes = adam.descend(agent.eyes, gradients[1], numbers.actor_rate) if networks.encoder else agent.eyes
    weights, targets = kind.after_step(critics.weights, agent.targets, (value,) if value else followed, numbers.tau)
    measures = jnp.abs(values - wanted).mean(axis=0), values.min(axis=0), features
    return Weights(agent.acting, critics._replace(weights=weights), targets, eyes), measures


def _improve_actor(
    networks: Networks,
    agent: Weights,
    batch: Batch,
    features: Tensor,
    stored_q: Tensor,
    noise: Tensor,
    numbers: Hyperparameters,
) -> tuple[Weights, Tensor]:
    held, kind = jax.lax.stop_gradient, networks.critics

    def loss(weights: ActorWeights) -> tuple[Tensor, Tensor]:
        own = sample(networks, weights.actor, batch.observation[0], noise)
        temperature = held(jnp.exp(weights.log_temperature))
        own_q = kind.q(agent.critics.weights, agent.targets, jnp.concatenate([features, own.action], axis=1)).min(
            axis=0
        )
        total = RETURN_WEIGHT * (temperature * own.log_density - own_q).mean()
        total += cloning_loss(batch, own.mode, stored_q > own_q, numbers)
        total -= weights.log_temperature * held(own.log_density.mean() + numbers.entropy_target)
        if isinstance(kind, TargetCritics) and weights.value:
            soft = held(own_q - numbers.entropy_backup * temperature * own.log_density)
            total += jnp.square(kind.value(weights.value, features) - soft).mean()
        return total, jnp.stack([own_q.mean(), -own.log_density.mean(), temperature])

    gradient, measures = jax.grad(loss, has_aux=True)(agent.acting.weights)
    # With Adam's usual memory, the large gradients of early cloning would hold the actor still long afterwards.
    acting = adam.descend(agent.acting, gradient, numbers.actor_rate, b1=kind.adam_b1, b2=0.99)
    weights = acting.weights._replace(actor=networks.actor.constrained(acting.weights.actor, jnp))
    return agent._replace(acting=acting._replace(weights=weights)), measures


@functools.partial(jax.jit, static_argnums=0)
def improve(
    networks: Networks,
    agent: Weights,
    normalisers: Sequence[Normaliser],
    batches: Batch,
    noise: Tensor,
    numbers: Hyperparameters,
) -> tuple[Weights, Tensor, Tensor]:
    """Update the critics on each batch of (groups, delay, rows), and the actor on the last of each group.

    ``noise`` is (groups, delay + 1, rows, actions). Also gives each row's error |Q − y|; and the means of the
    policy's value, its entropy and the temperature, followed by a sum that is finite if the actor's weights are.
    """
    before, after = (
        tuple(one.inputs(x, jnp) for one, x in zip(normalisers, own, strict=True))
        for own in (batches.observation, batches.final)
    )

    def group(agent: Weights, given: tuple[Batch, Tensor]) -> tuple[Weights, Tree]:
        batches, noise = given
        agent, (errors, values, features) = jax.lax.scan(
            lambda agent, one: _improve_critics(networks, agent, *one, numbers), agent, (batches, noise[:-1])
        )
        last = jax.tree.map(lambda field: field[-1], batches)
        agent, measures = _improve_actor(networks, agent, last, features[-1], values[-1], noise[-1], numbers)
        return agent, (errors, measures)

    agent, (errors, measures) = jax.lax.scan(group, agent, (batches._replace(observation=before, final=after), noise))
    total = sum(one.sum() for one in jax.tree.leaves(agent.acting.weights.actor))
    return agent, errors, jnp.append(measures.mean(axis=0), total)
