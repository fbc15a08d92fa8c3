"""The peers' environment. They are no dependency of tutee, so they run in an interpreter of their own."""

import json
import os
import subprocess
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = ["torch==2.13.0", "stable-baselines3", "sbx-rl", "mujoco", "imageio"]


def interpreter() -> str:
    """``TUTEE_PEERS`` if it names one; otherwise ``.venv-peers``, which is made on first use."""
    if "TUTEE_PEERS" in os.environ:
        return os.environ["TUTEE_PEERS"]
    folder = HERE.parent / ".venv-peers"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "complete").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        (folder / "complete").touch()
    return str(python)


def ask(python: str, script: str, **request) -> dict:
    """Run one of these scripts in a fresh process. It reads a JSON request, and prints a JSON answer last."""
    output = subprocess.run([python, HERE / script, json.dumps(request)], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])
