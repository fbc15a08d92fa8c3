"""The live view's camera, which follows a robot, and its keyboard, which drives one."""

import numpy as np
from mujoco.studio.dear_imgui import dear_imgui as imgui

from tutee.contracts import Live
from tutee.views.pointing import Pointer
from tutee.views.tab import Panel

EASING = 0.1
"""The share of the way to its goal that the camera and the command move in each frame."""
DRIVING = "The up and down arrows walk. Left and right turn, or step aside with Shift."
KEYS = "Space pauses. The keys − and = slow down and speed up."
CAMERA = "Drag to turn the camera, drag with the right button to move it, and scroll to zoom."
COMMANDS = "forward (m/s)", "left (m/s)", "turn (rad/s)"


class Driver(Pointer):
    def __init__(self, live: Live):
        super().__init__()
        self._follow, self._stick = live.follow, live.joystick

    def update(self) -> None:
        viewer, key = self.viewer, imgui.Key
        if self._follow is not None:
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

    def panel(self, title: str, is_paused: bool, speed: float) -> Panel:
        """What is playing, the command if there is one, and the keys."""
        state, bars = "Paused." if is_paused else f"Playing at {speed:.0%} of real time.", []
        if self._stick:
            for name, value, most in zip(COMMANDS, self._stick.command.tolist(), self._stick.limits, strict=True):
                bars.append((name, value / float(most or 1), f"{value:+.2f}"))
        return Panel(title, [state, DRIVING if self._stick else KEYS], bars, [CAMERA], {"finish": "Finish"})
