"""The simulated arm in the browser, where a drag of the mouse is a push."""

import contextlib
import copy
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco.studio import messages, plugin, ux
from mujoco.studio.app import InitEvent, inputs
from mujoco.studio.dear_imgui import dear_imgui as imgui

from tutee.arrays import Array
from tutee.corrections.arms.simulated import SimulatedPanda
from tutee.corrections.prior import direction
from tutee.views.live import Viewer

HARDEST = np.array([22.0, 2.0])
"""The most that a mouse can do, in N and N m: about what a hand would."""
GRIP = 0.02
"""How near to the arm a click must be, as a share of the picture's height."""
LOADING, ABSENT = 15.0, 2.0
"""Seconds that a new tab is waited for, and seconds of silence after which it counts as gone."""


class _Hands(plugin.ViewerPlugin):  # type: ignore[misc]
    """Shows θ, and turns a drag that begins on the arm into Studio's spring on the hand."""

    def __init__(self, names: Sequence[str], hand: int, advice: str):
        self.names, self.theta, self._hand, self._advice = names, np.zeros(len(names)), hand, advice
        self._holding, self.seen_at = False, -np.inf

    @messages.handler  # type: ignore[untyped-decorator]
    def _clear_the_panels(self, event: InitEvent) -> None:
        config = event.app.config
        config.show_status_bar = config.show_view_gizmo = False

    @messages.handler  # type: ignore[untyped-decorator]
    def _drag(self, _: messages.UpdateEvent) -> None:
        viewer, io, self.seen_at = self.viewer, imgui.GetIO(), time.monotonic()
        width, height = max(io.DisplaySize.x, 1), max(io.DisplaySize.y, 1)
        scene = viewer.model, viewer.data, viewer.camera
        pulls, twists = (imgui.IsMouseDown(button) for button in (imgui.MouseButton.Left, imgui.MouseButton.Right))
        if not (pulls or twists):
            at = io.MousePos.x / width, io.MousePos.y / height
            is_inside = 0 <= min(at) <= max(at) <= 1
            body = inputs.pick_view(*scene, *at, width / height, viewer.vis_options, GRIP).body if is_inside else 0
            self._holding, viewer.perturb.active, viewer.perturb.select = 0 < body <= self._hand, 0, 0
        elif self._holding:
            kind = int(mujoco.mjtPertBit.mjPERT_TRANSLATE if pulls else mujoco.mjtPertBit.mjPERT_ROTATE)
            if viewer.perturb.active != kind:
                viewer.perturb.select, viewer.perturb.localpos = self._hand, np.zeros(3)
                ux.InitPerturb(*scene, viewer.perturb, kind)
            motion = getattr(mujoco.mjtMouse, f"mjMOUSE_{'MOVE' if pulls else 'ROTATE'}_{'H' if io.KeyShift else 'V'}")
            moved = io.MouseDelta.x / width, io.MouseDelta.y / height
            ux.MovePerturb(*scene, viewer.perturb, int(motion), *moved, width / height)
        if self._holding:
            # The camera stays still while the interface has the mouse.
            imgui.SetNextFrameWantCaptureMouse(True)
            imgui.SetMouseCursor(imgui.MouseCursor.Hand)

    @messages.handler  # type: ignore[untyped-decorator]
    def _draw(self, _: messages.BuildGuiEvent) -> None:
        imgui.SetNextWindowPos(imgui.Vec2(16, 48), imgui.Cond.FirstUseEver)
        imgui.Begin("What the robot thinks you want", flags=int(imgui.WindowFlags.AlwaysAutoResize))
        for name, weight, share in zip(self.names, self.theta, direction(self.theta), strict=True):
            imgui.ProgressBar(float(1 + share) / 2, imgui.Vec2(160, 0), f"{weight:+.2f}")
            imgui.SameLine()
            imgui.TextUnformatted(name)
        imgui.Separator()
        imgui.TextUnformatted(self._advice)
        imgui.End()


class Stage:
    """The browser gets a copy of the arm's state, and gives back forces alone, so no key in it can jolt the arm."""

    def __init__(self, arm: SimulatedPanda, names: Sequence[str], is_demo: bool):
        advice = "Drag the arm to push it; with Shift, along the table.\nDrag with the right button to twist the cup."
        self._arm, self._copy = arm, copy.copy(arm.data)
        self._hands = _Hands(names, arm.hand, "This is the ideal path." if is_demo else advice)
        self._handle: Any = None

    @contextlib.contextmanager
    def open(self, viewer: Viewer) -> Iterator[None]:
        with viewer.launch([self._hands]) as self._handle:
            # A tab that is opening is given time to load, so that the start is not missed.
            latest = time.monotonic() + LOADING * (viewer.browser and sys.stderr.isatty())
            while self._hands.seen_at < 0 and time.monotonic() < latest:
                self._handle.sync(self._arm.model, self._copy)
                time.sleep(0.05)
            self._offset = time.monotonic() - self._arm.clock()
            yield

    def show(self, path: Array, theta: Array) -> bool:
        """Draw the arm, take the mouse's forces, and keep to real time. False once the viewer is closed."""
        arm, shown = self._arm, self._copy
        arm.show(path)
        self._hands.theta = theta
        shown.time, shown.qpos[:], shown.qvel[:], shown.mocap_pos[:] = (
            arm.clock(),
            arm.data.qpos,
            arm.data.qvel,
            arm.data.mocap_pos,
        )
        self._handle.sync(arm.model, shown)
        # A tab that is closed in the middle of a drag never says that it let go.
        is_there = time.monotonic() - self._hands.seen_at < ABSENT
        halves = np.nan_to_num(shown.xfrc_applied).reshape(-1, 2, 3) * is_there
        shrink = np.minimum(1.0, HARDEST / np.maximum(np.linalg.norm(halves, axis=2), 1e-9))
        arm.data.xfrc_applied[:] = (halves * shrink[..., None]).reshape(-1, 6)
        ahead = arm.clock() + self._offset - time.monotonic()
        self._offset -= min(ahead, 0.0)
        time.sleep(max(ahead, 0.0))
        return bool(self._handle.is_running())
