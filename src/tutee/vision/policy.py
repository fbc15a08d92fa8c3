"""The policy that acts on a camera's image and the robot's own joints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from tutee.contracts import Array, Learned, Model, Task
from tutee.errors import InputError
from tutee.figures import Figure
from tutee.policy.network import Layer, forward
from tutee.policy.normaliser import Normaliser
from tutee.policy.policy import common_arrays, layer_arrays, stored_common, stored_layers
from tutee.sim.control import Observer
from tutee.sim.environment import Environment
from tutee.sim.eye import Scenery
from tutee.spaces import Spaces
from tutee.vision.convolution import Level, find_keypoints

KEYPOINT_SCALE = 3.0
"""Gives a keypoint that roams the image a deviation near 1, like the standardised joints."""
TOGETHER = 16
"""Images that are processed at once, so that their feature maps stay in the processor's cache."""
NOTES = {
    "canonical": "Its camera shows canonical scenes.",
    "random": "Its camera shows random scenes, of the kinds used in training.",
    "unseen": "Its camera shows random scenes, with textures and layouts that no training uses.",
    "blank": "Its camera's image is blank.",
}


class CameraWeights(NamedTuple):
    """Convolutions that find keypoints, and the dense ReLU network that takes those and the joints."""

    levels: tuple[Level, ...]
    head: tuple[Layer, ...]

    def __call__(self, images: Any, joints: Any, xp: Any = np) -> Any:
        """The head's outputs for images in 0 to 255 and standardised joints."""
        features = xp.concatenate([find_keypoints(self.levels, images, xp) * KEYPOINT_SCALE, joints], axis=1)
        return forward(self.head, features, "relu", xp)

    def arrays(self) -> dict[str, Array]:
        """Named for storage."""
        heat = {f"heat.{index}": np.asarray(level.heat) for index, level in enumerate(self.levels)}
        convolutions = [level.convolution for level in self.levels]
        return layer_arrays("convolution", convolutions) | heat | layer_arrays("head", self.head)

    @classmethod
    def stored(cls, arrays: Mapping[str, Array]) -> "CameraWeights":
        levels = (Level(layer, arrays[f"heat.{i}"]) for i, layer in enumerate(stored_layers("convolution", arrays)))
        return cls(tuple(levels), stored_layers("head", arrays))


def require_frames(images: Any, resolution: int) -> Array:
    """One frame or a batch, once it is known to be what the camera gave in training."""
    images, wanted = np.asarray(images), (resolution, resolution, 3)
    if images.ndim not in (3, 4) or images.shape[-3:] != wanted:
        raise InputError(
            f"The image has shape {images.shape}; expected {wanted} for height, width and RGB, or a batch of those. "
            "Crop it to a square and scale it."
        )
    if images.dtype != np.uint8:
        raise InputError(f"The image holds {images.dtype}; expected uint8, from 0 to 255. Convert it.")
    frames: Array = images
    return frames


@dataclass(frozen=True, eq=False)
class CameraPolicy(Observer, Learned):
    """A trained, deterministic controller that sees. It runs on NumPy alone and never changes.

    Attributes:
        normaliser: of the joints.
        scenery: the scenes on which it is evaluated unless others are asked for.
    """

    spaces: Spaces
    normaliser: Normaliser
    weights: CameraWeights = field(repr=False)
    scenery: Scenery = "canonical"
    extras: Mapping[str, Array] = field(default_factory=dict, repr=False)

    exports: ClassVar[bool] = True

    @property
    def resolution(self) -> int:
        """Pixels along each side of the image."""
        return self.spaces.observations.parts[0].shape[0]

    def __call__(self, observation: Any) -> Any:
        """The action for ``{"image": uint8 RGB, "joints": numbers}``, or the actions for a batch."""
        image, own = self.spaces.observations.parts
        images, joints = require_frames(image.pick(observation), self.resolution), own.flatten(observation)
        if images.shape[:-3] != joints.shape[:-1]:
            raise InputError(f"The images, {images.shape}, and the joints, {joints.shape}, must be equally many.")
        if not np.isfinite(joints).all():
            raise InputError(
                f"joints[{np.argwhere(~np.isfinite(joints))[0, -1]}] is not finite, so no action can be given."
            )
        actions = self.respond(images.reshape(-1, *image.shape), joints.reshape(-1, own.size).astype(np.float32))
        return actions.reshape(joints.shape[:-1] + self.spaces.actions.shape)

    def respond(self, images: Array, joints: Array) -> Array:
        """Flat physical actions for a batch, unchecked."""
        starts = range(0, max(len(images), 1), TOGETHER)
        return np.concatenate([self._act(images[i : i + TOGETHER], joints[i : i + TOGETHER], np) for i in starts])

    def act(self, flat: Any, xp: Any = np) -> Any:
        """As :meth:`respond`, from each image's pixels and its joints in one row. With ``xp`` it can be traced."""
        image, own = self.spaces.observations.parts
        images = flat[..., : image.size].reshape(-1, *image.shape)
        return self._act(images, flat[..., image.size : image.size + own.size], xp)

    def _act(self, images: Any, joints: Any, xp: Any) -> Any:
        return self.spaces.actions.physical(self.weights(images, self.normaliser(joints, xp), xp), xp)

    def locate(self, images: Array) -> Array:
        """The keypoints' pixel coordinates (x, y) in a batch of images, (batch, keypoints, 2)."""
        found = find_keypoints(self.weights.levels, images).reshape(len(images), 3, -1)
        return np.asarray((found[:, :2].mT + 1) * self.resolution / 2)

    def controller(self, environment: Environment) -> Callable[[Array], Array]:
        # Imported here, as below, so that a robot which only calls the policy loads no simulator.
        from tutee.vision.senses import Senses

        senses, size, actions = Senses(environment, self.resolution), environment.size, self.spaces.actions
        senses.spaces.require(self.spaces, "The policy")

        def act(_: Array) -> Array:
            # Each episode's seed numbers its scene.
            seeds, rows = environment.scored or (np.arange(size), np.ones(size, bool))
            images = senses.frames(senses.poses()[rows], seeds[rows], senses.scenery or self.scenery).image
            action: Array = actions.physical(np.zeros((size, actions.size), np.float32))
            action[rows] = self.respond(images, senses.joints()[rows])
            return action

        return act

    def note(self, task: Any) -> str:
        return NOTES[task.scenery or self.scenery]

    def figures(self, task: Any) -> Sequence[Figure]:
        from tutee.vision.figures import keypoints

        return [keypoints(task, self)]

    def to_onnx(self) -> bytes:
        """An ONNX model of :meth:`act`, checked against it."""
        from tutee.policy.export import to_onnx

        pixels = np.ones(self.spaces.observations.parts[0].size, np.float32)
        typical = Normaliser(
            np.append(np.float32(128) * pixels, self.normaliser.mean), np.append(pixels / 30, self.normaliser.scale)
        )
        return to_onnx(self.act, self.spaces, typical)

    def to_model(self) -> Model:
        arrays = self.weights.arrays() | common_arrays(self.normaliser, self.extras)
        return Model("camera-policy", msgspec.to_builtins({"spaces": self.spaces, "scenery": self.scenery}), arrays)

    @classmethod
    def from_model(cls, model: Model, task: Task | None = None) -> "CameraPolicy":
        normaliser, extras = stored_common(model.arrays)
        return CameraPolicy(
            msgspec.convert(model.description["spaces"], Spaces),
            normaliser,
            CameraWeights.stored(model.arrays),
            msgspec.convert(model.description["scenery"], Scenery),
            extras,
        )
