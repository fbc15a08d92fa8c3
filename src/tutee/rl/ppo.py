"""Proximal policy optimisation: its state, and one round of collecting and improving."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.contracts import Job, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import GRU, Actor, Dense, Moments, Network, Normaliser, adam
from tutee.policy.dense import Activation
from tutee.policy.reader import Reader
from tutee.policy.settings import require_room
from tutee.policy.weights import named, nested, recalled
from tutee.rl import curriculum as curricula
from tutee.rl import symmetry
from tutee.rl.collect import Collector, CollectorState, Rollout
from tutee.rl.ppo_settings import PPOSettings
from tutee.rl.ppo_update import ActorWeights, Hyperparameters, improve_actor, improve_critic, prepare
from tutee.sim.control import ControlTask
from tutee.sim.environment import episode_seeds
from tutee.spaces import Mirror, Observation

FIRST_STEP_SIZE, LARGEST_STEP_SIZE, CRITIC_STEP_SIZE = 5e-4, 3e-3, 1e-3
"""Where the actor's step size is steered. The critic's still falls linearly."""
FEWEST_SEQUENCES = 4
"""In a minibatch of a network with a memory. The steps of one sequence are too much alike to learn from alone."""


class PPO(PPOSettings):
    def trainer(self, job: Job) -> "PPOTrainer":
        return PPOTrainer(self, job)


class CameraPPO(PPO):
    """The actor sees only the cameras and its joints. The critic, which no robot will run, is given the state."""

    camera: bool = True
    hidden: tuple[int, ...] | None = (64, 64)
    activation: Activation | None = "tanh"
    resolution: int = 32
    steps: int = 400_000
    environments: int = 128
    rollout: int | None = 16
    learning_rate: float | None = 1.5e-3
    batch: int | None = 256
    epochs: int | None = 4
    exploration: float | None = 0.5
    trace_decay: float | None = 0.95
    deviation_floor: float | None = 0.1


class State(NamedTuple):
    """All that changes.

    Attributes:
        observations: the moments of each reader's inputs.
        returns: the moments of the discounted return, whose deviation scales the rewards.
        discounted: each running episode's discounted return so far.
        memory: the critic's state.
        step_size: the actor's, if it is steered.
        level: the difficulty that the automatic curriculum has reached.
    """

    actor: adam.Adam
    critic: adam.Adam
    observations: tuple[Moments, ...]
    returns: Moments
    discounted: Array
    memory: Array
    collector: CollectorState
    level: float
    step_size: float
    rounds: int


class PPOTrainer(Trainer[State]):
    def __init__(self, settings: PPOSettings, job: Job):
        assert isinstance(job.task, ControlTask)
        self._chosen, self.job, lens = settings, job, settings.lens(job.task)
        self.environment = environment = job.task.seen_through(lens, settings.environments, job.threads)
        self.actions, self._readers = environment.spaces.actions, settings.readers(environment)
        first = settings.replace({"steps": job.first_steps or settings.steps})
        # An extended run keeps its network. Its other defaults follow the new budget.
        began = first.with_defaults(environment.size, self.actions, job.start)
        shaped = settings.replace({"hidden": began.hidden, "activation": began.activation})
        self.settings = shaped.with_defaults(environment.size, self.actions, job.start)
        body = self._body(self._readers[0], 0.01)
        self.blueprint = settings.blueprint(environment.spaces, self._readers[0], body, Actor(), lens)
        self._critic = settings.seeing(self._readers[-1], self._body(self._readers[-1], 1.0))
        self._actor, self._mirrors = self.blueprint.network, list[Mirror]()
        if settings.mirror:
            self._use_symmetry(job.task.part_mirrors())
        self._curriculum: Any = settings.curriculum or job.task.default_curriculum
        self._length = self.settings.rollout
        self._rows = self._length * environment.size
        self.total, self._first_total = (-(-one.steps // self._rows) * self._rows for one in (settings, first))
        given = sum(part.size for part in environment.spaces.observations.images)
        read = sum(math.prod(shape) for reader in self._readers for shape in reader.images)
        require_room("environments × rollout", self._rows * (3 * given + 13 * read))
        if self._curriculum != "none" and not environment.graded:
            raise InputError(
                "This task declares no difficulty level, so it has no curriculum. Set graded = True and read "
                "the level in reset(); a Gymnasium environment needs a float attribute named level."
            )
        seeds = episode_seeds(seed_stream(job.seed, "episodes"), environment.size)
        self._collector = Collector(environment, self._readers, self._explore, self.blueprint.state_size, seeds)
        # The critic learns on a second core while the actor learns on the first.
        self._helper = ThreadPoolExecutor(1) if job.threads > 1 else None

    def _body(self, reader: Reader, last_gain: float) -> Network:
        hidden = self.settings.hidden
        usual = (
            Dense(hidden, "relu", "he", last_gain)
            if reader.images
            else Dense(hidden, self.settings.activation, last_gain=last_gain)
        )
        body = self._chosen.body(self.job, usual)
        if self.settings.recurrent and body.sees_images:
            raise InputError("A network that reads images itself must also keep its own memory. Leave out recurrent.")
        return GRU(self.settings.recurrent, body) if self.settings.recurrent else body

    def _use_symmetry(self, parts: Mapping[str, Mirror]) -> None:
        mirrors = [mirror for reader in self._readers if (mirror := symmetry.input_mirror(parts, reader))]
        is_known = "action" in parts and len(mirrors) == len(self._readers) and self.actions.is_continuous
        if is_known and isinstance(self._actor, Dense) and isinstance(self._critic, Dense):
            self._mirrors = mirrors
            self._actor = symmetry.Equivariant(self._actor, mirrors[0], parts["action"])
            self._critic = symmetry.Equivariant(self._critic, mirrors[-1], Mirror.of([1]))

    def _normalisers(self, observations: Sequence[Moments]) -> tuple[Normaliser, ...]:
        if self._mirrors:
            observations = [*map(symmetry.symmetric, observations, self._mirrors)]
        return tuple(one.normaliser(self.settings.deviation_floor) for one in observations)

    def init(self) -> State:
        settings, start = self.settings, self.job.start
        rng = np.random.default_rng(seed_stream(self.job.seed, "weights"))
        actor, seen = self.blueprint.init(rng, self.actions.size, start)
        if isinstance(self._actor, symmetry.Equivariant):
            actor = (
                self._actor.tied(actor) if start else self._actor.init(rng, self._readers[0].width, self.actions.size)
            )
        elif start:
            seen = seen.giving(start.normaliser, settings.deviation_floor)
        deviation = np.full(self.actions.size, np.log(settings.exploration), np.float32)
        critic = self._critic.init(rng, self._readers[-1].width, 1)
        own, returns, extras = Moments.empty((self._readers[-1].width,)), Moments.empty(), start.extras if start else {}
        if "log_deviation" in extras:
            # A finished run has almost stopped exploring, which a changed task needs again.
            deviation = np.maximum(extras["log_deviation"], deviation - np.float32(1))
        if (stored := recalled("critic", critic, extras)) is not None:
            critic = stored
            own, returns = (Moments(**nested(name, extras)) for name in ("critic_observations", "returns"))
        self.environment.levels = curricula.levels(self._curriculum, 0.0, settings.first_level, settings.first_level)
        return State(
            adam.start(ActorWeights(actor, deviation)),
            adam.start(critic),
            (seen, own)[: len(self._readers)],
            returns,
            np.zeros(self.environment.size),
            np.zeros((self.environment.size, self._critic.state_size), np.float32),
            self._collector.start(),
            settings.first_level,
            settings.learning_rate or FIRST_STEP_SIZE,
            0,
        )

    def restore(self, state: State) -> State:
        if self.job.first_steps:
            # Its rollouts may have grown.
            state = state._replace(rounds=int(state.collector.counts.steps) // self._length)
        if state.collector.environment is None:
            state = state._replace(discounted=0 * state.discounted, memory=0 * state.memory)
        return state._replace(collector=self._collector.restore(state.collector))

    def _explore(self, parameters: Tree, state: Tensor, observation: Observation, noise: Tensor, xp: Namespace) -> Tree:
        state, outputs = self.blueprint.respond(parameters, state, observation, xp)
        return state, self.actions.choose(outputs + noise, xp)

    def _noise(self, rng: np.random.Generator, log_deviation: Array) -> Array:
        """Gaussian for numbers.

        For choices it is Gumbel's, with which the largest logit is a draw from their softmax.
        """
        shape, actions = (self._length, self.environment.size, self.actions.size), self.actions
        normal = 0 if all(actions.choices) else np.exp(log_deviation) * rng.standard_normal(shape, np.float32)
        return np.asarray(
            normal if actions.is_continuous else np.where(self.actions.is_number, normal, rng.gumbel(size=shape)),
            np.float32,
        )

    def step(self, state: State) -> tuple[State, Progress]:
        settings, share_done = self.settings, state.rounds * self._rows / self.total
        rng = np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}"))
        taught = state.rounds * self._rows / self._first_total
        self.environment.levels = curricula.levels(self._curriculum, taught, state.level, settings.first_level)
        weights = state.actor.weights
        if settings.final_exploration:
            deviation = np.interp(share_done, (0, 1), np.log([settings.exploration, settings.final_exploration]))
            weights = weights._replace(log_deviation=np.full(self.actions.size, deviation, np.float32))
            state = state._replace(actor=state.actor._replace(weights=weights))
        parameters = self._normalisers(state.observations)[0], weights.layers
        noise = self._noise(rng, np.asarray(weights.log_deviation))
        collector, rollout, metrics = self._collector.collect(state.collector, parameters, noise)

        pairs = list(zip(state.observations, rollout.observation, strict=True))
        observations = tuple(moments.add(seen.vectors[rollout.valid]) for moments, seen in pairs)
        # A new actor's outputs are near zero whatever it sees, so its first rollout can seed the normaliser.
        normalisers = self._normalisers(state.observations if state.observations[0].samples else observations)
        discounted, returns, rollout = _scale_rewards(state.discounted, state.returns, rollout, settings.discount)
        actor, critic, memory, losses = self._improve(state, normalisers, rollout, rng, share_done)

        if self._curriculum != "none":
            metrics["level"] = sum(self.environment.levels) / 2
        if self._curriculum == "automatic" and "return" in metrics and "success" not in metrics:
            raise InputError("The automatic curriculum follows the success rate, but this task defines no success.")
        level = curricula.promote(state.level, metrics.get("success"), settings.promotion)
        step_size = state.step_size
        if settings.target_kl:
            step_size = _steered(step_size, losses["policy change"], settings.target_kl * (1 - share_done))
        state = State(
            actor, critic, observations, returns, discounted, memory, collector, level, step_size, state.rounds + 1
        )
        return state, Progress(state.rounds * self._rows, metrics | losses)

    def _improve(
        self,
        state: State,
        normalisers: tuple[Normaliser, ...],
        rollout: Rollout,
        rng: np.random.Generator,
        share_done: float,
    ) -> tuple[adam.Adam, adam.Adam, Array, dict[str, float]]:
        settings, network = self.settings, self._actor
        numbers = Hyperparameters(*(getattr(settings, name) for name in Hyperparameters._fields))
        numbers = numbers._replace(learning_rate=(settings.learning_rate or CRITIC_STEP_SIZE) * (1 - share_done))
        own = numbers._replace(learning_rate=state.step_size) if settings.target_kl else numbers
        states = state.collector.memory[:, self._readers[0].state_size :], state.memory
        batch, memory = prepare(self._critic, state.critic.weights, normalisers, states, rollout, numbers)
        count = len(batch.weight)
        size = min(
            max(settings.batch // self._length, FEWEST_SEQUENCES) if network.state_size else settings.batch, count
        )
        shuffles = [rng.permutation(count)[: count // size * size] for _ in range(settings.epochs)]
        order = np.array(shuffles, np.int32).reshape(-1, size)
        jax.block_until_ready(batch)

        def teach_critic() -> Tree:
            # Each thread has its own default device.
            with jax.default_device(batch.target.device):
                return jax.block_until_ready(improve_critic(self._critic, state.critic, batch, order, numbers))

        finish_critic = self._helper.submit(teach_critic).result if self._helper else teach_critic
        actor, divergence = improve_actor(network, self.actions, state.actor, batch, order, own)
        critic, error = finish_critic()
        return actor, critic, np.asarray(memory), {"policy change": float(divergence), "value loss": float(error)}

    def model(self, state: State) -> Model:
        (layers, log_deviation), seen = state.actor.weights, state.observations
        extras = named("critic", state.critic.weights) | named("log_deviation", log_deviation)
        extras |= (
            named("observations", seen[0]) | named("critic_observations", seen[-1]) | named("returns", state.returns)
        )
        return self.blueprint.policy(layers, self._normalisers(seen)[0], extras).to_model()

    def close(self) -> None:
        if self._helper:
            self._helper.shutdown()
        self.environment.close()


def _steered(step_size: float, divergence: float, target: float) -> float:
    """The actor's next step size. The divergence grows with about its square."""
    factor = float(np.clip((target / max(divergence, 1e-12)) ** 0.25, 0.5, 1.2))
    return min(step_size * factor, LARGEST_STEP_SIZE)


def _scale_rewards(
    running: Array, moments: Moments, rollout: Rollout, discount: float
) -> tuple[Array, Moments, Rollout]:
    """Divide rewards by the deviation of the discounted return, so that values are near 1 on any task."""
    continues, history = ~(rollout.terminated | rollout.truncated), np.empty(rollout.reward.shape)
    for time, reward in enumerate(rollout.reward):
        history[time] = discount * running + reward
        running = history[time] * continues[time]
    moments = moments.add(history[rollout.valid])
    # Returns that hardly vary are scaled by their size instead.
    scale = max(np.sqrt(moments.variance), 0.01 * abs(moments.mean)) or 1.0
    return running, moments, rollout._replace(reward=(rollout.reward / scale).astype(np.float32))
