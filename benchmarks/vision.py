"""The policy camera beside MuJoCo's own rays, and what a policy takes to act. On an idle machine, with no arguments."""

import time

import numpy as np
from mujoco.batch import Batch

from tutee.policy import Normaliser
from tutee.tasks.reach import Reach
from tutee.tasks.toss import Toss
from tutee.vision.lens import directions
from tutee.vision.policy import CameraPolicy
from tutee.vision.rcan import RCAN
from tutee.vision.senses import Senses
from tutee.vision.settings import CameraSettings
from tutee.vision.translator import TranslatedPolicy, UNet

FRAMES, SIDE = 256, 64


def seconds(function, *arguments, repeats=5):
    """The median, after a call that compiles."""
    times = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return np.median(times[1:])


def plain_rays(task, environment):
    """Depth and normals alone, with no walls, shading or antialiasing."""
    batch = Batch(task.scene.model, 32)
    batch.qpos[:], batch.mocap_pos[:] = environment.sim.qpos[:32], environment.sim.mocap_pos[:32]
    origins, turns = batch.cam_xpos, batch.cam_xmat
    batch.forward()
    rays = directions(SIDE, batch.model.cam_fovy[0], task.eye.fisheye).reshape(-1, 3) @ turns.reshape(-1, 3, 3).mT
    return 32 / seconds(lambda: batch.ray(origins, rays, [1, 1, 1, 0, 0, 0], normal=True))


def main():
    rng = np.random.default_rng(0)
    for task in (Toss(), Reach()):
        environment = task.environment(FRAMES)
        environment.reset(range(FRAMES))
        senses, name = Senses(environment, SIDE), type(task).__name__.lower()
        for scenery in ("canonical", "random"):
            rate = FRAMES / seconds(senses.frames, senses.poses(), np.arange(FRAMES), scenery)
            print(f"{name}, {scenery} scenes: {rate:,.0f} frames/s")
        print(f"{name}, mujoco.batch's rays: {plain_rays(task, environment):,.0f} frames/s")
    joints = senses.joints()[0]
    weights = CameraSettings().new_weights(rng, senses.spaces)
    policy = CameraPolicy(senses.spaces, Normaliser.identity(len(joints)), weights)
    seen = {"image": senses.frames(senses.poses()[:1], [0], "random").image[0], "joints": joints}
    for name, one in (
        ("policy", policy),
        ("with RCAN", TranslatedPolicy.of(policy, UNet.new(rng, RCAN.channels, SIDE))),
    ):
        print(f"{name}: {1000 * seconds(one, seen, repeats=200):.2f} ms for one frame")


if __name__ == "__main__":
    main()
