"""A simulated human who pushes the simulated arm with real forces, and the pictures of it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.corrections import humans
from tutee.corrections.arm_definition import PUSH_SECONDS, ArmDefinition
from tutee.corrections.arms.guard import Guard
from tutee.corrections.arms.simulated import DAMPING, SPRING, VIEW, SimulatedPanda, panda_model
from tutee.corrections.following import PERIOD, Follower, full_pose
from tutee.corrections.learner import Learner
from tutee.corrections.pictures import PERSON, draw_arrow, draw_weights
from tutee.corrections.problem import stream
from tutee.figures import Replay
from tutee.render.canvas import Canvas
from tutee.render.scene import Scene

WATCHING = 0.6
"""Seconds between pushes."""
BRISK = 0.3
"""Seconds between waypoints, in pictures."""
FRAMES, TICKS_IN_A_FRAME = 75, 10


class ScriptedHuman:
    """The task's simulated human, who stops pushing when content with the plan, or after the task's corrections."""

    def __init__(self, task: ArmDefinition, seed: int):
        self._task, self._rng = task, stream(seed, "pushes")
        (self.wishes,), (self.guess,) = humans.intentions(task, 1, stream(seed, "wishes"))

    def wrenches(self, follower: Follower) -> Iterator[Array]:
        """The wrench on the hand at each tick. It ends when the person has finished and the arm has arrived."""
        task, person, taught = self._task, self._task.person(), np.zeros_like(self.guess)
        for wish in self.wishes:
            yield from [np.zeros(6)] * round(WATCHING / PERIOD)
            if task.assess(follower.learner.theta, wish)[1]:
                continue
            action, gains = humans.push_once(
                task.problem, person, follower.state, wish - person.teaching * taught, self._rng
            )
            taught += gains
            # An arm that yields moves against its damping, and against a spring that trails it by a tick.
            wrench = (DAMPING + PERIOD * SPRING) * full_pose(action) / PUSH_SECONDS
            yield from [wrench] * round(PUSH_SECONDS / PERIOD)
        while not follower.has_arrived:
            yield np.zeros(6)


class Frame(NamedTuple):
    joints: Array
    beads: Array
    hand: Array
    force: Array
    theta: Array
    wish: Array


def rehearse(learner: Learner, model: mujoco.MjModel, seed: int) -> Iterator[Frame]:
    """One scripted lesson, tick by tick. The learner that is given stays as it was."""
    task = learner.task
    assert isinstance(task, ArmDefinition)
    learner, human = Learner(task, learner.rule), ScriptedHuman(task, seed)
    learner.reset(human.guess)
    arm = SimulatedPanda(model, full_pose(np.array(task.home())))
    with Guard(arm, task.safety) as guard:
        follower = Follower(learner, guard, BRISK)
        for wrench in human.wrenches(follower):
            arm.push(wrench)
            arm.wait(PERIOD)
            follower.tick()
            arm.show(follower.path)
            shown = arm.data.qpos.copy(), arm.data.mocap_pos.copy(), follower.state[:3], wrench[:3]
            yield Frame(*shown, learner.theta, human.wishes[-1])


def replay(learner: Learner, episodes: int, seed: int, width: int) -> Replay:
    assert isinstance(learner.task, ArmDefinition)
    model = panda_model(learner.task.dress)
    camera, data = Scene(model, VIEW).camera(width), mujoco.MjData(model)

    @functools.lru_cache(maxsize=1)
    def moments(episode: int) -> list[Frame]:
        lesson = list(rehearse(learner, model, seed + episode))
        return lesson[:: max(TICKS_IN_A_FRAME, -(-len(lesson) // FRAMES))]

    def draw(frame: int) -> Array:
        episode, number = divmod(frame, FRAMES)
        return picture(episode, min(number, len(moments(episode)) - 1))

    # The last pose is held until the episode's frames are used up, and is drawn once.
    @functools.lru_cache(maxsize=1)
    def picture(episode: int, number: int) -> Array:
        moment = moments(episode)[number]
        data.qpos[:], data.mocap_pos[:] = moment.joints, moment.beads
        mujoco.mj_kinematics(model, data)
        canvas = Canvas(width, backdrop=camera.picture(data))
        if moment.force.any():
            tail, tip = camera.project(moment.hand + np.outer([0, 0.008], moment.force)) * 1000 / width
            draw_arrow(canvas, tail, tip, PERSON)
            canvas.text((20, 600), "A simulated human pushes", PERSON)
        draw_weights(canvas, learner.problem.names, moment.theta, moment.wish, left=20, top=30)
        return canvas.pixels()

    return Replay(episodes * FRAMES, 0.12, draw)
