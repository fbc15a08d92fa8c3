"""What the live views share on the viewer's thread: whether a tab is looking, and what its mouse points at."""

import time

import numpy as np
from mujoco.studio import messages, plugin
from mujoco.studio.app import inputs
from mujoco.studio.dear_imgui import dear_imgui as imgui

GRIP = 0.02
"""How near to the arm a click must be, as a share of the picture's height."""
ABSENT = 2.0
"""Seconds of silence after which a tab counts as gone."""
NARROW = 600
"""Pixels. In a window no wider than this, the panel lies below the scene, as tab.html has it."""


class Pointer(plugin.ViewerPlugin):  # type: ignore[misc]
    """Calls :meth:`update` for each frame that a tab draws.

    Attributes:
        seen_at: the time of the latest such frame.
        is_holding: whether the mouse is on the arm, or in a drag that began there.
    """

    def __init__(self) -> None:
        self.seen_at, self.is_holding = -np.inf, False

    @property
    def is_watched(self) -> bool:
        return bool(time.monotonic() - self.seen_at < ABSENT)

    @messages.handler  # type: ignore[untyped-decorator]
    def _on_frame(self, _: messages.UpdateEvent) -> None:
        # Studio shows an empty model until it is sent one.
        if self.viewer.model.nbody == 1:
            return
        if self.seen_at < 0:
            self._fit_camera()
        self.seen_at = time.monotonic()
        self.update()
        if self.is_holding:
            # The camera stays still while the interface has the mouse.
            imgui.SetNextFrameWantCaptureMouse(True)
            imgui.SetMouseCursor(imgui.MouseCursor.Hand)

    def _fit_camera(self) -> None:
        """In an upright window, step back so that the scene fits across it, and lift the scene above the panel."""
        camera, (width, height) = self.viewer.camera, self.window()
        camera.distance *= np.clip(height / width, 1, 2.2)
        camera.lookat[2] -= 0.14 * camera.distance * (width <= min(NARROW, height))

    def update(self) -> None:
        """Answer the mouse and the keys."""

    def window(self) -> tuple[float, float]:
        """Its width and height, in pixels."""
        size = imgui.GetIO().DisplaySize
        return max(size.x, 1), max(size.y, 1)

    def buttons(self, hand: int) -> tuple[bool, bool]:
        """Whether the left and the right button are dragging the arm that carries this body."""
        left, right = (imgui.IsMouseDown(button) for button in (imgui.MouseButton.Left, imgui.MouseButton.Right))
        if not (left or right):
            self.is_holding = self._points_at(hand)
        return left and self.is_holding, right and self.is_holding

    def _points_at(self, hand: int) -> bool:
        viewer, mouse, (width, height) = self.viewer, imgui.GetIO().MousePos, self.window()
        at = mouse.x / width, mouse.y / height
        if not 0 <= min(at) <= max(at) <= 1 or imgui.IsWindowHovered(int(imgui.HoveredFlags.AnyWindow)):
            return False
        scene = viewer.model, viewer.data, viewer.camera
        body = inputs.pick_view(*scene, *at, width / height, viewer.vis_options, GRIP).body
        return bool(body > 0 and viewer.model.body_rootid[body] == viewer.model.body_rootid[hand])
