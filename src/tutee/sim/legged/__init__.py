"""What a task for a robot with legs is built from."""

from tutee.sim.legged.motion import Motion
from tutee.sim.legged.task import LeggedTask
from tutee.sim.legged.terrain import Terrain

__all__ = ["LeggedTask", "Motion", "Terrain"]
