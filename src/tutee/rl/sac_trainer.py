"""Soft actor-critic's state, and its rounds of collecting and improving."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tutee.contracts import Array, Job, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError, RunError
from tutee.policy import Actor, Layer, Moments, Network, Normaliser, adam, uniform_layers
from tutee.policy.policy import layer_arrays, stored_layers
from tutee.rl.collect import Collector, Position
from tutee.rl.inheritance import bequeath, inherit
from tutee.rl.replay import Buffer, Stored
from tutee.rl.sac import ROUND, SAC
from tutee.rl.sac_update import Acting, Agent, Rates, improve, spread
from tutee.sim.control import ControlTask
from tutee.sim.demonstrations import require_continuous, trained_on
from tutee.sim.environment import episode_seeds

STRIDE = 500
"""Environment steps between the loop's chances to measure, save and stop."""
WARMUP, WARMUP_NOISE = 500, 3.0
"""Without demonstrations, learning waits for so many steps, whose actions this noise spreads over their range."""
FIRST_CLONING = 400.0
"""Multiplies the cloning loss at first, so that the actor follows the demonstrations until the critics know better."""
PRIORITY_EXPONENT, DEMO_BONUS = 0.3, 0.1
"""A row's priority is its error, with the bonus if it was demonstrated, to this power."""


class State(NamedTuple):
    agent: Agent
    observations: Moments
    replay: Stored
    position: Position
    rounds: int
    guidance: float
    """The setting; or none for a run that inherits critics, whose actor may have left the demonstrations behind."""


class Update(NamedTuple):
    """A round of updates that JAX may still be computing, and the rows that it drew."""

    agent: Agent
    errors: Any
    measures: Any
    places: Array
    drawn_at: int


