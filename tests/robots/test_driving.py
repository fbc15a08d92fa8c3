"""The arrow keys of a real browser drive a robot with legs, and the camera follows it."""

import _thread
import shutil
import socket
import threading
import time

import numpy as np
import pytest
from toys import chromium, is_listening

from tutee.tasks.walk import Walk
from tutee.views.live import Viewer


def until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_keys_become_commands_and_the_camera_follows(monkeypatch):
    from playwright.sync_api import sync_playwright

    from tutee.views.driving import Driver

    class Elsewhere(Walk):
        def reset(self, sim, rows):
            super().reset(sim, rows)
            sim.qpos[rows, 0] = 3.0

    task, told, drivers, passed = Elsewhere(), [np.zeros(3)], [], []
    make = Driver.__init__
    monkeypatch.setattr(Driver, "__init__", lambda self, live: (make(self, live), drivers.append(self))[0])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def stand(observation):
        told[0] = observation["command"]
        return task.machine.stance

    def visit():
        try:
            until(lambda: is_listening(port))
            with sync_playwright() as playwright:
                browser = chromium(playwright)
                page = browser.new_page(viewport={"width": 480, "height": 320})
                page.goto(f"http://127.0.0.1:{port}")
                until(lambda: drivers[0].viewer.camera.lookat[0] > 2.5)
                page.mouse.click(400, 250)
                for key, command in (("ArrowUp", [1, 0, 0]), ("ArrowLeft", [1, 0, 1]), ("Shift", [1, 0.4, 0])):
                    until(lambda: (page.keyboard.down(key), np.allclose(told[0], command))[1])  # noqa: B023
                page.screenshot(path="driving.png")
                for key in ("Shift", "ArrowLeft", "ArrowUp"):
                    page.keyboard.up(key)
                until(lambda: not told[0].any())
                browser.close()
                passed.append(True)
        finally:
            _thread.interrupt_main()

    visitor = threading.Thread(target=visit, daemon=True)
    visitor.start()
    with pytest.raises(KeyboardInterrupt):
        Viewer(port=port, browser=False).show(task.live(stand, 0))
    visitor.join()
    assert passed
