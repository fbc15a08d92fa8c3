"""An arm follows its plan, yields to a push, learns from it and plans again."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from tutee.arrays import Array
from tutee.corrections.arm_definition import ArmDefinition
from tutee.corrections.arms.guard import Guard
from tutee.corrections.arms.pushes import Sensor
from tutee.corrections.arms.tare import Tare
from tutee.corrections.learner import Learner

PERIOD = 0.02
"""Seconds between commands."""


class Update(NamedTuple):
    """One correction, the wrench behind it, and the estimate that it led to."""

    state: Array
    correction: Array
    wrench: Array
    theta: Array


def full_pose(state: Array) -> Array:
    """A state of three numbers is a pose with the hand upright."""
    return np.concatenate([state, np.zeros(6 - len(state))])


class Follower:
    """Call :meth:`tick` every ``PERIOD``. ``pace`` is the time from one waypoint to the next.

    Attributes:
        path: the present plan.
    """

    def __init__(self, learner: Learner, guard: Guard, pace: float, learns: bool = True):
        assert isinstance(learner.task, ArmDefinition)
        self.learner, self.guard, self._pace, self._learns = learner, guard, pace, learns
        self._touch, self._size = learner.task.arm_touch, learner.problem.size
        self.sensor = Sensor(learner.problem.limit, self._touch)
        first, home = guard.read(), np.array(learner.task.home())
        self.state, self._is_slack = first.pose[: self._size], True
        self._tare = Tare(guard.arm.clock(), first, self._touch)
        # An arm that stands elsewhere first goes home, no faster than it follows a plan.
        strides = np.abs(home - self.state) / (learner.task.stride * learner.problem.limit)
        approach = np.linspace(self.state, home, round(strides.max()), endpoint=False)
        self._follow(np.vstack([approach, learner.plan(home)]))

    @property
    def has_arrived(self) -> bool:
        return not self.sensor.is_pushed and self._progress() >= len(self.path) - 1

    def tick(self) -> list[Update]:
        """Read the arm, learn from any push, and command the arm. Gives what was learned."""
        reading, was_pushed = self.guard.read(), self.sensor.is_pushed
        reading = self._tare.net(self.guard.arm.clock(), reading, self._is_slack)
        self.state, updates = reading.pose[: self._size], []
        for push in self.sensor.feed(self.guard.arm.clock(), reading):
            state, correction = push.pose[: self._size], push.displacement[: self._size]
            if self._learns:
                updates.append(Update(state, correction, push.wrench, self.learner.update(state, correction)))
        if updates or (was_pushed and not self.sensor.is_pushed):
            self._follow(self.learner.plan(self.state))
        # Position and orientation yield separately, so that a shove does not also tip the cup.
        forces = np.linalg.norm((reading.wrench / self._touch.levers).reshape(2, 3), axis=1)
        yields = np.repeat(forces > self._touch.release, 3)
        if self.sensor.is_pushed:
            target = np.where(yields, reading.pose, self.guard.target)[: self._size]
        else:
            target = self._curve(min(self._progress(), len(self.path) - 1))
        self.guard.command(full_pose(target))
        # At the workspace's edge the target stops, and the spring then holds a real push still.
        is_held = (yields & (np.abs(reading.pose - self.guard.target) > 5 * self._tare.still))[: self._size].any()
        self._is_slack = self.sensor.is_pushed and not is_held
        return updates

    def _follow(self, path: Array) -> None:
        # This cubic never overshoots its waypoints, and so stays inside the workspace.
        self.path, self._curve = path, PchipInterpolator(np.arange(len(path)), path)
        self._began = self.guard.arm.clock()

    def _progress(self) -> float:
        return (self.guard.arm.clock() - self._began) / self._pace
