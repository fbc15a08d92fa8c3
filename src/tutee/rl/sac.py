"""Soft actor-critic's state, and its rounds of collecting and improving."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.contracts import Job, Model, Progress, Trainer, seed_stream
from tutee.data.episodes import trained_on
from tutee.errors import InputError, RunError
from tutee.policy import Actor, Moments, Normaliser, adam, uniform_layers
from tutee.policy.convolution import Keypoints
from tutee.policy.settings import squashed_body
from tutee.policy.weights import named, nested, recalled
from tutee.rl.collect import Collector, CollectorState
from tutee.rl.critics import LARGEST_RETURN, CrossQCritics, TargetCritics
from tutee.rl.hindsight import Hindsight, goal_reward
from tutee.rl.replay import Buffer, Stored
from tutee.rl.sac_settings import ROUND, SACSettings
from tutee.rl.sac_update import ActorWeights, Hyperparameters, Networks, Weights, gaussian, improve
from tutee.sim.control import ControlTask
from tutee.sim.environment import episode_seeds
from tutee.spaces import Observation

STRIDE = 500
"""Environment steps between the loop's chances to measure, save and stop."""
WARMUP, WARMUP_NOISE = 500, 3.0
"""Without demonstrations, learning waits for so many steps, whose actions this noise spreads over their range."""
BUFFER_BYTES = 10**9
LOOKAHEAD = 3
"""Steps of reward in a target, where it pays to survive: they bring the news of a fall back sooner. Elsewhere they
harm, since they charge the policy for the clumsy actions that once followed, and so make ending early look good."""
ACTOR_RATE = 1 / 3
"""With CrossQ's critics, the share of their step size that the actor takes."""
SCHEDULE = (0.0, 0.85, 1.0), (1.0, 0.405, 0.0)
"""Shares of such a run, and of the first step size at each. It ends at zero, because a policy that still moves can
lose its footing in its very last updates."""
FIRST_CLONING = 400.0
"""Multiplies the cloning loss at first, so that the actor follows the demonstrations until the critics know better."""
PRIORITY_EXPONENT, DEMO_BONUS = 0.3, 0.1
"""A row's priority is its error, with the bonus if it was demonstrated, to this power."""


class SAC(SACSettings):
    def trainer(self, job: Job) -> "SACTrainer":
        return SACTrainer(self, job)


class Returns(NamedTuple):
    """Each environment's discounted sum of its past rewards, and the largest size that any has had.

    Like a value, the sum runs on across a time limit.
    """

    running: Array
    largest: float


class State(NamedTuple):
    agent: Weights
    observations: tuple[Moments, ...]
    """Of each reader's inputs."""
    returns: Returns
    replay: Stored
    collector: CollectorState
    rounds: int
    guidance: float
    """The setting; or none for a run that inherits critics, whose actor may have left the demonstrations behind."""


class PendingUpdate(NamedTuple):
    """A round of updates that JAX may still be computing, and the rows that it drew."""

    agent: Weights
    errors: Tensor
    measures: Tensor
    places: Array
    drawn_at: int
    scale: float
    """By which its rewards were multiplied."""


