import shutil
from pathlib import Path

import pytest
from toys import QUIET, SMALL_TOSS

import tutee


@pytest.fixture(scope="session")
def finished_toss(tmp_path_factory):
    return tutee.train("toss", steps=2048, out=tmp_path_factory.mktemp("toss"), **SMALL_TOSS, **QUIET).path


@pytest.fixture
def toss(finished_toss):
    """A copy of a short run, to use or to damage."""
    return Path(shutil.copytree(finished_toss, "toss"))


@pytest.fixture
def robot(cli):
    """A user's task file, around a model with an include, a mesh, position servos and a keyframe."""
    shutil.copytree(Path(__file__).with_name("robot"), "lab/robot")
    assert cli("new", "mujoco", "lab/reach.py", "--mjcf", "lab/robot/scene.xml").status == 0
    return "lab/reach.py:Reach"
