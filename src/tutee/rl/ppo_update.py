"""The mathematics of PPO (Schulman et al., 2017): advantages, the two losses and their optimisation."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tutee.arrays import Tensor, Tree
from tutee.policy import Network, Normaliser, adam
from tutee.policy.product import FOR_LOSSES
from tutee.rl.collect import Rollout
from tutee.sim.rollout import carried
from tutee.spaces import Actions

EPSILON = 1e-5
"""Adam's, as in the source."""
OVERSHOOT, MARGIN = 0.1, 2.0
"""The cost of a mean beyond so many half-ranges. Out there all actions clip alike, and nothing else brings it back.
A mean a little past its limit is free, since that is how a noisy policy gives full torque."""


class ActorWeights(NamedTuple):
    """The network of means and logits, and the log deviation of each output, which does not depend on the state."""

    layers: Tree
    log_deviation: Tensor


class Hyperparameters(NamedTuple):
    """The numbers of an update. They are traced, so changing one compiles nothing."""

    learning_rate: float
    discount: float
    trace_decay: float
    clip: float
    entropy: float
    gradient_norm: float


class Inputs(NamedTuple):
    """What a network was given in a rollout.

    For a network with a memory, each entry is one environment's whole sequence, (environments, steps, ...), which
    began in ``state``. Otherwise each is one step, and there is no state.
    """

    values: Tree
    state: Tensor = None
    continues: Tensor = None


class Batch(NamedTuple):
    """A rollout, ready to learn from. Its entries are steps or sequences. Steps with no transition have weight 0."""

    actor: Inputs
    critic: Inputs
    action: Tensor
    weight: Tensor
    advantage: Tensor
    target: Tensor


def _merged(tree: Tree) -> Tree:
    """With the first two axes as one."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def _swapped(tree: Tree) -> Tree:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)


def _rows(tree: Tree, rows: Tensor) -> Tree:
    return jax.tree.map(lambda x: x[rows], tree)


def outputs(network: Network, weights: Tree, inputs: Inputs) -> Tensor:
    """A row for each step. Gradients flow back through each sequence, as far as its episode's start."""
    if not network.state_size:
        return network.outputs(weights, inputs.values, FOR_LOSSES)

    def once(state: Tensor, given: Tree) -> tuple[Tensor, Tensor]:
        state, found = network.apply(weights, state, given[0], jnp)
        return carried(state, given[1], xp=jnp), found

    return _merged(_swapped(jax.lax.scan(once, inputs.state, _swapped((inputs.values, inputs.continues)))[1]))


def advantages(errors: Tensor, continues: Tensor, decay: Tensor) -> Tensor:
    """Generalised advantages, time-major: A = δ + γλ · continues · A′."""

    def earlier(later: Tensor, step: Tree) -> tuple[Tensor, Tensor]:
        advantage = step[0] + decay * step[1] * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, continues), reverse=True)[1]


def _values(critic: Network, weights: Tree, state: Tensor, seen: Tree, final: Tree, continues: Tensor) -> Tree:
    """The critic's state after a rollout, and its values before and after each step."""
    if not critic.state_size:
        return state, [critic.outputs(weights, _merged(x), jnp).reshape(continues.shape) for x in (seen, final)]

    def once(state: Tensor, given: Tree) -> Tree:
        state, now = critic.apply(weights, state, given[0], jnp)
        return carried(state, given[2], xp=jnp), (now[:, 0], critic.apply(weights, state, given[1], jnp)[1][:, 0])

    return jax.lax.scan(once, state, (seen, final, continues))


@functools.partial(jax.jit, static_argnums=0)
def prepare(
    critic: Network,
    weights: Tree,
    normalisers: tuple[Normaliser, ...],
    states: tuple[Tensor, Tensor],
    rollout: Rollout,
    numbers: Hyperparameters,
) -> tuple[Batch, Tensor]:
    """δ = r + γ(1 − terminated) V(final) − V(observation). Truncation bootstraps; both endings cut the trace.

    ``states`` are the actor's and the critic's before the rollout. Also gives the critic's after it.
    """
    seen = [one.inputs(x, jnp) for one, x in zip(normalisers, rollout.observation, strict=True)]
    final, continues = normalisers[-1].inputs(rollout.final[-1], jnp), rollout.continues
    state, (now, later) = _values(critic, weights, states[1], seen[-1], final, continues)
    errors = jnp.where(rollout.valid, rollout.reward + numbers.discount * ~rollout.terminated * later - now, 0.0)
    advantage = advantages(errors, continues, numbers.discount * numbers.trace_decay)
    rest = rollout.action, rollout.valid.astype(jnp.float32), advantage, advantage + now
    if not critic.state_size:
        return Batch(Inputs(_merged(seen[0])), Inputs(_merged(seen[-1])), *_merged(rest)), state
    actor, own = (Inputs(_swapped(x), first, continues.T) for x, first in zip((seen[0], seen[-1]), states, strict=True))
    return Batch(actor, own, *_swapped(rest)), state