class SACTrainer(Trainer[State]):
    def __init__(self, settings: SACSettings, job: Job):
        assert isinstance(job.task, ControlTask)
        self.job, lens = job, settings.lens(job.task)
        self.demos = job.inputs.get("demonstrations")
        size = settings.with_defaults(bool(self.demos), has_goals=False).environments
        # One core is left to the updates, which run meanwhile.
        self.environment = environment = job.task.seen_through(lens, size, max(job.threads - 1, 1))
        self.actions, self._readers = environment.spaces.actions, settings.readers(environment)
        if not self.actions.is_continuous:
            raise InputError(f"SAC needs continuous actions, and this task has {self.actions}. Use --method ppo or bc.")
        reward = None if settings.hindsight == 0 else goal_reward(environment, is_required=bool(settings.hindsight))
        horizon = getattr(environment.attribute("spec"), "max_episode_steps", None) if reward else None
        self.settings = settled = settings.with_defaults(bool(self.demos), reward is not None, horizon)
        if reward and settled.lookahead > 1:
            raise InputError("Hindsight replays single steps. Give --lookahead 1, or --hindsight 0.")
        self._hindsight = reward and Hindsight(self._readers, reward, settled.hindsight)
        self._is_crossq = settled.critics == "crossq"
        actor = Actor(
            settings.activation, True, _sides(job.task.action_groups, self.actions.size) if settings.gate else ()
        )
        usual = squashed_body(settings.hidden, settings.activation, job.start, normalised=self._is_crossq)
        self.blueprint = settings.blueprint(
            environment.spaces, self._readers[0], settings.body(job, usual), actor, lens
        )
        if self.blueprint.network.state_size:
            raise InputError("SAC replays single steps, so its network can have no state. Use --history, or ppo.")
        eyes = settings.seeing(self._readers[-1], usual)
        critics = CrossQCritics() if self._is_crossq else TargetCritics(settings.activation)
        self._networks = Networks(self.blueprint.network, actor, critics, eyes if isinstance(eyes, Keypoints) else None)
        self._prioritised = settings.sampling == "priority"
        self._length = max(ROUND // environment.size, 1)
        self._rows = self._length * environment.size
        first = job.first_steps or settings.steps
        self.total, self._first_total = (math.ceil(one / self._rows) * self._rows for one in (settings.steps, first))
        self._warmup = 0 if self.demos or job.start or first <= WARMUP else WARMUP
        if self._warmup and self._is_crossq:
            self._warmup = min(max(self._first_total // 50, WARMUP), 4 * WARMUP)
        row_bytes = sum(8 * one.width + 2 * sum(map(math.prod, one.images)) for one in self._readers)
        most = settings.buffer or min(max(BUFFER_BYTES // row_bytes, 10_000), 10**6)
        # Room that the run cannot fill is not asked for.
        room = min(most, self.total + (self.demos.steps if self.demos else 0))
        transitions = self.demos.rewarded() if self.demos else None
        self.buffer = Buffer(self._readers, self.actions, transitions, max(room, 4 * self._rows), settings.keep_demos)
        seeds = episode_seeds(seed_stream(job.seed, "episodes"), environment.size)
        self._collector = Collector(environment, self._readers, self._explore, self.blueprint.state_size, seeds)

    def init(self) -> State:
        settings, start, encoder = self.settings, self.job.start, self._networks.encoder
        rng = np.random.default_rng(seed_stream(self.job.seed, "weights"))
        seen, acted = self._readers[-1].width + (encoder.found if encoder else 0), self.actions.size
        actor, inherited = self.blueprint.init(rng, 2 * acted + settings.gate, start)
        critics, trailing = self._networks.critics.init(rng, [seen + acted, *settings.hidden])
        value = uniform_layers(rng, [seen, *settings.hidden, 1]) if settings.value_network else ()
        eyes = encoder.new_eyes(rng) if encoder else ()
        observations = [Moments.empty(x.shape[1:]).add(x) for x in self.buffer.observations]
        extras, guidance, largest = start.extras if start else {}, settings.guidance, 0.0
        if stored := recalled("critics", (critics, eyes), extras):
            (critics, eyes), guidance = stored, 0.0
            trailing = recalled("statistics", trailing, extras) or critics
            largest = float(extras.get("largest_return", 0.0))
            observations[-1] = Moments(**nested("critic_observations", extras))
        observations[0] = inherited.giving(start.normaliser, settings.deviation_floor) if start else observations[0]
        acting = ActorWeights(actor, np.log(np.float32(settings.temperature)), value)
        agent = Weights(adam.start(acting), adam.start(critics), (value,) if value else trailing, adam.start(eyes))
        for episode in self.demos.episodes if self.demos else ():
            largest = _returns(Returns(np.zeros(1), largest), episode.rewards[:, None], 1, settings.discount).largest
        returns = Returns(np.zeros(self.environment.size), largest)
        return State(agent, tuple(observations), returns, self.buffer.stored(), self._collector.start(), 0, guidance)

    def restore(self, state: State) -> State:
        self.buffer.restore(state.replay)
        if state.collector.environment is None:
            self.buffer.break_episodes()
        return state._replace(replay=self.buffer.stored(), collector=self._collector.restore(state.collector))

    def _explore(self, parameters: Tree, state: Tensor, observation: Observation, noise: Tensor, xp: Namespace) -> Tree:
        state, outputs = self.blueprint.respond(parameters, state, observation, xp)
        mean, log_deviation = gaussian(self.blueprint.actor, outputs, xp)
        return state, xp.tanh(mean + xp.exp(log_deviation) * noise)

    def step(self, state: State) -> tuple[State, Progress]:
        """Each round is collected while JAX computes the one before, so the acting policy is a round behind."""
        floor, rng = (
            self.settings.deviation_floor,
            np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}")),
        )
        agent, observations, returns, collector = state.agent, state.observations, state.returns, state.collector
        rounds = min(state.rounds + math.ceil(STRIDE / self._rows), self.total // self._rows)
        actor, normalisers = agent.acting.weights.actor, tuple(one.normaliser(floor) for one in observations)
        pending: PendingUpdate | None = None
        episodes, losses = [], []
        for done in range(state.rounds * self._rows, rounds * self._rows, self._rows):
            noise = rng.standard_normal((self._length, self.environment.size, self.actions.size), np.float32)
            noise *= WARMUP_NOISE if done < self._warmup else 1
            ended_before = collector.counts.episodes
            collector, rollout, means = self._collector.collect(collector, (normalisers[0], actor), noise)
            episodes.append((collector.counts.episodes - ended_before, means))
            self.buffer.add(rollout, self._prioritised)
            returns = _returns(returns, rollout.reward * rollout.valid, ~rollout.terminated, self.settings.discount)
            pairs = zip(observations, rollout.observation, strict=True)
            observations = tuple(moments.add(seen.vectors[rollout.valid]) for moments, seen in pairs)
            normalisers = tuple(one.normaliser(floor) for one in observations)
            if done + self._rows >= self._warmup and self.buffer.size:
                update = self._start_update(agent, normalisers, self._numbers(done, state.guidance), returns, rng)
                if pending:
                    losses.append((1, self._finish_update(pending)))
                actor, agent, pending = agent.acting.weights.actor, update.agent, update
        if pending:
            losses.append((1, self._finish_update(pending)))
        diverged = collector.counts.diverged
        metrics = _pooled(episodes) | _pooled(losses) | ({"diverged": diverged} if diverged else {})
        state = State(agent, observations, returns, self.buffer.stored(), collector, rounds, state.guidance)
        return state, Progress(rounds * self._rows, metrics)

    def _numbers(self, done: int, guidance: float) -> Hyperparameters:
        settings = self.settings
        guided = max(1 - done / (guidance * self._first_total), 0) if guidance else 0
        rate = settings.learning_rate * (float(np.interp(done / self.total, *SCHEDULE)) if self._is_crossq else 1)
        return Hyperparameters(
            rate,
            rate * ACTOR_RATE if self._is_crossq else rate,
            settings.tracking or 0.0,
            bool(settings.entropy_backup),
            settings.entropy_target * self.actions.size,
            float(settings.cloning * FIRST_CLONING**guided),
            settings.q_filter,
        )

    def _start_update(
        self,
        agent: Weights,
        normalisers: tuple[Normaliser, ...],
        numbers: Hyperparameters,
        returns: Returns,
        rng: np.random.Generator,
    ) -> PendingUpdate:
        settings = self.settings
        groups = max(round(self._rows * settings.updates / settings.delay), 1)
        draw = functools.partial(self.buffer.draw, rng, (groups, settings.delay, settings.batch), settings.sampling)
        replays = self._hindsight and self._hindsight.drawn(self.buffer, draw, rng)
        places = replays.places if replays else draw()
        lookahead = settings.lookahead or (LOOKAHEAD if self.buffer.pays_to_survive(places) else 1)
        batches = self.buffer.batch(places, settings.discount, lookahead, self._prioritised)
        if self._hindsight and replays:
            batches = self._hindsight.relabelled(batches, replays)
        scale = LARGEST_RETURN / returns.largest if self._is_crossq and returns.largest else 1.0
        batches = batches._replace(reward=batches.reward * np.float32(scale))
        noise = rng.standard_normal((groups, settings.delay + 1, settings.batch, self.actions.size), np.float32)
        agent, errors, measures = improve(self._networks, agent, normalisers, batches, noise, numbers)
        return PendingUpdate(agent, errors, measures, places.ravel(), self.buffer.added, scale)

    def _finish_update(self, update: PendingUpdate) -> dict[str, float]:
        errors, measures = np.asarray(update.errors, float).ravel(), np.asarray(update.measures).tolist()
        # Found here, before the task is handed a non-finite action.
        if not np.isfinite([*measures, errors.mean()]).all():
            raise RunError("SAC's values are no longer finite. Lower the learning rate, or the scale of the rewards.")
        demonstrated = self.buffer.demonstrated(update.places)
        if self._prioritised:
            priorities = (errors + 1e-4 + DEMO_BONUS * demonstrated) ** PRIORITY_EXPONENT
            self.buffer.reprioritise(update.places, priorities, update.drawn_at)
        metrics = dict(zip(("value", "entropy", "temperature"), measures, strict=False))
        metrics |= {"value": metrics["value"] / update.scale, "value loss": np.square(errors / update.scale).mean()}
        return metrics | ({"demonstrated share": demonstrated.mean()} if self.demos else {})

    def model(self, state: State) -> Model:
        agent, seen = state.agent, state.observations
        extras = named("critics", (agent.critics.weights, agent.eyes.weights))
        if self._is_crossq:
            extras |= named("statistics", agent.targets) | named("largest_return", state.returns.largest)
        extras |= named("observations", seen[0]) | named("critic_observations", seen[-1])
        extras |= trained_on(self.demos.selected(self._readers[0].seen).checksums) if self.demos else {}
        normaliser = seen[0].normaliser(self.settings.deviation_floor)
        return self.blueprint.policy(agent.acting.weights.actor, normaliser, extras).to_model()

    def close(self) -> None:
        self.environment.close()


def _returns(before: Returns, rewards: Array, goes_on: Array | int, discount: float) -> Returns:
    """After some steps of time-major rewards."""
    running, largest = before
    for reward, kept in zip(rewards, np.broadcast_to(goes_on, rewards.shape), strict=True):
        running = discount * running + reward
        largest, running = max(largest, float(np.abs(running).max())), running * kept
    return Returns(running, largest)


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
        # An environment may report success only when it is true.
        known = [(count, means.get(name, 0.0)) for count, means in parts if name in means or name == "success"]
        counts, values = zip(*known, strict=True)
        pooled[name] = float(np.average(values, weights=counts))
    return pooled
