"""Proximal policy optimisation: its settings, its state, and one round of collecting and improving."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from tutee.contracts import Array, Job, Method, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError
from tutee.policy import Actor, Moments, Normaliser, Policy, adam, orthogonal_layers
from tutee.policy.network import require_size
from tutee.policy.policy import layer_arrays, stored_layers
from tutee.rl import curriculum as curricula
from tutee.rl.collect import Collector, Position, Rollout
from tutee.rl.inheritance import inherit, moment_arrays, stored_moments
from tutee.rl.ppo_update import ActorWeights, Batch, Rates, improve_actor, improve_critic, prepare
from tutee.settings import setting
from tutee.sim.control import ControlTask
from tutee.sim.environment import episode_seeds

LARGEST_ROLLOUT = 2**22


class PPO(Method):
    """Separate tanh networks for actor and critic, with standardised observations and scaled rewards."""

    steps: int = setting(200_000, "environment steps, rounded up to whole rollouts", low=1)
    environments: int = setting(16, "environments stepped together", low=1, high=65_536)
    rollout: int = setting(32, "steps of each environment between updates", low=1)
    batch: int = setting(64, "rows in each gradient step; it must divide environments × rollout", low=2)
    epochs: int = setting(10, "passes over each rollout", low=1, high=1000)
    learning_rate: float = setting(1e-3, "Adam's first rate, which falls linearly to zero", above=0)
    discount: float = setting(0.99, "γ, the weight of the next step's value", low=0, high=1)
    trace_decay: float = setting(0.95, "λ of generalised advantage estimation", low=0, high=1)
    clip: float = setting(0.2, "how far the probability ratio may move from 1", above=0)
    entropy: float = setting(0.0, "weight of the entropy bonus", low=0)
    gradient_norm: float = setting(0.5, "largest norm of each network's gradient", above=0)
    hidden: tuple[int, ...] = setting((64, 64), "widths of the hidden layers", low=1, high=4096)
    exploration: float = setting(0.7, "first deviation of continuous actions, in half-ranges", above=0)
    deviation_floor: float = setting(0.01, "least deviation by which an observation is divided", above=0)
    curriculum: curricula.Curriculum | None = setting(
        None,
        "full difficulty; three fixed stages; harder with success; or all levels at once "
        "(default: none, or automatic with --randomize)",
    )
    first_level: float = setting(0.0, "a rising curriculum's start (with --init: that run's last level)", low=0, high=1)
    promotion: float = setting(0.5, "success rate above which the automatic curriculum advances", low=0, high=1)

    unit = "environment steps"
    task_type = ControlTask

    def check(self) -> None:
        require_size(self.hidden)
        rows = self.environments * self.rollout
        if rows > LARGEST_ROLLOUT:
            raise InputError(f"environments × rollout is {rows:,}; the limit is {LARGEST_ROLLOUT:,}.")
        if rows % self.batch:
            raise InputError(
                f"batch {self.batch} does not divide a rollout of {self.environments} environments × "
                f"{self.rollout} steps = {rows}. Change batch, environments or rollout so that it does."
            )

    def resumed_from(self, rows: Sequence[Mapping[str, float]]) -> Mapping[str, Any]:
        return {"first_level": rows[-1]["level"]} if rows and "level" in rows[-1] else {}

    def trainer(self, job: Job) -> "PPOTrainer":
        return PPOTrainer(self, job)


class State(NamedTuple):
    actor: adam.Adam
    critic: adam.Adam
    observations: Moments
    returns: Moments
    """Of the discounted return, whose deviation scales the rewards."""
    discounted: Array
    position: Position
    level: float
    rounds: int
    senses: Any = None
    """For a subclass whose actor has other inputs than the critic: their moments."""


class PPOTrainer(Trainer[State]):
    def __init__(self, settings: PPO, job: Job):
        assert isinstance(job.task, ControlTask)
        self.settings, self.job = settings, job
        self.environment = environment = job.task.environment(settings.environments, job.threads)
        self.spaces = environment.spaces
        self._curriculum: Any = settings.curriculum or job.task.default_curriculum
        # A ready-made VectorEnv has its own size; the number of rows is kept where it can be.
        self._length = max(settings.environments * settings.rollout // environment.size, 1)
        self._rows = self._length * environment.size
        self.total = -(-settings.steps // self._rows) * self._rows
        if self._curriculum != "none" and not environment.graded:
            raise InputError(
                "This task declares no difficulty level, so it has no curriculum. Set graded = True and read "
                "the level in reset(); a Gymnasium environment needs a float attribute named level."
            )
        seeds = episode_seeds(seed_stream(job.seed, "episodes"), environment.size)
        self._collector = Collector(environment, self._explore, seeds)
        # The critic learns on a second core while the actor learns on the first.
        self._helper = ThreadPoolExecutor(1) if job.threads > 1 else None

    def init(self) -> State:
        settings, rng = self.settings, np.random.default_rng(seed_stream(self.job.seed, "weights"))
        inputs, outputs = self.spaces.observations.size, self.spaces.actions.size
        deviation = np.full(outputs, np.log(settings.exploration), np.float32)
        start, actor = self.job.start, self._first_actor(rng)
        critic = orthogonal_layers(rng, [inputs, *settings.hidden, 1], 1.0)
        observations, returns = Moments.empty((inputs,)), Moments.empty()
        if start is not None and "returns.mean" in start.extras:
            critic = stored_layers("critic", start.extras)
            observations, returns = (stored_moments(name, start.extras) for name in ("observations", "returns"))
            # A finished run has almost stopped exploring, which a changed task needs again.
            deviation = np.maximum(start.extras["log_deviation"], deviation - np.float32(1))
        self.environment.levels = curricula.levels(self._curriculum, 0.0, settings.first_level, settings.first_level)
        discounted = np.zeros(self.environment.size)
        return State(
            adam.start(actor._replace(log_deviation=deviation)),
            adam.start(critic),
            observations,
            returns,
            discounted,
            self._collector.start(),
            settings.first_level,
            0,
        )

    def _first_actor(self, rng: np.random.Generator) -> Any:
        """A new actor or the inherited one, still without its deviations."""
        if self.job.start is not None:
            return ActorWeights(inherit(self.job.start, self.spaces, Actor(), self.settings.hidden)[0], None)
        sizes = [self.spaces.observations.size, *self.settings.hidden, self.spaces.actions.size]
        return ActorWeights(orthogonal_layers(rng, sizes, 0.01), None)

    def restore(self, state: State) -> State:
        # Episodes that restart have no return so far.
        discounted = state.discounted * (state.position.environment is not None)
        return state._replace(position=self._collector.restore(state.position), discounted=discounted)

    def _explore(self, parameters: tuple[Normaliser, ActorWeights], flat: Any, noise: Any, xp: Any) -> Any:
        normaliser, actor = parameters
        outputs = actor.outputs(normaliser(flat, xp), xp)
        if self.spaces.actions.choices:
            return xp.argmax(outputs + noise, axis=-1)
        return outputs + xp.exp(actor.log_deviation) * noise

    def step(self, state: State) -> tuple[State, Progress]:
        settings, share_done = self.settings, state.rounds * self._rows / self.total
        rng = np.random.default_rng(seed_stream(self.job.seed, f"round {state.rounds}"))
        shape = (self._length, self.environment.size, self.spaces.actions.size)
        noise = rng.gumbel(size=shape) if self.spaces.actions.choices else rng.standard_normal(shape, np.float32)
        self.environment.levels = curricula.levels(self._curriculum, share_done, state.level, settings.first_level)
        normaliser = state.observations.normaliser(settings.deviation_floor)
        position, rollout, metrics = self._collector.collect(
            state.position, (normaliser, state.actor.weights), noise.astype(np.float32, copy=False)
        )

        observations = state.observations.add(rollout.observation[rollout.valid])
        if not state.observations.samples:
            # A new actor's outputs are near zero whatever it sees, so its first rollout can seed the normaliser.
            normaliser = observations.normaliser(settings.deviation_floor)
        discounted, returns, rollout = _scale_rewards(state.discounted, state.returns, rollout, settings.discount)
        actor, critic, losses = self._improve(state, normaliser, rollout, rng, share_done)

        if self._curriculum != "none":
            metrics["level"] = sum(self.environment.levels) / 2
        if self._curriculum == "automatic" and "return" in metrics and "success" not in metrics:
            raise InputError("The automatic curriculum follows the success rate, but this task defines no success.")
        level = curricula.promote(state.level, metrics.get("success"), settings.promotion)
        state = State(actor, critic, observations, returns, discounted, position, level, state.rounds + 1)
        return state, Progress(state.rounds * self._rows, metrics | losses)

    def _improve(
        self,
        state: State,
        normaliser: Normaliser,
        rollout: Rollout,
        rng: np.random.Generator,
        share_done: float,
    ) -> tuple[adam.Adam, adam.Adam, dict[str, float]]:
        settings = self.settings
        rates = Rates(*(getattr(settings, name) for name in Rates._fields))
        rates = rates._replace(learning_rate=settings.learning_rate * (1 - share_done))
        batch = prepare(state.critic.weights, normaliser, rollout, rates)
        size = min(settings.batch, self._rows)
        shuffles = [rng.permutation(self._rows)[: self._rows // size * size] for _ in range(settings.epochs)]
        order = np.array(shuffles, np.int32).reshape(-1, size)
        jax.block_until_ready(batch)

        def teach_critic() -> Any:
            # Each thread has its own default device.
            with jax.default_device(batch.target.device):
                return jax.block_until_ready(improve_critic(state.critic, batch, order, rates))

        finish_critic = self._helper.submit(teach_critic).result if self._helper else teach_critic
        actor, divergence = improve_actor(state.actor, self._for_actor(batch), order, rates)
        critic, error = finish_critic()
        return actor, critic, {"policy change": float(divergence), "value loss": float(error)}

    def _for_actor(self, batch: Batch) -> Batch:
        """The batch with the inputs that the actor had."""
        return batch

    def model(self, state: State) -> Model:
        normaliser = state.observations.normaliser(self.settings.deviation_floor)
        layers = jax.device_get(state.actor.weights.layers)
        return Policy(self.spaces, normaliser, layers, Actor(), extras(state)).to_model()

    def close(self) -> None:
        if self._helper:
            self._helper.shutdown()
        self.environment.close()


def extras(state: State) -> dict[str, Array]:
    """What a run that starts from this one inherits, beside the policy."""
    kept = layer_arrays("critic", state.critic.weights) | moment_arrays("observations", state.observations)
    return (
        kept
        | moment_arrays("returns", state.returns)
        | {"log_deviation": np.asarray(state.actor.weights.log_deviation)}
    )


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