def likelihood(actions: Actions, found: Tensor, log_deviation: Tensor, action: Tensor) -> tuple[Tensor, ...]:
    """Each action's log-probability and the entropy, both up to a constant; and the means' squared overshoot.

    Numbers are Gaussian about the outputs ``found``, choices are categorical, and all are independent.
    """
    terms: list[tuple[Tensor, ...]] = []
    for choices, columns, own in actions.stretches:
        taken, means = action[:, columns], found[:, own]
        if choices:
            logs = jax.nn.log_softmax(means.reshape(*taken.shape, choices))
            is_taken = taken[..., None] == jnp.arange(choices)
            terms.append(((logs * is_taken).sum(axis=(1, 2)), -(jnp.exp(logs) * logs).sum(axis=(1, 2)), 0.0))
        else:
            entropy, overshoot = (
                log_deviation[own].sum(),
                jnp.square(means - jnp.clip(means, -MARGIN, MARGIN)).sum(axis=1),
            )
            squares = jnp.square(taken - means) @ (-0.5 * jnp.exp(-2 * log_deviation[own]))
            terms.append((squares - entropy, entropy, overshoot))
    return tuple(map(sum, zip(*terms, strict=True)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def improve_actor(
    network: Network, actions: Actions, actor: adam.Adam, batch: Batch, order: Tensor, numbers: Hyperparameters
) -> tuple[adam.Adam, Tensor]:
    """Descend the clipped surrogate over the minibatches in ``order``. Also gives the mean KL divergence."""

    def judged(weights: ActorWeights, inputs: Inputs, action: Tensor) -> tuple[Tensor, ...]:
        found = outputs(network, weights.layers, inputs)
        return likelihood(actions, found, weights.log_deviation, action.reshape(-1, actions.width))

    before = judged(actor.weights, batch.actor, batch.action)[0].reshape(batch.weight.shape)

    def loss(weights: ActorWeights, rows: Tensor) -> tuple[Tensor, Tensor]:
        share, advantage = _shares(batch.weight[rows]), batch.advantage[rows].ravel()
        advantage = advantage - share @ advantage
        advantage = advantage / (jnp.sqrt(share @ advantage**2) + 1e-8)
        now, entropy, overshoot = judged(weights, _rows(batch.actor, rows), batch.action[rows])
        # Bounded, because an overflowed ratio times a zero gradient is NaN.
        change = jnp.clip(now - before[rows].ravel(), -20.0, 20.0)
        ratio = jnp.exp(change)
        gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - numbers.clip, 1 + numbers.clip) * advantage)
        return -share @ (gain + numbers.entropy * entropy - OVERSHOOT * overshoot), share @ (ratio - 1 - change)

    return adam.minimise(loss, actor, order, numbers.learning_rate, numbers.gradient_norm, eps=EPSILON)


@functools.partial(jax.jit, static_argnums=0)
def improve_critic(
    network: Network, critic: adam.Adam, batch: Batch, order: Tensor, numbers: Hyperparameters
) -> tuple[adam.Adam, Tensor]:
    """Descend half the squared error of the values. Also gives its mean."""

    def loss(weights: Tree, rows: Tensor) -> tuple[Tensor, Tensor]:
        values = outputs(network, weights, _rows(batch.critic, rows))[:, 0]
        error = 0.5 * _shares(batch.weight[rows]) @ (values - batch.target[rows].ravel()) ** 2
        return error, error

    return adam.minimise(loss, critic, order, numbers.learning_rate, numbers.gradient_norm, eps=EPSILON)


def _shares(weight: Tensor) -> Tensor:
    return weight.ravel() / jnp.maximum(weight.sum(), 1.0)
