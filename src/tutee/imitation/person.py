"""A simulated person, who drags the hand as the task's demonstrator would move it, and corrects a policy."""

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.imitation.teleoperation import GAIN, Gesture, Key, Teleoperation

DISAGREEMENT, REACTION = 0.7, 2
"""They take over once the policy has differed by so much from their own wish, in half-ranges, for so many steps."""
LONGEST = 3
"""They give an episode up after so many of the task's time limits."""


class SimulatedPerson:
    """Keeps the episodes that succeed. With a policy, only those in which they took over."""

    def __init__(self, arm: Teleoperation):
        if arm.task.demonstrator(arm.environment.unwrapped) is None:
            raise InputError("A simulated person needs the task's demonstrate(). Define it, or leave out --scripted.")
        self._arm, self._by_hand = arm, arm.task.replace({"control": "hand"})
        self._doubts, self._wished = 0, np.zeros(0)

    def gesture(self, caption: str = "") -> Gesture:
        arm = self._arm
        if arm.is_over or (not arm.policy_drives and arm.steps >= LONGEST * arm.task.horizon):
            return Gesture(keys=(self._verdict(),))
        if arm.policy_drives and not self._objects():
            return Gesture()
        wish, count = self._by_hand.demonstrate(arm.sim)[0], len(arm.task.hand_steps)
        if len(wish) != count + arm.has_gripper:
            raise InputError("A simulated person needs a demonstrate() that moves the hand through action_for().")
        # A task that ends only at its time limit has to be stopped, since the person's steps do not count.
        if arm.steps >= arm.task.horizon and arm.episode().success is not False:
            return Gesture(keys=(self._verdict(),))
        goal: Array = arm.hand + np.pad(wish[:count], (0, 4 - count)) / GAIN
        grips = arm.has_gripper and (wish[-1] > 0.5) != arm.is_open
        return Gesture(goal - arm.goal, True, ("grip",) if grips else ())

    def _objects(self) -> bool:
        arm, unit = self._arm, self._arm.spaces.actions.unit
        differs = arm.policy_action is not None and np.abs(unit(arm.policy_action) - self._wished).max() > DISAGREEMENT
        self._doubts, self._wished = (self._doubts + 1) * differs, unit(arm.task.demonstrate(arm.sim)[0])
        return bool(self._doubts >= REACTION)

    def _verdict(self) -> Key:
        episode = self._arm.episode()
        return "keep" if episode.success is not False and episode.imitated.any() else "discard"
