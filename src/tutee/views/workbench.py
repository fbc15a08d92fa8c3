"""An arm in the browser, whose hand follows the mouse."""

import contextlib
import queue
import time
from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco.studio import messages, plugin
from mujoco.studio.app import InitEvent, inputs
from mujoco.studio.dear_imgui import dear_imgui as imgui

from tutee.arrays import Array
from tutee.imitation.teleoperation import Gesture, Key, Teleoperation
from tutee.render.view import View
from tutee.robots.robot import TIP
from tutee.views.live import Viewer
from tutee.views.stage import ABSENT, GRIP

RESTING, BETWEEN = 0.3, 1.0
"""Seconds: after which a mouse that has not moved is at rest, and for which a policy waits before each episode."""
TURN = 2 * np.pi
"""Radians for a drag as long as the window is high."""
LEAST_SLOPE = 0.35
"""A view that is flatter or steeper than this sine moves the goal no faster for it."""
MAGENTA = np.array([1, 0.2, 0.8, 0.8], np.float32)
BUTTONS: dict[Key, tuple[str, str]] = {
    "grip": ("Gripper", "Space"),
    "swap": ("Policy or you", "P"),
    "keep": ("Keep", "Enter"),
    "discard": ("Discard", "Backspace"),
    "finish": ("Finish", "Escape"),
}
"""Each one's label, and its key."""


def dragged(view: View, fovy: float, at: Array, across: float, down: float, is_level: bool) -> Array:
    """How a point moves to stay under the mouse, which has moved by shares of the window's height.

    It stays in the upright plane that faces the camera, or with ``is_level`` at its height. ``fovy`` is in degrees.
    """
    right, below, forward = view.axes()
    span = 2 * np.tan(np.radians(fovy) / 2) * (view.distance + (at - view.target) @ forward)
    axis = np.cross([0, 0, 1], right) if is_level else np.array([0.0, 0.0, 1.0])
    slope = axis @ below
    return np.asarray(span * (across * right + down * axis / np.copysign(max(abs(slope), LEAST_SLOPE), slope)))


