"""A MuJoCo task whose model is a robot's own file."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from tutee.errors import InputError
from tutee.robots import Robot
from tutee.robots.digest import digest
from tutee.robots.robot import STANCE
from tutee.settings import setting
from tutee.sim.mujoco.simulation import beside_task
from tutee.sim.mujoco.task import MujocoTask


class RobotTask(MujocoTask):
    """Episodes start in the robot's stance."""

    robot: str | None = setting(None, "the robot's URDF or MJCF (default: the task's own)", path=True)
    stance: tuple[float, ...] | None = setting(
        None, "each servo's first angle, or one leg's for all (default: the file's keyframe, or found)"
    )
    kp: tuple[float, ...] | None = setting(None, "the servos' stiffness: one, or one each (default: found)", above=0)
    kd: tuple[float, ...] | None = setting(None, "the servos' damping: one, or one each (default: found)", low=0)

    keyframe = STANCE
    robot_settings: ClassVar[tuple[str, ...]] = ("robot", "stance", "kp", "kd")
    robot_file: ClassVar[str | Path | None] = None
    """The robot to use without ``--robot``. A relative path starts at the task's own file."""

    @property
    def robot_choices(self) -> dict[str, Any]:
        """The keywords that :class:`Robot` is given."""
        return {"stance": self.stance, "kp": self.kp, "kd": self.kd}

    @functools.cached_property
    def machine(self) -> Robot:
        """The robot, with all that was found in its file."""
        if self.robot is None and self.robot_file is None:
            raise InputError(f"{type(self).__name__} has no robot. Give a URDF or an MJCF with --robot.")
        path = Path(self.robot) if self.robot else beside_task(type(self), "robot_file") / str(self.robot_file)
        read = functools.partial(_read, path.absolute(), **self.robot_choices)
        if not read().is_current:
            _read.cache_clear()
        return read()

    def model(self) -> Robot:
        return self.machine

    @property
    def onnx_metadata(self) -> Mapping[str, Any]:
        return {"joints": self.machine.servos.names}

    def fingerprints(self) -> Mapping[str, str]:
        # The compiled model holds what solvers found, whose last digits differ between machines and libraries.
        return {"model": digest(self.assets())}

    def findings(self) -> str:
        return str(self.machine)


# A task is copied whenever one of its settings changes, and its meshes take seconds to read.
_read = functools.lru_cache(maxsize=4)(Robot)
