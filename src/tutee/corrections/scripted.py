"""A simulated human who pushes the simulated arm with real forces, and the pictures of it."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.corrections import humans
from tutee.corrections.arm_definition import PUSH_SECONDS, ArmDefinition
from tutee.corrections.arms.guard import Guard, Limits
from tutee.corrections.arms.servoed import SimulatedRobot
from tutee.corrections.arms.simulated import VIEW, SimulatedArm, SimulatedPanda, panda_model
from tutee.corrections.following import PERIOD, Follower, full_pose
from tutee.corrections.learner import Learner
from tutee.corrections.pictures import PERSON, draw_arrow, draw_weights
from tutee.corrections.problem import stream
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.render.canvas import Canvas
from tutee.render.scene import Scene

WATCHING = 0.6
"""Seconds between pushes."""
BRISK = 0.3
"""Seconds between waypoints, in pictures."""
FRAMES, TICKS_IN_A_FRAME = 75, 10
HARDEST = 3.0
"""On a robot from a file, a simulated human pushes with at most so many times the push threshold."""


def simulated_arm(task: ArmDefinition) -> SimulatedArm:
    """The task's arm, at home among the task's objects."""
    home, found = full_pose(np.array(task.home())), task.arm_survey
    if not found:
        return SimulatedPanda(panda_model(task.dress), home)
    x, y, z = task.on_this_arm(VIEW.target)
    distance = VIEW.distance * max(task.arm_size, 0.7 * found.reach / Limits().reach)
    view = VIEW._replace(target=(x, y, z), distance=distance, azimuth=VIEW.azimuth + np.degrees(found.robot.heading))
    return SimulatedRobot(found, task.arm_touch, home, task.dress, view)


class ScriptedHuman:
    """The task's simulated human, who stops pushing when content with the plan, or after the task's corrections.

    They push with at most ``force`` newtons, and for longer where that is too little.
    """

    def __init__(self, task: ArmDefinition, seed: int, force: float | None = None):
        threshold = task.arm_touch.threshold
        if force is not None and force <= threshold:
            raise InputError(
                f"A push of {force:g} N is not felt, since pushes begin above {threshold:g} N. "
                "Raise --push-force, or lower --push-threshold."
            )
        self._force = force or (HARDEST * threshold if task.robot else np.inf)
        self._task, self._rng = task, stream(seed, "pushes")
        (self.wishes,), (self.guess,) = humans.intentions(task, 1, stream(seed, "wishes"))

    def wrenches(self, follower: Follower, arm: SimulatedArm) -> Iterator[Array]:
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
            wrench = (arm.damping + PERIOD * arm.spring) * full_pose(action) / PUSH_SECONDS
            slower = max(float(np.linalg.norm(wrench[:3])) / self._force, 1)
            yield from [wrench / slower] * round(slower * PUSH_SECONDS / PERIOD)
        while not follower.has_arrived:
            yield np.zeros(6)


class Frame(NamedTuple):
    joints: Array
    beads: Array
    hand: Array
    force: Array
    theta: Array
    wish: Array


def rehearse(learner: Learner, seed: int) -> Iterator[Frame]:
    """One scripted lesson, tick by tick. The learner that is given stays as it was."""
    task = learner.task
    assert isinstance(task, ArmDefinition)
    learner, human = Learner(task, learner.rule), ScriptedHuman(task, seed)
    learner.reset(human.guess)
    arm = simulated_arm(task)
    with Guard(arm, task.arm_limits) as guard:
        follower = Follower(learner, guard, BRISK)
        for wrench in human.wrenches(follower, arm):
            arm.push(wrench)
            arm.wait(PERIOD)
            follower.tick()
            arm.show(follower.path)
            shown = arm.data.qpos.copy(), arm.data.mocap_pos.copy(), follower.state[:3], wrench[:3]
            yield Frame(*shown, learner.theta, human.wishes[-1])


def replay(learner: Learner, episodes: int, seed: int, width: int) -> Replay:
    assert isinstance(learner.task, ArmDefinition)
    arm, touch = simulated_arm(learner.task), learner.task.arm_touch
    model, data, camera = arm.model, arm.data, Scene(arm.model, arm.view).camera(width)
    arrow = 0.064 * touch.size / touch.threshold

    @functools.lru_cache(maxsize=1)
    def moments(episode: int) -> list[Frame]:
        lesson = list(rehearse(learner, seed + episode))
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
            tail, tip = camera.project(moment.hand + np.outer([0, arrow], moment.force)) * 1000 / width
            draw_arrow(canvas, tail, tip, PERSON)
            canvas.text((20, 600), "A simulated human pushes", PERSON)
        draw_weights(canvas, learner.problem.names, moment.theta, moment.wish, left=20, top=30)
        return canvas.pixels()

    return Replay(episodes * FRAMES, 0.12, draw)
