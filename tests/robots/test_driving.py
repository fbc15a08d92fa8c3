"""The arrow keys of a real browser drive a robot with legs, and the camera follows it."""

import numpy as np
import pytest
from toys import free_port, until, visited

from tutee.tasks.walk import Walk
from tutee.views.live import Viewer


@pytest.mark.slow
def test_keys_become_commands_and_the_camera_follows(monkeypatch):
    from tutee.views.driving import Driver

    class Elsewhere(Walk):
        def reset(self, sim, rows):
            super().reset(sim, rows)
            sim.qpos[rows, 0] = 3.0

    task, told, drivers, port = Elsewhere(), [np.zeros(3)], [], free_port()
    make = Driver.__init__
    monkeypatch.setattr(Driver, "__init__", lambda self, live: (make(self, live), drivers.append(self))[0])

    def stand(observation):
        told[0] = observation["command"]
        return task.machine.stance

    def visit(new_tab):
        page = new_tab()
        until(lambda: drivers[0].viewer.camera.lookat[0] > 2.5)
        assert page.title() == "Play walk · tutee" and "arrows walk" in page.inner_text("#tutee")
        page.mouse.click(400, 60)
        for key, command in (("ArrowUp", [1, 0, 0]), ("ArrowLeft", [1, 0, 1]), ("Shift", [1, 0.4, 0])):
            until(lambda: (page.keyboard.down(key), np.allclose(told[0], command))[1])  # noqa: B023
        for key in ("Shift", "ArrowLeft", "ArrowUp"):
            page.keyboard.up(key)
        until(lambda: not told[0].any())
        page.get_by_role("button", name="Finish").dispatch_event("click")
        page.get_by_text("Play walk: finished").wait_for()

    with visited(visit, port, 480, 200):
        Viewer(port=port, browser=False).show(task.live(stand, 0), "Play walk")