class _Panel(plugin.ViewerPlugin):  # type: ignore[misc]
    """Runs on the viewer's thread. It puts each drag and each key in a queue, and draws what it is given."""

    def __init__(self, arm: Teleoperation):
        self.drags, self.keys = queue.SimpleQueue[Array](), queue.SimpleQueue[Key]()
        self.caption, self.goal, self.waits, self.is_holding = "", arm.goal, False, False
        self.seen_at = self.moved_at = -np.inf
        model, self._turns = arm.task.scene.model, arm.has_gripper
        self._root, self._size = model.body_rootid[model.site(TIP).bodyid[0]], 0.015 * arm.task.arm.reach
        lacking = {"grip": not arm.has_gripper, "swap": not arm.has_policy}
        self._buttons = {key: one for key, one in BUTTONS.items() if not lacking.get(key)}

    @messages.handler  # type: ignore[untyped-decorator]
    def _clear_the_panels(self, event: InitEvent) -> None:
        event.app.config.show_status_bar = event.app.config.show_view_gizmo = False

    @messages.handler  # type: ignore[untyped-decorator]
    def _update(self, _: messages.UpdateEvent) -> None:
        viewer, io, self.seen_at = self.viewer, imgui.GetIO(), time.monotonic()
        # Studio has uses of its own for these keys.
        imgui.SetNextFrameWantCaptureKeyboard(True)
        self.waits = imgui.IsKeyDown(imgui.Key.W)
        moves, turns = (imgui.IsMouseDown(button) for button in (imgui.MouseButton.Left, imgui.MouseButton.Right))
        if not (moves or turns):
            self.is_holding = self._points_at_the_arm()
        elif self.is_holding:
            across, down = np.array([io.MouseDelta.x, io.MouseDelta.y]) / max(io.DisplaySize.y, 1)
            camera, fovy = viewer.camera, viewer.model.vis.global_.fovy
            view = View(tuple(camera.lookat), camera.distance, camera.azimuth, camera.elevation)
            shift = dragged(view, fovy, self.goal[:3], across, down, io.KeyShift)
            if across or down or imgui.IsMouseClicked(imgui.MouseButton.Left):
                self.moved_at = self.seen_at
                self.drags.put(np.append(shift, 0) if moves else np.array([0, 0, 0, TURN * across * self._turns]))
        if self.is_holding:
            # The camera stays still while the interface has the mouse.
            imgui.SetNextFrameWantCaptureMouse(True)
            imgui.SetMouseCursor(imgui.MouseCursor.Hand)
        viewer.extra_geoms[:] = self._marker()

    def _points_at_the_arm(self) -> bool:
        viewer, io = self.viewer, imgui.GetIO()
        size = np.maximum([io.DisplaySize.x, io.DisplaySize.y], 1)
        at = [io.MousePos.x, io.MousePos.y] / size
        if not 0 <= min(at) <= max(at) <= 1 or imgui.IsWindowHovered(int(imgui.HoveredFlags.AnyWindow)):
            return False
        scene = viewer.model, viewer.data, viewer.camera
        body = inputs.pick_view(*scene, *at, size[0] / size[1], viewer.vis_options, GRIP).body
        return bool(body > 0 and viewer.model.body_rootid[body] == self._root)

    def _marker(self) -> list[mujoco.MjvGeom]:
        """A line from the goal to the floor, which shows its depth, and a bar along which the fingers will close."""
        at, yaw = self.goal[:3], self.goal[3]
        bar = self._size * np.array([np.cos(yaw), np.sin(yaw), 0]) * (3 if self._turns else 0.01)
        geoms, capsule = [mujoco.MjvGeom(), mujoco.MjvGeom()], int(mujoco.mjtGeom.mjGEOM_CAPSULE)
        lines = (0.15, at, at * [1, 1, 0]), (0.3 if self._turns else 0.7, at - bar, at + bar)
        for geom, (width, *ends) in zip(geoms, lines, strict=True):
            mujoco.mjv_initGeom(geom, capsule, np.zeros(3), np.zeros(3), np.eye(3).ravel(), MAGENTA)
            geom.emission = 1
            mujoco.mjv_connector(geom, capsule, width * self._size, *ends)
        return geoms

    @messages.handler  # type: ignore[untyped-decorator]
    def _draw(self, _: messages.BuildGuiEvent) -> None:
        imgui.SetNextWindowPos(imgui.Vec2(16, 48), imgui.Cond.FirstUseEver)
        imgui.Begin("Demonstrate", flags=int(imgui.WindowFlags.AlwaysAutoResize) | int(imgui.WindowFlags.NoNav))
        imgui.TextUnformatted(self.caption)
        imgui.Separator()
        for key, (label, name) in self._buttons.items():
            if imgui.Button(f"{label} ({name})") | imgui.IsKeyPressed(getattr(imgui.Key, name), False):
                self.keys.put(key)
        imgui.Separator()
        turning = "\nThe right button turns it." * self._turns
        imgui.TextUnformatted(f"Drag the arm to lead its hand;\nwith Shift, along the table.{turning}")
        imgui.TextUnformatted("Hold W to let time pass.")
        imgui.End()


class Workbench:
    """A person at a browser. That gets only poses, so nothing in Studio's own menus can change an episode."""

    def __init__(self, arm: Teleoperation, slowdown: float):
        self._arm, self._scene, self._panel = arm, arm.task.scene, _Panel(arm)
        self._data, self._period = mujoco.MjData(self._scene.model), slowdown * arm.task.period
        self._due = 0.0

    @contextlib.contextmanager
    def open(self, viewer: Viewer) -> Iterator["Workbench"]:
        model, view = self._scene.model, self._scene.view
        (view if isinstance(view, View) else View.default(model)).make_default(model)
        with viewer.launch([self._panel]) as self._handle:
            yield self

    def gesture(self, caption: str) -> Gesture:
        """Show the arm for one step's time, and longer while no tab is looking."""
        arm, panel = self._arm, self._panel
        self._due += BETWEEN * (arm.policy_drives and not arm.steps)
        panel.caption, drags = caption, list[Array]()
        while True:
            drags += [panel.drags.get() for _ in range(panel.drags.qsize())]
            panel.goal = panel.goal if arm.is_over else arm.goal + sum(drags)
            self._scene.place(self._data, arm.pose)
            self._handle.sync(self._scene.model, self._data)
            if not self._handle.is_running():
                return Gesture(keys=("finish",))
            if (now := time.monotonic()) >= self._due and now - panel.seen_at < ABSENT:
                break
            time.sleep(0.02)
        # A mouse that has only just stopped must not take the arm back from the policy.
        is_moving = bool(drags) or (now - panel.moved_at < RESTING and not arm.policy_drives)
        self._due, keys = now + self._period, tuple(panel.keys.get() for _ in range(panel.keys.qsize()))
        return Gesture(sum(drags, np.zeros(4)) if is_moving and "swap" not in keys else None, panel.waits, keys)
