"""The page of a lesson: who may reach it, and a real browser that starts, teaches and finishes two of them."""

import contextlib
import http.client
import socket
from pathlib import Path

import numpy as np
import pytest
from toys import free_port, is_listening, until, visited
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import tutee
from tutee.corrections import Learner
from tutee.corrections.arms.simulated import BEADS
from tutee.corrections.rules import GradientRule
from tutee.render.camera import Camera
from tutee.robots import Robot
from tutee.tasks.panda import Panda
from tutee.views import stage
from tutee.views.live import Viewer
from tutee.views.tab import REPLACED, Panel, Tab

# The browser draws in software, so the window is small.
WIDTH, HEIGHT = 760, 170


def test_only_the_viewers_own_page_reaches_it_and_the_newest_tab_has_it():
    port, tab = free_port(), Tab(Panel("Lesson", buttons={"finish": "Finish"}))
    own = f"http://127.0.0.1:{port}"

    def status(path, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            client.request("GET", path, headers=headers)
            return client.getresponse().status

    def opened(path, origin):
        return connect(
            f"ws://127.0.0.1:{port}{path}", sock=socket.create_connection(("127.0.0.1", port)), origin=origin
        )

    with Viewer(port=port, browser=False).launch(tab):
        until(lambda: is_listening(port))
        # A forwarded port has another number.
        assert status("/") == status("/model", Origin=own) == status("/", Host="localhost:1") == 200
        assert status("/model", Origin="http://site.invalid") == status("/", Host=f"site.invalid:{port}") == 403
        for path in ("/ui", "/state", "/drop", "/tutee"):
            for origin in ("http://site.invalid", "null", "http://127.0.0.1:1"):
                with pytest.raises(InvalidStatus, match="403"), opened(path, origin):
                    pass
        with opened("/tutee", own) as older, opened("/state", own) as scene:
            assert "Finish" in older.recv() and scene.recv()
            with opened("/tutee", own) as newer:
                for replaced in (older, scene):
                    with pytest.raises(ConnectionClosed, match=str(REPLACED)):
                        list(replaced)
                newer.send("no such button")
                newer.send("finish")
                assert tab.pressed.get(timeout=60) == "finish"


def test_a_lesson_that_nobody_opens_is_not_saved(panda):
    lesson = tutee.teach(run=Learner(panda, GradientRule()), seconds=0.1, port=free_port(), progress=False)
    assert not lesson.corrections and not any(Path("lessons").iterdir())


class Aloft(Panda):
    """The robot believes, weakly, that the cup should be high."""

    goal = 1

    def first_guesses(self, rng, count):
        return np.tile([0.0, 0.0, -0.02], (count, 1))


@pytest.mark.slow
def test_a_browser_starts_teaches_and_finishes_two_lessons_with_the_first_tab_left_open(monkeypatch):
    port, stages, make = free_port(), [], stage.Stage.__init__
    monkeypatch.setattr(stage.Stage, "__init__", lambda self, *more: (make(self, *more), stages.append(self))[0])
    tasks = {"first": Aloft(), "second": Aloft(robot=Robot.example("arm"))}

    def teach(page, out, shown):
        arm, hands, limits = shown._arm, shown._hands, tasks[out].arm_limits
        page.get_by_role("button", name="Finish").wait_for()
        words = page.inner_text("#tutee")
        assert page.title() == "Lesson · tutee" and "green plate" in words and "blue beads" in words

        def planned_height():
            """What the viewer holds is what the browser is sent."""
            return np.interp(hands.viewer.data.mocap_pos[BEADS - 1, 2], [limits.low[2], limits.high[2]], [0, 1])

        until(lambda: planned_height() > 0.99)
        wrist = np.array([tasks[out].home()]) + np.array([0, 0, 0.08 * tasks[out].arm_size])
        x, y = Camera(arm.model, arm.view, WIDTH, HEIGHT).project(wrist)[0]
        jitter = np.random.default_rng(0)
        until(lambda: hands.is_holding, lambda: page.mouse.move(x + jitter.uniform(-2, 2), y))
        page.mouse.down()
        until(lambda: hands.viewer.perturb.active)
        page.mouse.move(x, y + 60, steps=2)
        until(lambda: planned_height() < 0.4)
        page.mouse.up()
        page.get_by_role("button", name="Finish").click()
        page.get_by_text("Lesson: finished").wait_for()
        assert str(Path(out).absolute()) in page.inner_text("main")

    def visit(new_tab):
        for number, out in enumerate(tasks):
            until(lambda: len(stages) > number and is_listening(port))  # noqa: B023
            assert stages[number]._arm.clock() == 0 and not Path(out, "lesson.json").exists()
            teach(new_tab(), out, stages[number])

    with visited(visit, port, WIDTH, HEIGHT):
        for out, task in tasks.items():
            tutee.teach(run=Learner(task, GradientRule()), port=port, pace=60, out=out, progress=False)
    for lesson in map(tutee.Lesson.open, tasks):
        assert lesson.human == "person" and lesson.corrections[0].correction[2] < 0 < lesson.thetas[-1, 2]
