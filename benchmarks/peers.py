"""The peers' environment. They are no dependency of tutee, so they run in an interpreter of their own."""

import ctypes
import json
import math
import os
import subprocess
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = ["torch==2.13.0", "stable-baselines3", "sbx-rl", "mujoco", "imageio"]
LIBRARIES = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}


def interpreter(name: str = "peers", packages: list[str] = PACKAGES) -> str:
    """That of ``.venv-NAME``, which is made on first use; or the one that ``TUTEE_PEERS`` names."""
    if "TUTEE_PEERS" in os.environ:
        return os.environ["TUTEE_PEERS"]
    folder = HERE.parent / f".venv-{name}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "complete").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "complete").touch()
    return str(python)


def ask(python: str, script: str, **request) -> dict:
    """Run one of these scripts in a fresh process. It reads a JSON request, and prints a JSON answer last."""
    output = subprocess.run([python, HERE / script, json.dumps(request)], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def stop_profiler() -> None:
    """Give a peer the faster physics that tutee has."""
    import mujoco

    mujoco.set_mjcb_time(ctypes.CFUNCTYPE(ctypes.c_double)(("PyFloat_GetMin", ctypes.pythonapi)))


def ppo(library: str, environments, settings: dict, seed: int):
    """A peer's PPO with tutee's settings. Its actions must lie in [-1, 1] for the exploration to match."""
    network = {"log_std_init": math.log(settings["exploration"]), "net_arch": list(settings["hidden"])}
    return __import__(library).PPO(
        "MlpPolicy",
        environments,
        n_steps=settings["environments"] * settings["rollout"] // environments.num_envs,
        batch_size=settings["batch"],
        ent_coef=settings["entropy"],
        n_epochs=settings["epochs"],
        learning_rate=lambda left: settings["learning_rate"] * left,
        policy_kwargs=network,
        device="cpu",
        seed=seed,
    )
