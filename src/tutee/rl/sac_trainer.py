"""Soft actor-critic's state, and its rounds of collecting and improving."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from tutee.contracts import Array, Job, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError, RunError
from tutee.policy import Actor, Layer, Moments, Network, Normaliser, adam, uniform_layers
from tutee.policy.policy import layer_arrays, stored_layers
from tutee.rl.collect import Collector, Position
from tutee.rl.inheritance import bequeath, inherit
from tutee.rl.replay import Buffer, Stored
from tutee.rl.sac_update import Agent, Design, Policing, Rates, improve, spread
from tutee.sim.control import ControlTask
from tutee.sim.demonstrations import require_continuous
from tutee.sim.environment import episode_seeds

if TYPE_CHECKING:
    from tutee.rl.sac import SAC

STRIDE = 500
"""Environment steps between the loop's chances to measure, save and stop."""
WARMUP_NOISE = 3.0
"""With a new actor's deviation of 1/e, this spreads actions almost evenly over their range."""


class State(NamedTuple):
    agent: Agent
    observations: Moments
    replay: Stored
    position: Position
    rounds: int


class Update(NamedTuple):
    """A round of updates that JAX may still be computing, and the rows that it drew."""

    agent: Agent
    errors: Any
    measures: Any
    places: Array
    drawn_at: int


