"""The package as users get it: outside the checkout, with none of the development tools."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tutee

ROOT = Path(__file__).resolve().parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not UV, reason="needs uv beside this Python")]

FIRST_USE = """
from tutee.cli import main

for words in ("new mujoco mine.py", "train mine.py:Reach --steps 1 --episodes 2 --out run", "export run --out a.onnx"):
    assert main(words.split()) == 0
assert "data:image/webp" in open("run/report.html", encoding="utf-8").read()
"""
EVERY_METHOD = """
import make, tutee

# Backwards, so that no run changes before another that reads it.
for name in reversed(make.RUNS):
    make.check(name)
    with make.whatever_its_audit(name):
        tutee.resume(name, progress=False)
"""
EXTRAS = {
    "mp4": 'import tutee; assert tutee.Run("toss-ppo").video("a.mp4", episodes=1, width=64).stat().st_size',
    "tensorboard": """
import tutee

run = tutee.train("CartPole-v1", steps=1, episodes=1, tensorboard=True, report=False)
assert any((run.path / "tensorboard").iterdir())
""",
    "cluster": """
import distributed, tutee

local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False, "n_workers": 1}
with distributed.LocalCluster(**local) as cluster:
    address = cluster.scheduler_address
    sweep = tutee.sweep("navigate", "random", steps=1, episodes=1, seeds=1, scheduler=address, out="sweep")
assert not sweep.unfinished
""",
    "search": """
import tutee

brief = {"steps": 2, "episodes": 1, "seeds": 1, "candidates": 2, "workers": 1}
sweep = tutee.sweep("navigate", "qlearning", search={"horizon": (50, 90)}, out="search", **brief)
assert 50 <= sweep.found["horizon"] <= 90
""",
    "franka": "import franky, tutee.corrections.arms.franka; assert franky.Robot",
}


def run(*words):
    # Without bytecode, each of these processes would compile JAX's source anew.
    clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}
    subprocess.run(words, check=True, env=clean | {"JAX_COMPILATION_CACHE_DIR": os.environ["TUTEE_CACHE"]})


def interpreter(version):
    candidates = [shutil.which(f"python{version}"), *Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    working = (one for one in candidates if one and not subprocess.run([one, "-V"], capture_output=True).returncode)
    return next(working, None) or pytest.skip(f"there is no Python {version}")


def install(requirement):
    """This and what it requires, and nothing else."""
    pins = ROOT / "requirements.lock"
    run(UV, "pip", "install", "--quiet", "--exact", "--python", "venv", "--constraint", pins, requirement)


def program(name):
    return shutil.which(name, path=os.pathsep.join(["venv/bin", "venv/Scripts"]))


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_wheel_and_each_extra_alone_work(version):
    shutil.copytree(Path(__file__).with_name("stored"), ".", dirs_exist_ok=True)
    run(UV, "venv", "--quiet", "--python", interpreter(version), "venv")
    run(UV, "build", "--quiet", "--wheel", "--out-dir", "dist", ROOT)
    wheel = next(Path("dist").glob("*.whl"))
    install(wheel)
    run(program("tutee"), "eval", "toss-ppo", "--episodes", "2")
    # The other tests try every method on the oldest Python and JAX. This is their one outing on the newest.
    run(program("python"), "-c", FIRST_USE + EVERY_METHOD * (version == "3.13"))
    for extra, use in EXTRAS.items():
        if extra != "franka" or sys.platform == "linux":
            install(f"{wheel}[{extra}]")
            run(program("python"), "-c", use)


ON_THE_ROBOT = """
import importlib.util, pathlib, pickle
import numpy as np
import tutee

assert not any(map(importlib.util.find_spec, ("jax", "mujoco", "numba", "scipy")))
for name, (observation, action) in pickle.loads(pathlib.Path("expected").read_bytes()).items():
    policy = tutee.load(name)
    policy.reset()
    np.testing.assert_allclose(policy(observation), action, 1e-4, 1e-5)
"""


def test_every_kind_of_policy_runs_from_the_manuals_small_install():
    stored = Path(__file__).with_name("stored")
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    runs = [tutee.Run(path.parent.name) for path in stored.glob("*/run.json")]
    expected = {}
    for name, policy in ((str(one.path), one.learned()) for one in runs if one.exports):
        space = policy.spaces.observations.space
        space.seed(0)
        expected[name] = (observation := space.sample()), policy(observation)
    assert len(expected) >= 10
    Path("expected").write_bytes(pickle.dumps(expected))
    run(UV, "venv", "--quiet", "--python", sys.executable, "venv")
    lines = re.findall(r"^pip install (.*)$", (ROOT / "docs/on-the-robot.md").read_text(), re.MULTILINE)
    for words in map(str.split, lines):
        run(UV, "pip", "install", "--quiet", "--python", "venv", *(ROOT if word == "." else word for word in words))
    run(program("python"), "-c", ON_THE_ROBOT)
    refusal = subprocess.run([program("tutee"), "train", "toss"], capture_output=True, text=True, check=False)
    assert refusal.returncode == 2 and "pip install" in refusal.stderr and "Traceback" not in refusal.stderr


def test_a_git_url_installs():
    run(UV, "venv", "--quiet", "--python", sys.executable, "venv")
    install(f"git+{ROOT.as_uri()}")
    run(program("tutee"), "new", "mujoco", "mine.py")


def test_no_files_import_each_other_in_a_circle():
    import graphlib

    import grimp

    graph = grimp.build_graph("tutee", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) - {"tutee._names"} for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 200
