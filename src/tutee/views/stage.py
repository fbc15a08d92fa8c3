"""The simulated arm in the browser, where a drag of the mouse is a push."""

import contextlib
import copy
import sys
import time
from collections.abc import Iterator, Sequence

import mujoco
import numpy as np
from mujoco.studio import ux
from mujoco.studio.dear_imgui import dear_imgui as imgui

from tutee.arrays import Array
from tutee.corrections import ArmTask
from tutee.corrections.arms.simulated import SimulatedArm
from tutee.corrections.prior import direction
from tutee.views.live import Viewer
from tutee.views.pointing import Pointer
from tutee.views.tab import Panel, Tab

HARDEST = np.array([2.75, 2.5])
"""The most force and torque that a mouse can give, in push thresholds: about what a hand would."""
LOADING = 15.0
"""Seconds that a tab is given to load, once tutee has opened it."""
BEADS = "The blue beads are the path that the arm now plans."
BARS = "Each bar shows how much it thinks you want (right) or dislike (left) something."


class _Hands(Pointer):
    """Turns a drag that begins on the arm into Studio's spring on the hand."""

    def __init__(self, hand: int):
        super().__init__()
        self._hand = hand

    def update(self) -> None:
        viewer, io, (width, height) = self.viewer, imgui.GetIO(), self.window()
        scene, (pulls, twists) = (viewer.model, viewer.data, viewer.camera), self.buttons(self._hand)
        if not (pulls or twists):
            viewer.perturb.active = viewer.perturb.select = 0
            return
        kind = int(mujoco.mjtPertBit.mjPERT_TRANSLATE if pulls else mujoco.mjtPertBit.mjPERT_ROTATE)
        if viewer.perturb.active != kind:
            viewer.perturb.select, viewer.perturb.localpos = self._hand, np.zeros(3)
            ux.InitPerturb(*scene, viewer.perturb, kind)
        motion = getattr(mujoco.mjtMouse, f"mjMOUSE_{'MOVE' if pulls else 'ROTATE'}_{'H' if io.KeyShift else 'V'}")
        moved = io.MouseDelta.x / width, io.MouseDelta.y / height
        ux.MovePerturb(*scene, viewer.perturb, int(motion), *moved, width / height)


class Stage:
    """The browser gets a copy of the arm's state, and gives back forces alone, so no key in it can jolt the arm."""

    def __init__(self, arm: SimulatedArm, task: ArmTask, is_demo: bool):
        self._arm, self._copy, self._hands = arm, copy.copy(arm.data), _Hands(arm.hand)
        self._names, self._hardest = task.problem.names, HARDEST * task.arm_touch.threshold * task.arm_touch.levers[::3]
        twisting = " The right button twists the hand." * (task.problem.size > 3)
        self._title, self._lead = "Lesson", [task.instruction()]
        self._advice = [f"{BEADS} {BARS}", f"Drag the arm to push it; with Shift, along the table.{twisting}"]
        if is_demo:
            self._title, self._advice = "The ideal path", ["The blue beads are the path that you will try to teach."]
        farewell = ["Nothing was recorded."]
        self._tab = Tab(Panel(self._title, self._lead, notes=["The scene is loading."], farewell=farewell))

    @contextlib.contextmanager
    def open(self, viewer: Viewer, patience: float | None) -> Iterator[bool]:
        """Serve the page and wait for a tab, for so many seconds at most. Gives whether one came."""
        with viewer.launch(self._tab, self._hands) as self._handle:
            latest = time.monotonic() + max(patience or np.inf, LOADING * (viewer.browser and sys.stderr.isatty()))
            while self._hands.seen_at < 0 and time.monotonic() < latest and self._handle.is_running():
                self._handle.sync(self._arm.model, self._copy)
                time.sleep(0.05)
            self._offset = time.monotonic() - self._arm.clock()
            yield self._hands.seen_at > 0

    def show(self, path: Array, theta: Array, status: Sequence[str]) -> bool:
        """Draw the arm, take the mouse's forces, and keep to real time. False once the person has finished.

        The ``status`` stays on the page afterwards.
        """
        arm, shown = self._arm, self._copy
        arm.show(path)
        lengths, values = direction(theta).tolist(), (f"{weight:+.2f}" for weight in theta)
        bars, notes = list(zip(self._names, lengths, values, strict=True)), [*self._advice, *status[:1]]
        self._tab.panel = Panel(self._title, self._lead, bars, notes, {"finish": "Finish"}, status)
        shown.time, shown.mocap_pos[:] = arm.clock(), arm.data.mocap_pos
        shown.qpos[:], shown.qvel[:] = arm.data.qpos, arm.data.qvel
        self._handle.sync(arm.model, shown)
        # A tab that is closed in the middle of a drag never says that it let go.
        halves = np.nan_to_num(shown.xfrc_applied[arm.hand]).reshape(2, 3) * self._hands.is_watched
        shrink = np.minimum(1.0, self._hardest / np.maximum(np.linalg.norm(halves, axis=1), 1e-9))
        arm.push((halves * shrink[:, None]).ravel())
        ahead = arm.clock() + self._offset - time.monotonic()
        self._offset -= min(ahead, 0.0)
        time.sleep(max(ahead, 0.0))
        return bool(self._handle.is_running()) and self._tab.pressed.empty()