class SACTrainer(Trainer[State]):
    def __init__(self, settings: "SAC", job: Job):
        assert isinstance(job.task, ControlTask)
        self.settings, self.job, self.demos = settings, job, job.inputs.get("demonstrations")
        # One core is left to the updates, which run meanwhile.
        self.environment = environment = job.task.environment(settings.environments, max(job.threads - 1, 1))
        self.spaces = environment.spaces
        require_continuous(self.spaces, "SAC")
        if self.demos:
            self.demos.require_rewards()
        sides = () if settings.gate == "none" else _sides(job.task.action_groups, self.spaces.actions.size)
        self.design = Design(Actor(settings.activation, True, sides), settings.gate == "source", settings.layer_norm)
        rates = Rates(*(getattr(settings, name) for name in Rates._fields))
        self._rates = jax.device_put(rates._replace(entropy_target=rates.entropy_target * self.spaces.actions.size))
        # A ready-made VectorEnv has its own size; the number of rows is kept where it can be.
        self._length = max(settings.environments * settings.rollout // environment.size, 1)
        self._rows = self._length * environment.size
        self._shape = (max(round(self._rows * settings.updates / settings.delay), 1), settings.delay, settings.batch)
        self.total = -(-settings.steps // self._rows) * self._rows
        self._warmup = 0 if self.demos or job.start or settings.steps <= settings.warmup else settings.warmup
        # Room that the run cannot fill is not asked for.
        room = min(settings.buffer, self.total + (self.demos.steps if self.demos else 0))
        self.buffer = Buffer(self.spaces, self.demos, max(room, 4 * self._rows), settings.keep_demos)
        seeds = episode_seeds(seed_stream(job.seed, "episodes"), environment.size)
        self._collector = Collector(environment, self._explore, seeds)

    def init(self) -> State:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, "weights"))
        seen, acted = self.spaces.observations.size, self.spaces.actions.size
        actor = uniform_layers(rng, [seen, *settings.hidden, 2 * acted + bool(self.design.actor.gate)])
        critics = tuple(uniform_layers(rng, [seen + acted, *settings.hidden, 1]) for _ in range(2))
        value = uniform_layers(rng, [seen, *settings.hidden, 1]) if settings.value_network else ()
        observations = Moments.empty((seen,)).add(self.buffer.observations)
        if self.job.start is not None:
            actor, critics, observations = self._inherit(self.job.start, critics)
        policing = Policing(actor, np.log(np.float32(settings.temperature)), value)
        agent = Agent(adam.start(policing), adam.start(critics), (value,) if value else critics)
        return State(agent, observations, self.buffer.stored(), self._collector.start(), 0)

    def _inherit(self, start: Any, critics: tuple[Network, ...]) -> tuple[Network, Any, Moments]:
        """Take an earlier actor, and its critics if it had them. Exploration starts afresh."""
        layers, observations = inherit(start, self.spaces, self.design.actor, self.settings.hidden)
        size = self.spaces.actions.size
        head = Layer(np.pad(layers[-1].weight, ((0, 0), (0, size))), np.pad(layers[-1].bias, (0, size)))
        kept = tuple(stored_layers(f"critic{index}", start.extras) or new for index, new in enumerate(critics))
        return (*layers[:-1], head), kept, observations

    def restore(self, state: State) -> State:
        self.buffer.restore(state.replay)
        if state.position.environment is None:
            self.buffer.break_episodes()
        return state._replace(replay=self.buffer.stored(), position=self._collector.restore(state.position))

    def _explore(self, parameters: tuple[Normaliser, Network], flat: Any, noise: Any, xp: Any) -> Any:
        mean, log_deviation = spread(self.design, parameters[1], parameters[0](flat, xp), xp)
        return xp.tanh(mean + xp.exp(log_deviation) * noise)

    def step(self, state: State) -> tuple[State, Progress]:
        """Each round is collected while JAX computes the one before, so the acting policy is a round behind."""
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}"))
        agent, observations, _, position, first = state
        rounds = min(first + -(-STRIDE // self._rows), self.total // self._rows)
        pending: Update | None = None
        actor, episodes, measures = agent.policing.weights.actor, [], []
        normaliser = observations.normaliser(settings.deviation_floor)
        for index in range(first, rounds):
            noise = rng.standard_normal((self._length, self.environment.size, self.spaces.actions.size), np.float32)
            noise *= WARMUP_NOISE if index * self._rows < self._warmup else 1
            before = position.episodes
            position, rollout, means = self._collector.collect(position, (normaliser, actor), noise)
            episodes.append((position.episodes - before, means))
            self.buffer.add(rollout, settings.sampling == "priority")
            observations = observations.add(rollout.observation[rollout.valid])
            normaliser = observations.normaliser(settings.deviation_floor)
            if (index + 1) * self._rows >= self._warmup and self.buffer.size:
                update = self._start_update(agent, normaliser, rng)
                if pending:
                    measures.append(self._finish_update(pending))
                actor, agent, pending = agent.policing.weights.actor, update.agent, update
        metrics = _pooled(episodes) | ({"diverged": position.diverged} if position.diverged else {})
        if pending:
            means = np.mean([*measures, self._finish_update(pending)], axis=0)
            names = ["value", "entropy", "temperature", "critic error", "demonstrated share"][: 5 if self.demos else 4]
            metrics |= dict(zip(names, means.tolist(), strict=False))
        state = State(agent, observations, self.buffer.stored(), position, rounds)
        return state, Progress(rounds * self._rows, metrics)

    def _start_update(self, agent: Agent, normaliser: Normaliser, rng: np.random.Generator) -> Update:
        settings, (groups, delay, rows) = self.settings, self._shape
        places = self.buffer.draw(rng, self._shape, settings.sampling)
        correction = settings.priority_correction if settings.sampling == "priority" else 0.0
        batches = self.buffer.batch(places, settings.discount, settings.lookahead, correction)
        noise = rng.standard_normal((groups, delay + 1, rows, self.spaces.actions.size), np.float32)
        agent, errors, measures = improve(self.design, agent, normaliser, batches, noise, self._rates)
        return Update(agent, errors, measures, places.ravel(), self.buffer.added)

    def _finish_update(self, update: Update) -> list[float]:
        settings, errors = self.settings, np.asarray(update.errors).ravel()
        demonstrated = self.buffer.demonstrated(update.places)
        measures = [*np.asarray(update.measures), errors.mean(), demonstrated.mean()]
        # Found here, before the task is handed a non-finite action.
        if not np.isfinite(np.append(measures, update.agent.policing.weights.actor[-1].bias)).all():
            raise RunError("SAC's values are no longer finite. Lower the learning rate, or the scale of the rewards.")
        if settings.sampling == "priority":
            priorities = (errors + 1e-4 + settings.demo_bonus * demonstrated) ** settings.priority_exponent
            self.buffer.reprioritise(update.places, priorities, update.drawn_at)
        return measures

    def model(self, state: State) -> Model:
        actor, critics = jax.device_get((state.agent.policing.weights.actor, state.agent.critics.weights))
        head = Layer(*(values[..., : -self.spaces.actions.size] for values in actor[-1]))
        extras = layer_arrays("critic0", critics[0]) | layer_arrays("critic1", critics[1])
        extras |= {"episodes": self.demos.checksums} if self.demos else {}
        layers, floor = (*actor[:-1], head), self.settings.deviation_floor
        return bequeath(self.spaces, self.design.actor, layers, state.observations, floor, extras)

    def close(self) -> None:
        self.environment.close()


def _sides(groups: Mapping[str, Sequence[int]], size: int) -> tuple[int, ...]:
    """:attr:`Actor.gate` for a task's action groups."""
    if not groups:
        return ()
    members = [index for group in groups.values() for index in group]
    if len(groups) != 2 or len(set(members)) < len(members) or not set(members) <= set(range(size)):
        raise InputError(f"action_groups must be two separate groups of indices below {size}, not {dict(groups)}.")
    first, second = groups.values()
    return tuple((index in first) - (index in second) for index in range(size))


def _pooled(parts: Sequence[tuple[int, Mapping[str, float]]]) -> dict[str, float]:
    """Means over all episodes, from the number that ended in each round and their means."""
    pooled = {}
    for name in dict.fromkeys(name for count, means in parts if count for name in means):
        counts, values = zip(*((count, means[name]) for count, means in parts if name in means), strict=True)
        pooled[name] = float(np.average(values, weights=counts))
    return pooled
