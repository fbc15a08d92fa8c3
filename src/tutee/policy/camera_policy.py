"""The policy that acts on a camera's image and the robot's own joints."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from tutee.contracts import Array, Model, Task
from tutee.errors import InputError
from tutee.policy.convolution import Level, find_keypoints, he_layer, new_levels
from tutee.policy.network import Layer, forward
from tutee.policy.normaliser import Normaliser
from tutee.policy.policy import layer_arrays, stored_layers
from tutee.settings import Settings, setting
from tutee.spaces import Spaces

KEYPOINT_SCALE = 3.0
"""Gives a keypoint that roams the image a deviation near 1, like the standardised joints."""
MOST_GIGABYTES = 8
TOGETHER = 16
"""Images that are processed at once, so that their feature maps stay in the processor's cache."""


class CameraWeights(NamedTuple):
    """Convolutions that find keypoints, and the dense ReLU network that takes those and the joints."""

    levels: tuple[Level, ...]
    head: tuple[Layer, ...]

    def __call__(self, images: Any, joints: Any, xp: Any = np) -> Any:
        """The head's outputs for images in 0 to 255 and standardised joints."""
        features = xp.concatenate([find_keypoints(self.levels, images, xp) * KEYPOINT_SCALE, joints], axis=1)
        return forward(self.head, features, "relu", xp)


class CameraSettings(Settings):
    """The settings that shape a camera policy."""

    resolution: int = setting(64, "pixels along each side of the image; a multiple of 16", low=16, high=256)
    channels: tuple[int, ...] = setting((12,), "widths of the convolutions; each halves the image", low=1, high=256)
    keypoints: int = setting(8, "points that each convolution learns to find", low=1, high=256)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)

    def check(self) -> None:
        super().check()
        require_resolution(self.resolution)
        if not 1 <= len(self.channels) <= 4:
            raise InputError(f"Give channels one to four widths, not {len(self.channels)}.")

    def new_weights(self, rng: np.random.Generator, spaces: Spaces, start: Any = None) -> CameraWeights:
        """Fresh weights, or those of an earlier policy of the same shape."""
        if spaces.actions.choices:
            raise InputError("Camera policies need continuous actions, and this task's are discrete.")
        inputs = 3 * self.keypoints * len(self.channels) + spaces.observations.parts[1].size
        sizes = [inputs, *self.hidden]
        head = (
            *(he_layer(rng, *pair) for pair in itertools.pairwise(sizes)),
            he_layer(rng, sizes[-1], spaces.actions.size, 0.01),
        )
        fresh = CameraWeights(new_levels(rng, self.channels, self.keypoints), head)
        if start is None:
            return fresh
        if type(start) is not CameraPolicy:
            raise InputError("A camera policy can only start from a run of distill or ppo-camera.")
        spaces.require(start.spaces, "The run to start from")
        shapes = [{name: x.shape for name, x in _arrays(one).items()} for one in (fresh, start.weights)]
        if shapes[0] != shapes[1]:
            raise InputError("The run to start from has other channels, keypoints or hidden layers; give the same.")
        return start.weights


def require_resolution(resolution: int) -> None:
    """Networks halve an image up to four times."""
    if resolution % 16:
        raise InputError(f"resolution must be a multiple of 16, not {resolution}.")


def require_room(what: str, frames: float, resolution: int, bytes_a_pixel: int) -> None:
    """Refuse to hold more frames at once than a workstation could."""
    if (size := frames * resolution**2 * bytes_a_pixel / 2**30) > MOST_GIGABYTES:
        raise InputError(
            f"{what} would take about {size:,.0f} GB; the limit is {MOST_GIGABYTES}. Lower that, or the resolution."
        )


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
class CameraPolicy:
    """A trained, deterministic controller that sees. It runs on NumPy alone and never changes.

    Attributes:
        normaliser: of the joints.
        scenery: the scenes on which it is evaluated unless others are asked for.
    """

    spaces: Spaces
    normaliser: Normaliser
    weights: CameraWeights = field(repr=False)
    scenery: str = "canonical"
    extras: Mapping[str, Array] = field(default_factory=dict, repr=False)

    needs_task: ClassVar[bool] = False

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

    def to_onnx(self) -> bytes:
        """An ONNX model of :meth:`act`, checked against it."""
        from tutee.policy.export import to_onnx

        pixels = np.ones(self.spaces.observations.parts[0].size, np.float32)
        typical = Normaliser(
            np.append(np.float32(128) * pixels, self.normaliser.mean), np.append(pixels / 30, self.normaliser.scale)
        )
        return to_onnx(self.act, self.spaces, typical)

    def to_model(self) -> Model:
        arrays = {"normaliser.mean": self.normaliser.mean, "normaliser.scale": self.normaliser.scale}
        arrays |= _arrays(self.weights) | {f"extra.{name}": x for name, x in self.extras.items()}
        return Model("camera-policy", msgspec.to_builtins({"spaces": self.spaces, "scenery": self.scenery}), arrays)

    @classmethod
    def from_model(cls, model: Model, task: Task | None = None) -> "CameraPolicy":
        arrays = model.arrays
        levels = (Level(layer, arrays[f"heat.{i}"]) for i, layer in enumerate(stored_layers("convolution", arrays)))
        return CameraPolicy(
            msgspec.convert(model.description["spaces"], Spaces),
            Normaliser(arrays["normaliser.mean"], arrays["normaliser.scale"]),
            CameraWeights(tuple(levels), stored_layers("head", arrays)),
            model.description["scenery"],
            {name.removeprefix("extra."): x for name, x in arrays.items() if name.startswith("extra.")},
        )


def _arrays(weights: CameraWeights) -> dict[str, Array]:
    heat = {f"heat.{index}": np.asarray(level.heat) for index, level in enumerate(weights.levels)}
    convolutions = [level.convolution for level in weights.levels]
    return layer_arrays("convolution", convolutions) | heat | layer_arrays("head", weights.head)
