import pytest

from tutee.tasks.panda import Panda
from tutee.tasks.tabletop import Tabletop


# A task keeps its compiled functions, so sharing one keeps the tests quick.
@pytest.fixture(scope="session")
def tabletop():
    return Tabletop()


@pytest.fixture(scope="session")
def panda():
    return Panda(goal=2)
