"""The settings that shape a camera policy, which distillation and PPO share."""

import itertools
from typing import Any

import numpy as np

from tutee.errors import InputError
from tutee.policy.network import require_size
from tutee.settings import Settings, setting
from tutee.spaces import Spaces
from tutee.vision.convolution import he_layer, new_levels
from tutee.vision.policy import CameraPolicy, CameraWeights

MOST_GIGABYTES = 8


class CameraSettings(Settings):
    """The settings that shape a camera policy."""

    resolution: int = setting(64, "pixels along each side of the image; a multiple of 16", low=16, high=256)
    channels: tuple[int, ...] = setting((12,), "widths of the convolutions; each halves the image", low=1, high=256)
    keypoints: int = setting(8, "points that each convolution learns to find", low=1, high=256)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)

    def check(self) -> None:
        super().check()
        require_resolution(self.resolution)
        require_size(self.hidden)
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
        shapes = [{name: x.shape for name, x in one.arrays().items()} for one in (fresh, start.weights)]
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
