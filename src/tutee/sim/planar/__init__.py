"""A disc robot with two wheels on a bitmap, which opens fastsim's worlds."""

from tutee.compiling import compiled
from tutee.sim.planar import kernels
from tutee.sim.planar.arenas import ARENAS
from tutee.sim.planar.layout import DEFAULT_SCANNER, Goal, Pose
from tutee.sim.planar.world import PlanarWorld

__all__ = ["ARENAS", "DEFAULT_SCANNER", "Goal", "PlanarWorld", "Pose", "compiled", "kernels"]
