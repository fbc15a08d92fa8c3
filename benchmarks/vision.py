"""The policy camera beside MuJoCo's own rays, and what a policy takes to act. On an idle machine, with no arguments."""

import time

import numpy as np
from mujoco.batch import Batch

from tutee.imitation.distill import Distill
from tutee.policy import Actor, Dense, Normaliser
from tutee.render.eye import Lens
from tutee.render.lens import directions
from tutee.tasks.reach import Reach
from tutee.tasks.toss import Toss
from tutee.vision.rcan import RCAN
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
        cameras, name = task.seen_through(Lens(SIDE), FRAMES), type(task).__name__.lower()
        observation = cameras.reset(range(FRAMES))
        for scenery in ("canonical", "random"):
            print(
                f"{name}, {scenery} scenes: {FRAMES / seconds(cameras.frames, observation.pose, scenery):,.0f} frames/s"
            )
        print(f"{name}, mujoco.batch's rays: {plain_rays(task, cameras.unwrapped):,.0f} frames/s")
    method, layout = Distill(), cameras.spaces.observations
    reader, body = method.reader(layout, layout.for_actor()), Dense(method.hidden, "relu", "he")
    blueprint = method.blueprint(cameras.spaces, reader, body, Actor(), Lens(SIDE))
    policy = blueprint.policy(
        blueprint.init(rng, cameras.spaces.actions.size)[0], Normaliser.identity(reader.width), {}
    )
    seen = layout.raw(observation.at(0))
    for name, one in (
        ("policy", policy),
        ("with RCAN", TranslatedPolicy.of(policy, UNet.new(rng, RCAN.channels, SIDE))),
    ):
        print(f"{name}: {1000 * seconds(one, seen, repeats=200):.2f} ms for one frame")


if __name__ == "__main__":
    main()
