"""A real Franka arm, through franky. It has been run against the franky-sim simulator, and never on hardware."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.corrections.arms.interface import STIFFNESS, TWIST_STIFFNESS, Arm, Reading, pose_of, rotation_of
from tutee.errors import InputError, RunError, import_extra

COLLISION_TORQUES, COLLISION_FORCE = (40.0, 40.0, 40.0, 40.0, 10.0, 10.0, 10.0), 60.0
"""The arm's own reflex stops it above these, in N m and N. The first four joints bear 87 N m, and the wrist's 12."""
_HALF = 0.5**0.5
HAND = np.array([[_HALF, _HALF, 0, 0], [-_HALF, _HALF, 0, 0], [0, 0, 1, 0.1034], [0, 0, 0, 1]])
"""The Franka Hand's frame in the flange's. The default workspace, and the meaning of "upright", are for this one."""
JOINT_RANGES = np.array(
    [(-2.74, 2.74), (-1.76, 1.76), (-2.89, 2.89), (-3.04, -0.16), (-2.8, 2.8), (0.55, 3.75), (-2.89, 2.89)]
)
"""Within the limits of both the Panda and the FR3."""


class Franka(Arm):
    """Connecting moves nothing. The first command starts franky's impedance controller, which runs at 1 kHz.

    Args:
        address: of the arm's control box. There is no default.
        realtime: insist on a real-time kernel, as a real arm needs.
        tool: the end effector's frame in the flange's, 4 × 4, which must be the one that is set in Desk.
    """

    def __init__(self, address: str, realtime: bool = True, tool: Array = HAND):
        if not address.strip():
            raise InputError("The arm's address is empty. Give that of its control box.")
        self._franky: Any = import_extra("franky", "franka")
        franky, self._lock = self._franky, threading.Lock()
        self._tracker: Any = None
        self._is_stopped = False
        try:
            self._robot = franky.Robot(
                address,
                default_torque_threshold=min(COLLISION_TORQUES),
                default_force_threshold=COLLISION_FORCE,
                realtime_config=franky.RealtimeConfig.Enforce if realtime else franky.RealtimeConfig.Ignore,
            )
        except franky.IncompatibleVersionException as error:
            raise InputError(
                f"This build of franky does not match the arm's firmware ({error}). The wheel on PyPI is for the FR3; "
                "a Panda needs franky built against libfranka 0.9.2. Nothing was moved."
            ) from None
        except franky.RealtimeException as error:
            raise InputError(
                f"A Franka needs a real-time kernel, and the right to use it ({error}). "
                "For a simulator of one, give --no-realtime."
            ) from None
        except franky.ModelException as error:
            raise InputError(
                f"The Franka at {address} did not give its dynamic model ({error}). Check that this build of franky "
                "suits its firmware, and that the temporary folder can be written and run from. Nothing was moved."
            ) from None
        except self._failures() as error:
            raise InputError(
                f"No Franka answers at {address} ({error}). Check the address, and that FCI is active in Desk."
            ) from None
        with self._faults():
            mounted = np.asarray(self._robot.state.F_T_EE.matrix)
            if np.shape(tool) != (4, 4) or not np.allclose(mounted, tool, atol=2e-3):
                raise InputError(
                    f"Desk puts the end effector at {mounted[:3, 3].round(4)} m from the flange, in another frame than "
                    "expected, so the workspace's limits would not protect it. Select the Franka Hand in Desk, or give "
                    "your tool's frame as Franka(address, tool=...) with Limits to suit. Nothing was moved."
                )
            self._robot.set_collision_behavior(COLLISION_TORQUES, (COLLISION_FORCE,) * 6)

    def read(self) -> Reading:
        with self._faults():
            if self._tracker and not self._tracker.is_running and not self._is_stopped:
                # This raises whatever ended the motion.
                self._robot.join_motion()
                raise RunError("The Franka's controller has stopped. Look at Desk, and start again.")
            state = self._robot.state
        frame = state.O_T_EE.matrix
        # libfranka gives the wrench that the arm puts on the world, with its torque about the base's origin.
        force, torque = -np.reshape(state.O_F_ext_hat_K, (2, 3))
        return Reading(pose_of(frame[:3, 3], frame[:3, :3]), np.append(force, torque - np.cross(frame[:3, 3], force)))

    def command(self, pose: Array) -> None:
        franky, frame = self._franky, np.eye(4)
        frame[:3, :3], frame[:3, 3] = rotation_of(pose), pose[:3]
        with self._lock, self._faults():
            if self._is_stopped:
                raise RunError("The Franka was stopped, and takes no more commands.")
            if self._tracker is None:
                self._tracker = franky.CartesianImpedanceTracker(
                    self._robot,
                    translational_stiffness=STIFFNESS,
                    rotational_stiffness=TWIST_STIFFNESS,
                    posture_task=franky.PostureTask(self._robot.current_joint_positions, 3.0),
                    lower_joint_limits=JOINT_RANGES[:, 0],
                    upper_joint_limits=JOINT_RANGES[:, 1],
                )
            self._tracker.set_target(franky.Affine(frame))

    def stop(self) -> None:
        with self._lock, self._faults():
            if self._is_stopped:
                return
            self._is_stopped = True
            if self._tracker:
                self._tracker.stop()
            elif self._robot.is_in_control:
                # An interruption came while the controller was starting.
                self._robot.stop()

    def _failures(self) -> tuple[type[Exception], ...]:
        """franky's exceptions, which share no base class in Python, although they do in libfranka."""
        return tuple(one for one in vars(self._franky).values() if isinstance(one, type) and issubclass(one, Exception))

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except self._failures() as error:
            raise RunError(
                f"The Franka stopped: {error}. Clear the fault, in Desk or with franky's recover_from_errors, "
                "and start again."
            ) from error
