"""The live view's camera, which follows a robot, and its keyboard, which drives one."""

import numpy as np
from mujoco.studio import messages, plugin
from mujoco.studio.dear_imgui import dear_imgui as imgui

from tutee.contracts import Live

EASING = 0.1
"""The share of the way to its goal that the camera and the command move in each frame."""
ADVICE = "Up and down arrows: walk.\nLeft and right: turn; with Shift, step aside."


class Driver(plugin.ViewerPlugin):  # type: ignore[misc]
    def __init__(self, live: Live):
        self._follow, self._stick = live.follow, live.joystick

    @messages.handler  # type: ignore[untyped-decorator]
    def _update(self, _: messages.UpdateEvent) -> None:
        viewer, key = self.viewer, imgui.Key
        if self._follow is not None and viewer.model.nbody > 1:
            viewer.camera.lookat[:] += EASING * (viewer.data.body(self._follow).xpos - viewer.camera.lookat)
        if self._stick:
            ahead = imgui.IsKeyDown(key.UpArrow) - imgui.IsKeyDown(key.DownArrow)
            left = imgui.IsKeyDown(key.LeftArrow) - imgui.IsKeyDown(key.RightArrow)
            wanted = np.multiply([ahead, left, 0] if imgui.GetIO().KeyShift else [ahead, 0, left], self._stick.limits)
            command = self._stick.command + EASING * (wanted - self._stick.command)
            # A robot stands still only for a command of exactly zero.
            self._stick.command[:] = np.where(np.abs(wanted - command) < 0.05, wanted, command)
            # Studio would take the side arrows for steps through its history.
            imgui.SetNextFrameWantCaptureKeyboard(bool(left) or not imgui.IsKeyDown(key.Tab))

    @messages.handler  # type: ignore[untyped-decorator]
    def _draw(self, _: messages.BuildGuiEvent) -> None:
        if self._stick:
            imgui.SetNextWindowPos(imgui.Vec2(16, 48), imgui.Cond.FirstUseEver)
            imgui.Begin("Drive", flags=int(imgui.WindowFlags.AlwaysAutoResize) | int(imgui.WindowFlags.NoNav))
            imgui.TextUnformatted("{:+.2f} m/s forward\n{:+.2f} m/s left\n{:+.2f} rad/s".format(*self._stick.command))
            imgui.Separator()
            imgui.TextUnformatted(ADVICE)
            imgui.End()
