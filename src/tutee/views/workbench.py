"""An arm in the browser, whose hand follows the mouse."""

import contextlib
import queue
import time
from collections.abc import Iterator, Sequence
from typing import cast

import msgspec
import mujoco
import numpy as np
from mujoco.studio.dear_imgui import dear_imgui as imgui

from tutee.arrays import Array
from tutee.imitation.teleoperation import Gesture, Key, Teleoperation
from tutee.render.view import View
from tutee.robots.robot import TIP
from tutee.views.live import Viewer
from tutee.views.pointing import Pointer
from tutee.views.tab import Panel, Tab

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


class _Lead(Pointer):
    """Runs on the viewer's thread. It puts each drag and each of its ``keys`` in a queue, and marks the goal."""

    def __init__(self, arm: Teleoperation, keys: Sequence[Key], pressed: queue.SimpleQueue[str]):
        super().__init__()
        self.drags, self._keys, self._pressed = queue.SimpleQueue[Array](), keys, pressed
        self.goal, self.waits, self.moved_at, self._turns = arm.goal, False, -np.inf, arm.has_gripper
        self._hand, self._size = arm.task.scene.model.site(TIP).bodyid[0], 0.015 * arm.task.arm.reach

    def update(self) -> None:
        viewer, io = self.viewer, imgui.GetIO()
        # Studio has uses of its own for these keys.
        imgui.SetNextFrameWantCaptureKeyboard(True)
        self.waits = imgui.IsKeyDown(imgui.Key.W)
        for key in self._keys:
            if imgui.IsKeyPressed(getattr(imgui.Key, BUTTONS[key][1]), False):
                self._pressed.put(key)
        moves, turns = self.buttons(self._hand)
        if moves or turns:
            across, down = np.array([io.MouseDelta.x, io.MouseDelta.y]) / self.window()[1]
            camera, fovy = viewer.camera, viewer.model.vis.global_.fovy
            view = View(tuple(camera.lookat), camera.distance, camera.azimuth, camera.elevation)
            shift = dragged(view, fovy, self.goal[:3], across, down, io.KeyShift)
            if across or down or imgui.IsMouseClicked(imgui.MouseButton.Left):
                self.moved_at = self.seen_at
                self.drags.put(np.append(shift, 0) if moves else np.array([0, 0, 0, TURN * across * self._turns]))
        viewer.extra_geoms[:] = self._marker()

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


class Workbench:
    """A person at a browser. That gets only poses, so nothing in Studio's own menus can change an episode."""

    def __init__(self, arm: Teleoperation, slowdown: float, farewell: str):
        lacking = {"grip": not arm.has_gripper, "swap": not arm.has_policy}
        keys = [key for key in BUTTONS if not lacking.get(key)]
        turning = " The right button turns it." * arm.has_gripper
        notes = f"Drag the arm to lead its hand; with Shift, along the table.{turning}", "Hold W to let time pass."
        buttons: dict[str, str] = {key: "{} ({})".format(*BUTTONS[key]) for key in keys}
        self._tab = Tab(Panel("Demonstrate", notes=notes, buttons=buttons, farewell=[farewell]))
        self._arm, self._scene, self._lead = arm, arm.task.scene, _Lead(arm, keys, self._tab.pressed)
        self._data, self._period = mujoco.MjData(self._scene.model), slowdown * arm.task.period
        self._due = 0.0

    @contextlib.contextmanager
    def open(self, viewer: Viewer) -> Iterator["Workbench"]:
        model, view = self._scene.model, self._scene.view
        (view if isinstance(view, View) else View.default(model)).make_default(model)
        with viewer.launch(self._tab, self._lead) as self._handle:
            yield self

    def gesture(self, caption: str) -> Gesture:
        """Show the arm for one step's time, and longer while no tab is looking."""
        arm, lead, pressed = self._arm, self._lead, self._tab.pressed
        self._due += BETWEEN * (arm.policy_drives and not arm.steps)
        self._tab.panel, drags = msgspec.structs.replace(self._tab.panel, lead=[caption]), list[Array]()
        while True:
            drags += [lead.drags.get() for _ in range(lead.drags.qsize())]
            lead.goal = lead.goal if arm.is_over else arm.goal + sum(drags)
            self._scene.place(self._data, arm.pose)
            self._handle.sync(self._scene.model, self._data)
            if not self._handle.is_running():
                return Gesture(keys=("finish",))
            if (now := time.monotonic()) >= self._due and lead.is_watched:
                break
            time.sleep(0.02)
        # A mouse that has only just stopped must not take the arm back from the policy.
        is_moving = bool(drags) or (now - lead.moved_at < RESTING and not arm.policy_drives)
        self._due, keys = now + self._period, tuple(cast(Key, pressed.get()) for _ in range(pressed.qsize()))
        return Gesture(sum(drags, np.zeros(4)) if is_moving and "swap" not in keys else None, lead.waits, keys)