class SACTrainer(Trainer[State]):
    def __init__(self, settings: SAC, job: Job):
        assert isinstance(job.task, ControlTask)
        self.settings, self.job = settings, job
        # One core is left to the updates, which run meanwhile.
        self.environment = environment = job.task.environment(settings.environments, max(job.threads - 1, 1))
        self.spaces = environment.spaces
        require_continuous(self.spaces, "SAC")
        self.demos = job.inputs.get("demonstrations")
        sides = _sides(job.task.action_groups, self.spaces.actions.size) if settings.gate else ()
        self._actor = Actor(settings.activation, squash=True, gate=sides)
        self._prioritised = settings.sampling == "priority"
        self._length = max(ROUND // environment.size, 1)
        self._rows = self._length * environment.size
        self.total = math.ceil(settings.steps / self._rows) * self._rows
        self._warmup = 0 if self.demos or job.start or settings.steps <= WARMUP else WARMUP
        # Room that the run cannot fill is not asked for.
        room = min(settings.buffer, self.total + (self.demos.steps if self.demos else 0))
        transitions = self.demos.rewarded() if self.demos else None
        self.buffer = Buffer(self.spaces, transitions, max(room, 4 * self._rows), settings.keep_demos)
        seeds = episode_seeds(seed_stream(job.seed, "episodes"), environment.size)
        self._collector = Collector(environment, self._explore, seeds)

    def init(self) -> State:
        settings, start = self.settings, self.job.start
        rng = np.random.default_rng(seed_stream(self.job.seed, "weights"))
        seen, acted = self.spaces.observations.size, self.spaces.actions.size
        actor = uniform_layers(rng, [seen, *settings.hidden, 2 * acted + settings.gate])
        critics = tuple(uniform_layers(rng, [seen + acted, *settings.hidden, 1]) for _ in range(2))
        value = uniform_layers(rng, [seen, *settings.hidden, 1]) if settings.value_network else ()
        observations, guidance = Moments.empty((seen,)).add(self.buffer.observations), settings.guidance
        if start is not None:
            (*body, head), observations = inherit(start, self.spaces, self._actor, settings.hidden)
            # A stored policy has no deviations, so exploration starts afresh.
            actor = (*body, Layer(np.pad(head.weight, ((0, 0), (0, acted))), np.pad(head.bias, (0, acted))))
            if stored_layers("critic0", start.extras):
                critics, guidance = tuple(stored_layers(f"critic{i}", start.extras) for i in range(2)), 0.0
        acting = Acting(actor, np.log(np.float32(settings.temperature)), value)
        agent = Agent(adam.start(acting), adam.start(critics), (value,) if value else critics)
        return State(agent, observations, self.buffer.stored(), self._collector.start(), 0, guidance)

    def restore(self, state: State) -> State:
        self.buffer.restore(state.replay)
        if state.position.environment is None:
            self.buffer.break_episodes()
        return state._replace(replay=self.buffer.stored(), position=self._collector.restore(state.position))

    def _explore(self, parameters: tuple[Normaliser, Network], flat: Any, noise: Any, xp: Any) -> Any:
        mean, log_deviation = spread(self._actor, parameters[1], parameters[0](flat, xp), xp)
        return xp.tanh(mean + xp.exp(log_deviation) * noise)

    def step(self, state: State) -> tuple[State, Progress]:
        """Each round is collected while JAX computes the one before, so the acting policy is a round behind."""
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}"))
        agent, observations, position = state.agent, state.observations, state.position
        rounds = min(state.rounds + math.ceil(STRIDE / self._rows), self.total // self._rows)
        actor, normaliser = agent.acting.weights.actor, observations.normaliser(settings.deviation_floor)
        pending: Update | None = None
        episodes, losses = [], []
        for done in range(state.rounds * self._rows, rounds * self._rows, self._rows):
            noise = rng.standard_normal((self._length, self.environment.size, self.spaces.actions.size), np.float32)
            noise *= WARMUP_NOISE if done < self._warmup else 1
            ended_before = position.episodes
            position, rollout, means = self._collector.collect(position, (normaliser, actor), noise)
            episodes.append((position.episodes - ended_before, means))
            self.buffer.add(rollout, self._prioritised)
            observations = observations.add(rollout.observation[rollout.valid])
            normaliser = observations.normaliser(settings.deviation_floor)
            if done + self._rows >= self._warmup and self.buffer.size:
                update = self._start_update(agent, normaliser, self._rates(done, state.guidance), rng)
                if pending:
                    losses.append((1, self._finish_update(pending)))
                actor, agent, pending = agent.acting.weights.actor, update.agent, update
        if pending:
            losses.append((1, self._finish_update(pending)))
        metrics = _pooled(episodes) | _pooled(losses) | ({"diverged": position.diverged} if position.diverged else {})
        state = State(agent, observations, self.buffer.stored(), position, rounds, state.guidance)
        return state, Progress(rounds * self._rows, metrics)

    def _rates(self, done: int, guidance: float) -> Rates:
        settings = self.settings
        guided = max(1 - done / (guidance * self.total), 0) if guidance else 0
        return Rates(
            settings.learning_rate,
            settings.tracking,
            bool(settings.entropy_backup),
            settings.entropy_target * self.spaces.actions.size,
            float(settings.cloning * FIRST_CLONING**guided),
            settings.q_filter,
        )

    def _start_update(self, agent: Agent, normaliser: Normaliser, rates: Rates, rng: np.random.Generator) -> Update:
        settings = self.settings
        groups = max(round(self._rows * settings.updates / settings.delay), 1)
        places = self.buffer.draw(rng, (groups, settings.delay, settings.batch), settings.sampling)
        batches = self.buffer.batch(places, settings.discount, settings.lookahead, self._prioritised)
        noise = rng.standard_normal((groups, settings.delay + 1, settings.batch, self.spaces.actions.size), np.float32)
        agent, errors, measures = improve(self._actor, agent, normaliser, batches, noise, rates)
        return Update(agent, errors, measures, places.ravel(), self.buffer.added)

    def _finish_update(self, update: Update) -> dict[str, float]:
        errors, measures = np.asarray(update.errors, float).ravel(), np.asarray(update.measures).tolist()
        # Found here, before the task is handed a non-finite action.
        if not np.isfinite([*measures, errors.mean(), *np.asarray(update.agent.acting.weights.actor[-1].bias)]).all():
            raise RunError("SAC's values are no longer finite. Lower the learning rate, or the scale of the rewards.")
        demonstrated = self.buffer.demonstrated(update.places)
        if self._prioritised:
            priorities = (errors + 1e-4 + DEMO_BONUS * demonstrated) ** PRIORITY_EXPONENT
            self.buffer.reprioritise(update.places, priorities, update.drawn_at)
        metrics = dict(zip(("value", "entropy", "temperature"), measures, strict=True))
        metrics["value loss"] = np.square(errors).mean()
        return metrics | ({"demonstrated share": demonstrated.mean()} if self.demos else {})

    def model(self, state: State) -> Model:
        actor, critics = jax.device_get((state.agent.acting.weights.actor, state.agent.critics.weights))
        head = Layer(*(values[..., : -self.spaces.actions.size] for values in actor[-1]))
        extras = layer_arrays("critic0", critics[0]) | layer_arrays("critic1", critics[1])
        extras |= trained_on(self.demos.checksums) if self.demos else {}
        layers, floor = (*actor[:-1], head), self.settings.deviation_floor
        return bequeath(self.spaces, self._actor, layers, state.observations, floor, extras)

    def close(self) -> None:
        self.environment.close()


def _sides(groups: Mapping[str, Sequence[int]], size: int) -> tuple[int, ...]:
    """:attr:`Actor.gate` for a task's action groups."""
    members = [index for group in groups.values() for index in group]
    if len(groups) != 2 or len(set(members)) < len(members) or not set(members) <= set(range(size)):
        raise InputError(f"A gate needs action_groups: two separate groups of indices below {size}, not {groups}.")
    first, second = groups.values()
    return tuple((index in first) - (index in second) for index in range(size))


def _pooled(parts: Sequence[tuple[int, Mapping[str, float]]]) -> dict[str, float]:
    """Means over all rounds, from each one's means and how many things they are over."""
    pooled = {}
    for name in dict.fromkeys(name for count, means in parts if count for name in means):
        counts, values = zip(*((count, means[name]) for count, means in parts if name in means), strict=True)
        pooled[name] = float(np.average(values, weights=counts))
    return pooled
