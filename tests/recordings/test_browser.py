"""Demonstrating by hand, with a real browser's mouse and keys."""

from pathlib import Path

import numpy as np
import pytest
from toys import free_port, until, visited

import tutee
from tutee.render.camera import Camera
from tutee.tasks.lift import Lift

# The browser draws in software, so the window is small.
WIDTH, HEIGHT = 760, 260


class Visitor:
    """Sees the bench's state, as a person sees the screen, but acts only through the page."""

    def __init__(self, page, bench):
        self.page, self.arm, self.hands = page, bench._arm, bench._lead
        self.camera = Camera(self.arm.task.scene.model, self.arm.task.view, WIDTH, HEIGHT)

    def pixel(self, point):
        return self.camera.project(np.array([point]))[0]

    def frames(self, count=2):
        for _ in range(count):
            until(lambda before=self.hands.seen_at: self.hands.seen_at > before)

    def drag(self, pixels, button="left", shift=False):
        mouse, keyboard = self.page.mouse, self.page.keyboard
        start = self.pixel(self.arm.hand[:3] + np.array([0, 0, 0.08]))
        mouse.move(*start)
        self.frames()
        until(lambda: self.hands.is_holding)
        keyboard.down("Shift") if shift else None
        mouse.down(button=button)
        self.frames()
        mouse.move(*start + pixels)
        self.frames()
        mouse.up(button=button)
        keyboard.up("Shift")
        until(lambda: self.arm.is_over or np.abs(self.arm.goal - self.arm.hand)[:3].max() < 0.004)

    def lead(self, point, shift=False):
        self.drag(self.pixel(point) - self.pixel(self.arm.goal[:3]), shift=shift)

    def lift_the_cube(self):
        arm, cube = self.arm, self.arm.sim.qpos[0, -7:-4].copy()
        self.lead([*cube[:2], arm.hand[2]], shift=True)
        self.drag([arm.task._misalignment(arm.sim)[0] / (2 * np.pi) * HEIGHT, 0], "right")
        self.lead([*cube[:2], arm.hand[2]], shift=True)
        self.lead(cube + np.array([0, 0, 0.02]))
        self.lead(cube)
        assert np.linalg.norm(arm.hand[:3] - cube) < 0.01
        self.page.keyboard.press("Space")
        until(lambda: arm.task.opening(arm.sim)[0] < 0.7)
        self.lead(cube + np.array([0, 0, 0.1]))
        self.page.keyboard.down("w")
        until(lambda: arm.is_over)
        self.page.keyboard.up("w")


@pytest.mark.slow
def test_a_mouse_takes_over_from_a_policy_and_lifts_the_cube(monkeypatch):
    from tutee.views.workbench import Workbench

    benches, port, make = [], free_port(), Workbench.__init__
    monkeypatch.setattr(Workbench, "__init__", lambda self, *more: (make(self, *more), benches.append(self))[0])
    # This policy only holds the hand where it is, with the gripper open.
    monkeypatch.setattr(tutee.Run, "actor", lambda *_: lambda seen: [0, 0, 0, 0, 1])
    monkeypatch.setattr(Lift, "horizon", 2000)
    run = tutee.train("lift", "bc", steps=1, demo_episodes=1, episodes=1, report=False, progress=False)

    def visit(new_tab):
        page = new_tab()
        visitor, arm = Visitor(page, benches[0]), benches[0]._arm
        until(lambda: arm.steps > 2)
        first = arm.sim.qpos[0, -7:-5].copy()
        page.get_by_role("button", name="Discard").dispatch_event("click")
        until(lambda: np.linalg.norm(arm.sim.qpos[0, -7:-5] - first) > 0.01 and arm.steps > 2)
        # The panel is folded, since it would cover part of so small a window.
        page.locator("#tutee").evaluate("panel => (panel.open = false)")
        visitor.lift_the_cube()
        until(Path("mine/episode-0002.npz").exists)
        page.keyboard.press("Enter")
        page.get_by_text(f"The episodes that you kept are in {Path('mine').absolute()}").wait_for()

    with visited(visit, port, WIDTH, HEIGHT):
        made = tutee.demonstrate("lift", run=run, out="mine", episodes=1, port=port, slowdown=1, progress=False)
    assert made.files == [Path("mine/episode-0002.npz")] == list(Path("mine").glob("*.npz"))
    saved = np.load(made.files[0])
    marks = saved["interventions"]
    assert saved["rewards"][-1] == 1 and saved["terminations"][-1] and saved["actions"][-1, -1] == 0
    assert not marks[:3].any() and marks[marks.argmax() :].all() and not saved["actions"][~marks, :4].any()
    # However slow the browser was, the person's part would fit the task's own time limit.
    assert marks.sum() < 60
