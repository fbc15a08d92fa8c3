"""A report's pictures of what a camera policy sees."""

import contextlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from tutee.contracts import Array
from tutee.figures import Picture
from tutee.sim.control import evaluation_seeds
from tutee.sim.mujoco_task import MujocoTask
from tutee.sim.playback import Film
from tutee.vision.policy import CameraPolicy
from tutee.vision.raycast import Frames
from tutee.vision.sight import Sight
from tutee.vision.translator import TranslatedPolicy

COLUMNS, CELL, GAP = 6, 192, 6
NEAREST, FARTHEST = 0.2, 5.0
"""The metres that a picture of depth shows as white and as black."""
ORDER = "Each column is another episode, at a later stage."


def keypoints(task: MujocoTask, policy: CameraPolicy) -> Picture:
    """The policy's images, with the points that it finds in them."""
    seen, _ = _moments(task, policy)
    legend = "The rings mark the keypoints, which are all that the policy takes from an image."
    return Picture.of(
        "What the policy sees", sheet([seen], policy.locate(seen)), f"{policy.note(task)} {ORDER} {legend}"
    )


def translations(task: MujocoTask, policy: TranslatedPolicy) -> Picture:
    """The U-Net's input, its output and the truth."""
    seen, truth = _moments(task, policy)
    output = policy.translate(seen)
    rows = [seen, output.image, truth.image, shades(output.depth), shades(truth.depth)]
    legend = "From the top: the input, the U-Net's image, the true one, the U-Net's depth, and the true depth."
    return Picture.of("Input, output and truth", sheet(rows), f"{policy.note(task)} {ORDER} {legend}")


def _moments(task: MujocoTask, policy: CameraPolicy) -> tuple[Array, Frames]:
    """One moment from each of several episodes: the images that the policy is shown, and their canonical form."""
    task = task.singles[0]
    with contextlib.closing(task.environment(1)) as environment:
        episodes = Film.record(environment, policy, COLUMNS, 0).episodes
    poses = np.array([poses[index * (len(poses) - 1) // COLUMNS] for index, poses in enumerate(episodes)])
    sight, views = Sight(task, policy.resolution, 1), (poses, np.array(evaluation_seeds(0, COLUMNS)))
    scenery = task.scenery or policy.scenery
    return sight.frames(*views, scenery).image, sight.frames(*views, scenery, canonical=True)


def shades(depth: Array) -> Array:
    """Depth as grey RGB pixels, the nearest lightest."""
    far = np.log(np.clip(depth, NEAREST, FARTHEST) / NEAREST) / np.log(FARTHEST / NEAREST)
    return np.asarray(255 * (1 - far), np.uint8)[..., None].repeat(3, axis=-1)


def sheet(rows: Sequence[Array], points: Sequence[Array] | Array = ()) -> Array:
    """Rows of small images, enlarged, with rings at some ``points`` of each image in the first row."""
    pitch, scale = CELL + GAP, CELL / rows[0].shape[1]
    page = Image.new("RGB", (pitch * len(rows[0]) - GAP, pitch * len(rows) - GAP), "white")
    for top, row in enumerate(rows):
        for left, pixels in enumerate(row):
            page.paste(
                Image.fromarray(pixels).resize((CELL, CELL), Image.Resampling.NEAREST), (pitch * left, pitch * top)
            )
    for left, own in enumerate(points):
        for x, y in scale * own:
            ImageDraw.Draw(page).circle((pitch * left + x, y), 5, outline="black")
    return np.asarray(page)
