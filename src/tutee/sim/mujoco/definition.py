"""What a MuJoCo task declares: an MJCF model, and a few NumPy functions over all rows at once."""

import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.render.eye import Eye, Scenery
from tutee.render.scene import Scene
from tutee.render.view import View
from tutee.robots import Robot
from tutee.robots.arm import robot_joints
from tutee.robots.daylight import add_daylight
from tutee.robots.specs import compile_spec, without_pictures
from tutee.settings import setting
from tutee.sim.control import ControlTask
from tutee.sim.mujoco import actuators
from tutee.sim.mujoco.physics import Delay, Friction, Mass, Noise, Strength, Variation
from tutee.sim.mujoco.simulation import Simulation, Source, load_spec
from tutee.spaces import Actions


class Definition(ControlTask):
    """The members of a ``MujocoTask`` that its author writes, and that its environment reads."""

    randomize: bool = setting(False, "draw masses, friction, motor strength, delay and noise for each episode")
    multitask: str | None = setting(None, "one policy for several values of a setting, as in object=ball,cube")
    scenery: Scenery | None = setting(
        None, "what a camera policy is shown (default: as it was trained; for RCAN, unseen scenes)"
    )
    _variant: tuple[int, int] | None = None
    """Which of how many variants this is."""

    substeps: ClassVar[int] = 5
    """Physics steps in each control step."""
    horizon: ClassVar[int] = 200
    """Control steps after which an episode is truncated."""
    keyframe: ClassVar[str | None] = None
    """The model's keyframe from which episodes start."""
    graded: ClassVar[bool] = False
    """Whether ``reset`` reads ``sim.level``, so that curricula apply."""
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {}
    """Names and shapes of the arrays that each episode keeps in ``sim.memory``."""
    physics: ClassVar[Mapping[str, Variation]] = {
        "mass": Mass(0.7, 1.3),
        "friction": Friction(0.5, 1.5),
        "motor strength": Strength(0.8, 1.2),
        "action delay": Delay(0.0, 0.02),
        "sensor noise": Noise(0.0, 0.005),
    }
    """What ``randomize`` draws, by name."""
    action_units: ClassVar[str] = ""
    view: ClassVar[View | str | None] = None
    """Where pictures are taken from: a view, or the name of one of the model's cameras; by default its free camera."""
    trace: ClassVar[str | None] = None
    """A body whose path the replay draws."""
    eye: ClassVar[Eye | Sequence[Eye]] = Eye()
    """What camera policies look through, one or several; by default the model's first camera."""

    @abstractmethod
    def model(self) -> Source:
        """A :class:`Robot`; or a file for MuJoCo to read as it is (relative to the task's own), MJCF text, or a
        spec.
        """

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled: add a goal to a robot's own file, say."""

    def reset(self, sim: Simulation, rows: Array) -> None:
        """Randomise the episodes that begin in ``rows``, drawing from ``sim.rng``."""

    @abstractmethod
    def observe(self, sim: Simulation) -> Array | Mapping[str, Array]:
        """An array, or named arrays. A part whose name begins with ``privileged`` never reaches the actor."""

    @abstractmethod
    def rewards(self, sim: Simulation, action: Array) -> Mapping[str, Array]:
        """Named terms, each (rows,), from the state after the step. The reward is their sum."""

    def success(self, sim: Simulation) -> Array | None:
        """Whether an episode that ended now would have succeeded."""
        return None

    def terminated(self, sim: Simulation) -> Array | None:
        """Where episodes reach an end of their own, before the horizon."""
        return None

    def metrics(self, sim: Simulation) -> Mapping[str, Array]:
        """More measures of an episode that ended now. Those with columns are kept for figures only."""
        return {}

    def actions(self, model: mujoco.MjModel) -> Actions | gymnasium.Space[Any]:
        """The limits of the actions; by default each actuator's ``ctrlrange``."""
        return actuators.limits(model, self.action_units)

    def advance(self, sim: Simulation, action: Array) -> None:
        """Apply physical actions for one control step."""
        sim.ctrl[:] = action
        sim.advance(self.substeps)

    def demonstrate(self, sim: Simulation) -> Array:
        """A scripted teacher's physical actions, which may draw on ``sim.rng`` and keep state in ``sim.memory``."""
        raise NotImplementedError

    def joints(self, sim: Simulation) -> Array:
        """All that a camera policy is told beside its image; by default the robot's joint positions and rates.

        The robot is every kinematic tree that an actuator moves. Free and ball joints are left out.
        """
        model, own = sim.model, self._robot_joints
        return np.hstack([sim.qpos[:, model.jnt_qposadr[own]], sim.qvel[:, model.jnt_dofadr[own]]])

    @functools.cached_property
    def _robot_joints(self) -> Array:
        return robot_joints(self.compiled)

    @property
    def onnx_metadata(self) -> Mapping[str, Any]:
        """What else a robot must know to run the policy. It goes into the ONNX file, as JSON."""
        return {}

    def dress(self, spec: mujoco.MjSpec) -> None:
        """Add what only pictures and cameras need. It must add no joints or mocap bodies, and never slows training."""

    @functools.cached_property
    def compiled(self) -> mujoco.MjModel:
        """The model that is simulated."""
        return compile_spec(self.specification())

    @functools.cached_property
    def scene(self) -> Scene:
        """The model that is drawn."""
        spec = self.specification(pictures=True)
        self.dress(spec)
        add_daylight(spec)
        return Scene(compile_spec(spec), self.view, self.trace)

    def specification(self, pictures: bool = False) -> mujoco.MjSpec:
        """A fresh description of the model, with the task's edits. A robot's ``pictures`` are only for drawing."""
        source = self.model()
        spec = load_spec(source, type(self))
        self.edit(spec)
        return without_pictures(spec) if isinstance(source, Robot) and not pictures else spec

    def observe_with_variant(self, sim: Simulation) -> Array | Mapping[str, Array]:
        """The observation, to which multitask training adds a one-hot ``variant``."""
        seen = self.observe(sim)
        if self._variant is None:
            return seen
        return {**(seen if isinstance(seen, Mapping) else {"state": seen}), "variant": self.variant_flags(sim)}

    def variant_flags(self, sim: Simulation) -> Array:
        """Which variant of a multitask this is, as a one-hot row for each simulation; otherwise no columns."""
        index, count = self._variant or (0, 0)
        return np.broadcast_to(np.arange(count) == index, (sim.nsim, count))
