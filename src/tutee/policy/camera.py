"""The policy that acts on a MuJoCo task's cameras and the robot's own joints."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Model, Task
from tutee.figures import Figure, Picture
from tutee.policy.convolution import Keypoints, find_keypoints
from tutee.policy.policy import Policy
from tutee.render.eye import Lens, Scenery
from tutee.sim.environment import evaluation_seeds
from tutee.sim.rollout import poses

COLUMNS = 6
ORDER = "Each column is another episode, at a later stage."


@dataclasses.dataclass(eq=False)
class CameraPolicy(Policy):
    """Its parts are ``image`` and ``joints``. It is evaluated on ``scenery``, unless another is asked for."""

    scenery: Scenery = "canonical"

    kind: ClassVar[str] = "camera-policy"

    @property
    def lens(self) -> Lens:
        return Lens(self.resolution, self.scenery)

    def locate(self, images: Array, eye: int = 0) -> Array:
        """The keypoints' pixel coordinates (x, y) in a batch of one eye's images, (batch, keypoints, 2)."""
        found = find_keypoints(self.layers["eyes"][eye], images).reshape(len(images), 3, -1)
        return np.asarray((found[:, :2].mT + 1) * self.resolution / 2)

    def figures(self, task: Task) -> Sequence[Figure]:
        from tutee.render.sheets import sheet

        cameras, moments = self.moments(task)
        rows, points, legend = cameras.images(moments), [], ""
        if isinstance(self.network, Keypoints):
            points = [self.locate(images, eye) for eye, images in enumerate(rows)]
            legend = "The rings mark the keypoints, which are all that the policy takes from an image."
        if len(rows) > 1:
            legend += f" From the top: {', '.join(part.path[-1] for part in self.spaces.observations.images)}."
        return [Picture.of("What the policy sees", sheet(rows, points), f"{cameras.note} {ORDER} {legend}".strip())]

    def moments(self, task: Any) -> tuple[Any, Array]:
        """The task's cameras, and a pose from each of several episodes."""
        cameras, agent = task.singles[0].driven_by(self, 1)
        with contextlib.closing(cameras):
            episodes = [poses(cameras, agent, seed) for seed in evaluation_seeds(0, COLUMNS)]
        return cameras, np.array([own[index * (len(own) - 1) // COLUMNS] for index, own in enumerate(episodes)])

    def to_model(self) -> Model:
        model = super().to_model()
        return dataclasses.replace(model, description={**model.description, "scenery": self.scenery})

    @classmethod
    def from_model(cls, model: Model, task: Task | None = None) -> Self:
        scenery: Any = Scenery
        return dataclasses.replace(
            super().from_model(model), scenery=msgspec.convert(model.description["scenery"], scenery)
        )
