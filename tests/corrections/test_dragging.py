import _thread
import shutil
import socket
import threading
import time

import numpy as np
import pytest
from toys import chromium, is_listening

import tutee
from tutee.corrections import Learner
from tutee.corrections.arms.simulated import BEADS, VIEW, panda_model
from tutee.corrections.rules import GradientRule
from tutee.render.camera import Camera

# The browser draws in software, so the window is small.
WIDTH, HEIGHT = 640, 200


@pytest.mark.slow
def test_dragging_the_arm_in_a_browser_changes_theta_and_the_plan(monkeypatch):
    from playwright.sync_api import sync_playwright

    from tutee.tasks.panda import Panda
    from tutee.views import stage

    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    # The robot believes, weakly, that the cup should be high. What the viewer holds is what the browser is sent.
    class Aloft(Panda):
        goal = 1

        def first_guesses(self, rng, count):
            return np.tile([0.0, 0.0, -0.02], (count, 1))

    panels, seen = [], {}
    make = stage._Hands.__init__
    monkeypatch.setattr(stage._Hands, "__init__", lambda self, *more: (make(self, *more), panels.append(self))[0])

    def until(condition, meanwhile=lambda: None):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline
            meanwhile()
            time.sleep(0.3)

    def shown():
        return panels[0].theta.copy(), panels[0].viewer.data.mocap_pos[BEADS - 1].copy()

    def visit():
        try:
            until(lambda: is_listening(port))
            with sync_playwright() as playwright:
                browser = chromium(playwright)
                page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
                page.goto(f"http://127.0.0.1:{port}")
                until(lambda: panels[0].seen_at > 0)
                seen["before"] = shown()
                wrist = np.array([Aloft().home()]) + np.array([0, 0, 0.08])
                x, y = Camera(panda_model(), VIEW, WIDTH, HEIGHT).project(wrist)[0]
                jitter = np.random.default_rng(0)
                until(lambda: panels[0]._holding, lambda: page.mouse.move(x + jitter.uniform(-2, 2), y))
                page.mouse.down()
                until(lambda: panels[0].viewer.perturb.active)
                page.mouse.move(x, y + 70, steps=2)
                until(lambda: shown()[0][2] > 0 and shown()[1][2] < 0.3)
                page.mouse.up()
                seen["after"] = shown()
                browser.close()
        finally:
            _thread.interrupt_main()

    visitor = threading.Thread(target=visit, daemon=True)
    visitor.start()
    with pytest.raises(KeyboardInterrupt):
        tutee.teach(run=Learner(Aloft(), GradientRule()), port=port, pace=60, out="lesson", progress=False)
    visitor.join()

    (theta, end), (new_theta, new_end) = seen["before"], seen["after"]
    assert theta[2] < 0 < new_theta[2] and end[2] == pytest.approx(0.6) and new_end[2] < 0.3
    lesson = tutee.Lesson.open("lesson")
    assert lesson.human == "person" and lesson.corrections[0].correction[2] < 0
