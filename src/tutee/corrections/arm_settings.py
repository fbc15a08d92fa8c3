"""Which arm a task is taught on, and the limits that follow from it."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from tutee.arrays import Array
from tutee.corrections.arms.guard import FRANKA, Limits
from tutee.corrections.arms.pushes import Touch
from tutee.corrections.task import CorrectionTask
from tutee.errors import InputError
from tutee.settings import setting

if TYPE_CHECKING:
    from tutee.corrections.arms.survey import Survey


class ArmSettings(CorrectionTask):
    """A setting outranks the task's ``safety``, which outranks what is found from the robot's file."""

    robot: str | None = setting(None, "the arm's URDF or MJCF (default: a Franka Panda)", path=True)
    tip: str | None = setting(None, "the site or body of that robot that is its hand (default: found)")
    push_threshold: float | None = setting(
        None, "the force at which a push begins, in N (default: from the arm; 8 for the Panda)", above=0, high=100
    )
    action_limit: tuple[float, ...] | None = setting(
        None, "the largest correction, in m, and optionally in rad (default: from the arm; 0.1,0.2)", low=1e-3, high=2
    )
    workspace: tuple[float, ...] | None = setting(
        None, "the box that the hand stays in: the lowest x,y,z, then the highest, in m (default: from the arm)"
    )
    reach: float | None = setting(
        None, "how far from the shoulder the hand may go, in m (default: from the arm)", above=0
    )

    robot_settings = ("robot", "tip", "action_limit", "workspace")
    safety: ClassVar[Limits] = Limits()
    """The workspace of plans, and the safety limits of the arm. With a ``robot``, the fields that are left at the
    Franka's values follow from that robot."""

    def check(self) -> None:
        super().check()
        if self.tip and not self.robot:
            raise InputError("A tip is a part of a robot's file. Give that file with --robot.")
        if self.action_limit and len(self.action_limit) > 2:
            raise InputError("action_limit is one number in metres, or two: metres, then radians.")
        if self.workspace:
            sides = np.subtract(self.workspace[3:], self.workspace[:3]) if len(self.workspace) == 6 else -np.ones(1)
            if sides.min() < 0 or not sides.any():
                raise InputError("A workspace is six numbers: the lowest x, y and z, then the highest.")
        if self.reach:
            limits = self.arm_limits
            nearest = np.linalg.norm(np.clip(limits.shoulder, limits.low[:3], limits.high[:3]) - limits.shoulder)
            if self.reach <= nearest:
                raise InputError(f"The workspace begins {nearest:.2f} m from the shoulder. Give a longer reach.")

    @functools.cached_property
    def arm_survey(self) -> "Survey | None":
        """What was found in the robot's file; None for the Panda."""
        if not self.robot:
            return None
        # It loads MuJoCo, which tasks without an arm do not need.
        from tutee.corrections.arms.survey import survey

        return survey(self.robot, self.tip)

    @functools.cached_property
    def arm_limits(self) -> Limits:
        """The limits in force."""
        own, usual, found = self.safety, Limits(), self.arm_survey
        changes: dict[str, object] = {}
        if found:
            size = self.arm_size
            follows = {
                "reach": found.reach,
                "shoulder": tuple(found.shoulder.tolist()),
                "speed": usual.speed * size,
                "leash": (usual.leash[0] * size, usual.leash[1]),
                "runaway": usual.runaway * max(size, 1),
            }
            changes = {name: value for name, value in follows.items() if getattr(own, name) == getattr(usual, name)}
        low, high = self._box.tolist()
        changes |= {"low": (*low, *own.low[3:]), "high": (*high, *own.high[3:])}
        return dataclasses.replace(own, **changes | ({"reach": self.reach} if self.reach else {}))  # type: ignore[arg-type]

    @functools.cached_property
    def _box(self) -> Array:
        own = np.reshape(self.workspace or [*self.safety.low[:3], *self.safety.high[:3]], (2, 3))
        return self.arm_survey.corners if self.arm_survey and not self.workspace and (own == FRANKA).all() else own

    @functools.cached_property
    def _stretches(self) -> Array:
        """The workspace's depth, width and height, each as a multiple of the Franka's."""
        if not self.arm_survey:
            return np.ones(3)
        return np.asarray(np.abs(self.arm_survey.axes @ np.ptp(self._box, axis=0)) / np.ptp(FRANKA, axis=0))

    @property
    def arm_size(self) -> float:
        """How large the robot's workspace is beside the Franka's; 1 without a ``robot``."""
        return float(self._stretches[self._stretches > 0].mean())

    @property
    def arm_twists(self) -> bool:
        """Whether the arm can tilt and turn its hand at will."""
        return not self.arm_survey or self.arm_survey.twists

    @property
    def arm_touch(self) -> Touch:
        threshold = self.push_threshold or (self.arm_survey or Touch()).threshold
        return Touch(threshold, self.arm_size)

    def on_this_arm(self, point: Sequence[float]) -> tuple[float, ...]:
        """The point that lies in this arm's workspace as the given x, y and maybe z lie in the Franka's."""
        if not self.arm_survey:
            return tuple(point)
        offset = (np.array([*point, 0.0][:3]) - FRANKA.mean(axis=0)) * self._stretches
        return tuple((self._box.mean(axis=0) + offset @ self.arm_survey.axes).tolist()[: len(point)])

    def assets(self) -> Sequence[Path]:
        return self.arm_survey.robot.files if self.arm_survey else ()

    def fingerprints(self) -> Mapping[str, str]:
        if not self.arm_survey:
            return {}
        from tutee.robots.digest import digest

        return {"model": digest(self.assets())}

    def findings(self) -> str:
        if not self.arm_survey:
            return ""
        limits, hand = self.arm_limits, "can be tilted and turned" if self.arm_twists else "cannot be tilted at will"
        box = ",".join(f"{x:g}" for x in self._box.round(3).ravel() + 0)
        return (
            f"{self.arm_survey.robot}\n"
            f"  workspace {box}, within a reach of {limits.reach:.2f} m from the shoulder; the hand {hand}\n"
            f"  pushes    begin at {self.arm_touch.threshold:g} N; the action limit is {self.limit[0]:.2g} m"
        )
