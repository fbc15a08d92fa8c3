"""The settings that shape a policy, which every method that learns one shares."""

import copy
from collections.abc import Mapping
from typing import Any

from tutee.contracts import Input, Job, Method, Task
from tutee.errors import InputError
from tutee.policy.blueprint import Blueprint
from tutee.policy.convolution import Keypoints
from tutee.policy.dense import Activation, Dense, require_size
from tutee.policy.foreign import Foreign
from tutee.policy.network import Network
from tutee.policy.policy import Actor
from tutee.policy.reader import Reader
from tutee.render.eye import Lens
from tutee.settings import setting
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment
from tutee.spaces import Observations, Spaces

MOST_GIGABYTES = 8
FLOOR_HELP = "least deviation by which an observation is divided (default: a share of each one's own range{})"
STEPS, ENVIRONMENTS = ("total_timesteps", "n_timesteps"), ("n_envs", "num_envs")
"""What Stable-Baselines3 and its kin call these settings."""


class NetworkMethod(Method):
    """A method that learns a policy's network."""

    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096, alias="net_arch")
    network: Any = setting(None, "your own network, as file.py:Name", code=True, yields=True)
    resolution: int = setting(
        64, "pixels along each side of a camera's image; larger images are averaged down", low=16, high=256, yields=True
    )
    channels: tuple[int, ...] = setting(
        (12,), "widths of the convolutions over images; each halves the image", low=1, high=256, yields=True
    )
    keypoints: int = setting(8, "points that each convolution learns to find", low=1, high=256, yields=True)

    task_type = ControlTask

    def check(self) -> None:
        require_size(self.hidden or ())
        require_resolution(self.resolution)
        if len(self.channels) > 4:
            raise InputError(f"Give channels at most four widths, not {len(self.channels)}.")

    def inputs(self, task: Task) -> Mapping[str, Input]:
        return {} if self.network is None else {"network": Input("network", self.network)}

    def reader(self, given: Observations, seen: Observations, history: int = 1, exact: bool = False) -> Reader:
        """With no convolutions, images are vectors of their pixels."""
        return Reader(given, seen if self.channels else seen.without_images(), history, self.resolution, exact)

    def body(self, job: Job, usual: Network) -> Network:
        """The user's own network, or else the usual one."""
        return Foreign(job.inputs["network"]) if "network" in job.inputs else usual

    def seeing(self, reader: Reader, body: Network) -> Network:
        """The body, behind the convolutions that the reader's images need."""
        if isinstance(body, Foreign) and body.sees_images:
            # Its class may be frozen, and the actor and the critic may see different images.
            own = copy.copy(body.own)
            vars(own)["images"] = tuple(map(tuple, reader.images))
            return Foreign(own)
        if not reader.images:
            return body
        return Keypoints(reader.images, self.channels, self.keypoints, body)

    def blueprint(self, spaces: Spaces, reader: Reader, body: Network, actor: Actor, lens: Lens | None) -> Blueprint:
        return Blueprint(spaces.seeing(reader.seen), reader, self.seeing(reader, body), actor, lens)


class PolicyMethod(NetworkMethod):
    """One whose actor sees what the user chooses."""

    history: int = setting(1, "how many of the latest observations the actor sees", low=1, high=100, yields=True)
    camera: bool = setting(False, "the actor sees only a MuJoCo task's cameras and its own joints", yields=True)
    privileged: bool = setting(
        False, "train a teacher: actor and critic both see every part, privileged ones too", yields=True
    )

    def check(self) -> None:
        super().check()
        if self.camera and not self.channels:
            raise InputError("A camera policy needs convolutions. Give channels one to four widths.")
        if self.camera and self.privileged:
            raise InputError("A camera policy sees no privileged parts. Leave out camera or privileged.")

    @property
    def remembers(self) -> bool:
        """Whether the actor may carry anything from one step to the next."""
        return self.history > 1 or self.network is not None

    def lens(self, task: Task) -> Lens | None:
        assert isinstance(task, ControlTask)
        return task.training_lens(self.resolution, shuffled=not self.remembers) if self.camera else None

    def actor_reader(self, given: Observations) -> Reader:
        return self.reader(given, given if self.privileged else given.for_actor(), self.history)

    def readers(self, environment: Environment) -> tuple[Reader, ...]:
        """The actor's; and then the critic's, if that sees more or sees it without noise."""
        given = environment.spaces.observations
        actor = self.actor_reader(given)
        if self.privileged or (given.for_actor() == given and not environment.noisy):
            return (actor,)
        # What cameras and joints show follows from the task's own parts, which are far quicker to learn from.
        own = Observations(tuple(part for part in given.parts if part.is_privileged)) if self.camera else given
        return actor, self.reader(given, own, self.history, exact=True)


def squashed_body(hidden: tuple[int, ...], activation: Activation, start: object, normalised: bool) -> Dense:
    """The dense network of SAC or of cloning. Each can start from the other, and then keeps its normalisation."""
    earlier = getattr(start, "network", None)
    normalised = getattr(getattr(earlier, "then", earlier), "normalised", normalised)
    return Dense(hidden, activation, "orthogonal" if normalised else "uniform", normalised=normalised)


def require_resolution(resolution: int) -> None:
    """Networks halve an image up to four times."""
    if resolution % 16:
        raise InputError(f"resolution must be a multiple of 16, not {resolution}.")


def require_room(what: str, size: float, remedy: str = "Lower that, or the resolution.") -> None:
    """Refuse to hold more bytes of images at once than a workstation could."""
    if (gigabytes := size / 2**30) > MOST_GIGABYTES:
        raise InputError(f"{what} would take about {gigabytes:,.0f} GB; the limit is {MOST_GIGABYTES}. {remedy}")
