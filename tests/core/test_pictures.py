import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import imageio_ffmpeg
import mujoco
import numpy as np
import psutil
import pytest
from PIL import Image, ImageSequence
from toys import QUIET, SMALL, SMALL_TOSS, flags

import tutee
from tutee.api.resolving import find_task
from tutee.figures import Replay
from tutee.render.camera import Camera
from tutee.render.scene import Scene
from tutee.render.view import TOWARDS_LIGHT, View
from tutee.tasks.toss import Toss
from tutee.views.video import Video

BALL = """<mujoco><worldbody><geom type="plane" size="0 0 1" rgba="1 1 1 1"/>
<body pos="0 0.3 0.6"><freejoint/><geom size="0.2" rgba="1 0 0 1"/></body></worldbody></mujoco>"""


def test_a_sphere_appears_where_and_as_large_as_a_pinhole_says():
    model = mujoco.MjModel.from_xml_string(BALL)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    pixels = Camera(model, View((0, 0, 0.5), 4, azimuth=0, elevation=0), 320, 200).picture(data).astype(int)
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 90)
    scale = 100 / np.tan(np.radians(22.5)) / 4
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((160 - 0.3 * scale, 100 - 0.1 * scale), abs=0.5)
    assert len(rows) == pytest.approx(np.pi * (0.2 * scale) ** 2, rel=0.08)


def test_a_shadow_lies_where_the_light_says():
    model = mujoco.MjModel.from_xml_string(BALL)
    data, camera = mujoco.MjData(model), Camera(model, View((0, 0, 0), 4, azimuth=0, elevation=-89), 400, 400)
    mujoco.mj_kinematics(model, data)
    data.geom_xpos[1, 2] = 1.5
    pixels = camera.picture(data).astype(int)
    rows, columns = np.nonzero((pixels[..., 1] < 215) & (pixels[..., 0] == pixels[..., 1]))
    centre = camera.project(data.geom_xpos[1:] - 1.5 * TOWARDS_LIGHT / TOWARDS_LIGHT[2])[0]
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(centre, abs=1.5)


ROVER = """<mujoco><worldbody><geom type="plane" size="80 80 1" rgba="1 1 1 1"/>
<body pos="0 0 0.3"><freejoint/><geom size="0.2" rgba="1 0 0 1"/>
<camera name="behind" mode="track" pos="0 -2 0" zaxis="0 -1 0"/>
<body><joint name="j"/><geom size="0.01"/></body></body></worldbody><actuator><motor joint="j"/></actuator></mujoco>"""


@pytest.mark.parametrize("view", [None, "behind"])
def test_a_robot_that_travels_stays_large_and_in_view(view):
    model = mujoco.MjModel.from_xml_string(ROVER)
    paint = Scene(model, view).painter(160)
    for x in (0, 5, 30):
        pixels = paint(np.array([x, 0, 0.3, 1, 0, 0, 0, 0])).astype(int)
        rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 90)
        assert len(rows) > 300 and abs(columns.mean() - 80) < 20
    with pytest.raises(tutee.InputError, match="Did you mean 'behind'"):
        Scene(model, "behnd").painter(160)


def test_meshes_wear_their_material_and_collision_shapes_are_hidden(robot):
    task = find_task(robot).value
    environment = task.environment(1)
    environment.posed = True
    red, _, blue = task.painter(160)(environment.reset([0]).pose[0]).astype(int).reshape(-1, 3).T
    assert (blue - red > 80).sum() > 20 and not (red - blue > 40).any()


@pytest.mark.parametrize("suffix", ["gif", "webp", "mp4"])
def test_videos_move_and_are_never_overwritten(toss, cli, suffix):
    name = f"video.{suffix}"
    assert cli("play", toss, "--video", name, "--width", 128).status == 0
    if suffix == "mp4":
        frames = list(imageio_ffmpeg.read_frames(name))[1:]
    else:
        frames = [frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(Image.open(name))]
    assert len(set(frames)) > 15 and len(frames[0]) == 128 * 80 * 3 and min(np.mean(list(one)) for one in frames) > 100
    assert "never overwritten" in cli("play", toss, "--video", name).err


