"""PPO from images: the actor is a camera policy, learned end to end from the reward."""

from typing import Any, NamedTuple

import jax
import numpy as np

from tutee.contracts import Array, Job, Model, Progress, seed_stream
from tutee.policy import Moments
from tutee.rl.ppo import PPO, PPOTrainer, State, extras
from tutee.rl.ppo_update import Batch
from tutee.vision.policy import CameraPolicy, CameraWeights
from tutee.vision.senses import Senses, training_scenery
from tutee.vision.settings import CameraSettings, require_room


class CameraPPO(CameraSettings, PPO):
    """The actor sees only the image and its joints. The critic, which no robot will run, is given the state."""

    resolution: int = 32
    hidden: tuple[int, ...] = (64, 64)
    steps: int = 400_000
    environments: int = 128
    rollout: int = 16
    learning_rate: float = 1.5e-3
    batch: int = 256
    epochs: int = 4
    exploration: float = 0.5
    deviation_floor: float = 0.1

    def check(self) -> None:
        super().check()
        require_room("environments × rollout", self.environments * self.rollout, self.resolution, 40)

    def trainer(self, job: Job) -> "CameraPPOTrainer":
        return CameraPPOTrainer(self, job)


class CameraActor(NamedTuple):
    network: CameraWeights
    log_deviation: Any

    def outputs(self, inputs: tuple[Any, Any], xp: Any) -> Any:
        return self.network(*inputs, xp)


class CameraPPOTrainer(PPOTrainer):
    """Rollouts hold states, for the critic. What the actor saw meanwhile is kept beside them, with images as uint8."""

    settings: CameraPPO

    def __init__(self, settings: CameraPPO, job: Job):
        self._scenery = training_scenery(job.task)
        super().__init__(settings, job)
        self._senses = Senses(self.environment, settings.resolution)

    def _first_actor(self, rng: np.random.Generator) -> CameraActor:
        return CameraActor(self.settings.new_weights(rng, self._senses.spaces, self.job.start), None)

    def init(self) -> State:
        state, start = super().init(), self.job.start
        return state._replace(
            senses=Moments.settled(start.normaliser) if start else Moments.empty(self._senses.joints().shape[1:])
        )

    def step(self, state: State) -> tuple[State, Progress]:
        self._rng = np.random.default_rng(seed_stream(self.job.seed, f"scenes {state.rounds}"))
        self._standardised = state.senses.normaliser(self.settings.deviation_floor)
        self._images: list[Array] = []
        self._joints: list[Array] = []
        later, progress = super().step(state)
        return later._replace(senses=state.senses.add(np.concatenate(self._joints))), progress

    def _explore(self, parameters: Any, flat: Any, noise: Any, xp: Any) -> Any:
        senses, actor = self._senses, parameters[1]
        scenes = self._rng.integers(2**32, size=len(flat))
        self._images.append(senses.frames(senses.poses(), scenes, self._scenery).image)
        self._joints.append(senses.joints())
        means = actor.outputs((self._images[-1], self._standardised(self._joints[-1])), xp)
        return means + xp.exp(actor.log_deviation) * noise

    def _for_actor(self, batch: Batch) -> Batch:
        return batch._replace(inputs=(np.concatenate(self._images), self._standardised(np.concatenate(self._joints))))

    def model(self, state: State) -> Model:
        normaliser = state.senses.normaliser(self.settings.deviation_floor)
        network = jax.device_get(state.actor.weights.network)
        return CameraPolicy(self._senses.spaces, normaliser, network, self._scenery, extras(state)).to_model()
