"""``mujoco.batch``, which only newer releases of MuJoCo have. Other suites may hold an installation to an older one."""

import mujoco

from tutee.errors import InputError

try:
    from mujoco.batch import Batch, SimulationError
except ImportError:
    raise InputError(
        f"tutee's own MuJoCo tasks and pictures need MuJoCo 4.2 or later, and this is {mujoco.__version__}. "
        'Gymnasium environments train without it. To upgrade: pip install "mujoco>=4.2"'
    ) from None

__all__ = ["Batch", "SimulationError"]
