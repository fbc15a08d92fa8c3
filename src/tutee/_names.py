"""The names that ``tutee`` exports lazily, spelled out for editors and type checkers."""

from tutee.api.comparison import Sweep as Sweep
from tutee.api.reporting import report as report
from tutee.api.run import Run as Run
from tutee.api.run import load as load
from tutee.api.sweeping import sweep as sweep
from tutee.api.training import resume as resume
from tutee.api.training import train as train
from tutee.contracts import Evaluation as Evaluation
from tutee.contracts import Method as Method
from tutee.contracts import Task as Task
from tutee.errors import InputError as InputError
from tutee.errors import RunError as RunError
from tutee.policy.policy import Policy as Policy
from tutee.settings import setting as setting
from tutee.sim.camera import View as View
from tutee.sim.jax_task import JaxTask as JaxTask
from tutee.sim.mujoco_task import MujocoTask as MujocoTask
from tutee.sim.physics import Delay as Delay
from tutee.sim.physics import Friction as Friction
from tutee.sim.physics import Mass as Mass
from tutee.sim.physics import Noise as Noise
from tutee.sim.physics import Strength as Strength
from tutee.sim.simulation import Simulation as Simulation
