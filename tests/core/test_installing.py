import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not UV, reason="needs uv beside this Python")]


def run(*words):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, env=clean).stdout


def python_3_13():
    candidates = [shutil.which("python3.13"), *Path.home().glob(".pyenv/versions/3.13*/bin/python")]
    working = (one for one in candidates if one and not subprocess.run([one, "-V"], capture_output=True).returncode)
    return next(working, None) or pytest.skip("there is no Python 3.13")


@pytest.mark.parametrize("source", ["wheel", "git URL on 3.13"])
def test_an_installed_copy_trains_outside_the_checkout(source):
    run(UV, "venv", "--quiet", "--python", sys.executable if source == "wheel" else python_3_13(), "venv")
    if source == "wheel":
        run(UV, "build", "--quiet", "--wheel", "--out-dir", "dist", ROOT)
    package = next(Path("dist").glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(UV, "pip", "install", "--quiet", "--python", "venv", "--constraint", ROOT / "requirements.lock", package)

    tutee = shutil.which("tutee", path=os.pathsep.join(["venv/bin", "venv/Scripts"]))
    run(tutee, "new", "mujoco", "mine.py")
    run(tutee, "train", "mine.py:Reach", "--steps", "4096", "--episodes", "10", "--out", "run")
    run(tutee, "export", "run", "--out", "policy.onnx")
    assert "data:image/webp" in Path("run/report.html").read_text("utf-8")
    stored = json.loads(run(tutee, "eval", Path(__file__).with_name("stored") / "toss-ppo", "--json"))
    assert stored["metrics"]["success"]["mean"] >= 0.95
