from pathlib import Path

import pytest

import tutee
from tutee.api.resolving import find_task

PUCK = f"{Path(__file__).parents[2] / 'examples' / 'from_camera.py'}:Puck"
SMALL = {"progress": False, "report": False, "episodes": 4, "threads": 1}
NETWORK = {"resolution": 16, "channels": (4, 3), "keypoints": 3, "hidden": (16,)}


@pytest.fixture(scope="session")
def puck():
    """The example's task, by name."""
    return PUCK


@pytest.fixture(scope="session")
def puck_task():
    return find_task(PUCK).value


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Train a small run of a method, whose inputs are the session's own runs."""
    folder, runs = tmp_path_factory.mktemp("vision"), {}

    def settings(method):
        if method == "ppo":
            return {"steps": 256, "rollout": 16, "epochs": 1}
        if method == "ppo-camera":
            return NETWORK | {"steps": 384, "environments": 8, "rollout": 16, "batch": 64, "epochs": 1}
        if method == "distill":
            return NETWORK | {"teacher": train("ppo").path, "steps": 192, "environments": 8, "reuse": 1}
        return {"policy": train("distill").path, "steps": 768, "channels": (3, 4, 4)}

    def train(method, out=None, **changes):
        if out is not None:
            return tutee.train(PUCK, method, out=out, **SMALL | settings(method) | changes)
        if method not in runs:
            runs[method] = train(method, folder / method)
        return runs[method]

    return train
