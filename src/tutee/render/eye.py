"""What a task declares about the cameras of its policies, and how a policy looks through them."""

from typing import Literal, NamedTuple

Scenery = Literal["canonical", "random", "unseen", "blank"]


class Eye(NamedTuple):
    """What a camera policy looks through. Its images are square.

    Attributes:
        camera: the name of one of the model's cameras; by default its first.
        fisheye: whether distance from the image's centre is proportional to angle, as in a very wide lens.
        landmarks: the bodies that the policy must find; by default mocap bodies and loose objects. They are
            antialiased, and keep their colours in random scenes.
        room: the radius of floor about the origin, in metres, that the task needs. With it, walls and objects are
            drawn beyond that radius, and distractors on the floor within it.
    """

    camera: str | None = None
    fisheye: bool = False
    landmarks: tuple[str, ...] | None = None
    room: float | None = None


class Lens(NamedTuple):
    """How a policy looks through a task's cameras.

    Attributes:
        resolution: pixels along each side of an image.
        scenery: what is shown, unless the task's own setting says otherwise.
        shuffled: whether each frame shows a new scene, which teaches a policy with no memory sooner. Otherwise an
            episode keeps its scene.
    """

    resolution: int
    scenery: Scenery = "canonical"
    shuffled: bool = False