@pytest.mark.filterwarnings("error:.*fork")
@pytest.mark.parametrize("suffix", ["gif", "webp", "mp4"])
def test_a_video_with_no_room_is_an_error_and_leaves_nothing(suffix):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    write, roomy = Video().writer(Path(f"a.{suffix}")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, roomy[1]))
    try:
        with pytest.raises(tutee.RunError, match="Cannot write"):
            write(Replay(4, 0.04, noise.__getitem__))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, roomy)
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["gif", "webp", "mp4"])
def test_memory_is_flat_over_two_thousand_frames(suffix):
    used = []

    def draw(index):
        used.append(psutil.Process().memory_info().rss)
        pixels = np.zeros((200, 320, 3), np.uint8)
        pixels[:, index % 320] = 255
        return pixels

    Video().writer(Path(f"long.{suffix}"))(Replay(2000, 0.04, draw))
    assert len(used) == 2000 and used[-1] - used[200] < 20e6


@pytest.mark.parametrize("name", ["CartPole-v1", "InvertedPendulum-v5"])
def test_foreign_environments_are_drawn_too(name):
    run = tutee.train(name, steps=64, **SMALL, **QUIET)
    assert Image.open(run.video("a.gif", episodes=1, width=100)).n_frames > 5


@pytest.mark.slow
def test_a_report_needs_no_display_and_no_network(spawn):
    bare = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MUJOCO_GL")}
    assert spawn("train", "toss", *flags(SMALL_TOSS), "--steps", 1024, "--out", "run", env=bare).wait() == 0
    page = Path("run/report.html").read_text("utf-8")
    for expected in ("95% interval", "data:image/webp", "Reward by term", "Landing points against goals", "batch"):
        assert expected in page
    assert not re.search(r'(src|href)="(?!data:|#)', page) and "<script" not in page


def test_a_busy_port_is_named(toss, cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        outcome = cli("play", toss, "--port", busy.getsockname()[1])
    assert outcome.status == 2 and "Leave out --port" in outcome.err


def test_a_users_names_stay_text():
    class Marked(Toss):
        def rewards(self, sim, action):
            return {"<script>$x^$": sim.time, "_hidden": sim.time}

        def metrics(self, sim):
            return {**super().metrics(sim), "<b>bold</b>": sim.time}

    run = tutee.train(Marked, steps=1024, progress=False, **SMALL_TOSS)
    page = (run.path / "report.html").read_text("utf-8")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;$x^$" in page and ">_hidden<" in page
    # The pictures were kept, so the page can be written again without the task.
    assert tutee.report(run.path, out="again.html").read_text("utf-8") == page


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_play_moves_in_a_browser_and_listens_on_loopback_only(toss, spawn):
    from playwright.sync_api import sync_playwright

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process, listening, deadline = psutil.Process(spawn("play", toss, "--port", port).pid), [], time.monotonic() + 90
    while not listening:
        assert time.monotonic() < deadline
        time.sleep(0.2)
        family = [process, *process.children(recursive=True)]
        listening = [one.laddr.ip for member in family for one in member.net_connections() if one.status == "LISTEN"]
    assert set(listening) <= {"127.0.0.1", "::1"}

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        arguments = [*quiet, "--no-first-run", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page, places, deadline = browser.new_page(viewport={"width": 800, "height": 500}), set(), time.monotonic() + 240
        page.goto(f"http://127.0.0.1:{port}", timeout=120_000)
        while len(places) < 2:
            assert time.monotonic() < deadline
            page.screenshot(path="view.png", timeout=120_000)
            red, green, blue = np.asarray(Image.open("view.png").convert("RGB"), int).transpose(2, 0, 1)
            goal = np.argwhere((green - red > 50) & (green - blue > 15))
            if len(goal) > 30:
                places.add(tuple(goal.mean(axis=0) // 15))
        browser.close()


@pytest.mark.slow
@pytest.mark.skipif("TUTEE_PEERS" not in os.environ, reason="TUTEE_PEERS names no Python with Stable-Baselines3")
def test_stable_baselines3_trains_on_our_tasks_unmodified():
    program = """
import sys
sys.path += sys.argv[1:]
import stable_baselines3, tutee
from stable_baselines3.common.env_checker import check_env
model = stable_baselines3.PPO("MlpPolicy", "tutee/Toss-v0", n_steps=256).learn(512)
check_env(model.env.envs[0].unwrapped)
assert len(model.ep_success_buffer) > 5
"""
    subprocess.run([os.environ["TUTEE_PEERS"], "-c", program, *sys.path], check=True)
