"""A task made of an MJCF model and a few NumPy functions over all rows at once."""

import functools
import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np

from tutee.contracts import Array, Live
from tutee.figures import Replay
from tutee.sim.camera import View
from tutee.sim.control import ControlTask
from tutee.sim.mujoco_environment import MujocoEnvironment
from tutee.sim.playback import Film, Scene, live
from tutee.sim.simulation import Simulation, actuator_limits, compile_spec, load_spec, model_path
from tutee.spaces import Actions


class MujocoTask(ControlTask):
    """Subclass this with ``model``, ``observe`` and ``rewards``; the rest is optional.

    Each function takes a :class:`Simulation`, and works on all its rows at once.
    """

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
    action_units: ClassVar[str] = ""
    view: ClassVar[View | None] = None
    """Where pictures are taken from; by default the model's own free camera."""
    trace: ClassVar[str | None] = None
    """A body whose path the replay draws."""

    @abstractmethod
    def model(self) -> str | Path | mujoco.MjSpec:
        """An MJCF or URDF file (relative to the task's own), MJCF text, or a spec."""

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled: add a goal to a robot's own file, say."""

    def reset(self, sim: Simulation, rows: Array) -> None:
        """Randomise the episodes that begin in ``rows``, drawing from ``sim.rng``."""

    @abstractmethod
    def observe(self, sim: Simulation) -> Array | Mapping[str, Array]:
        """An array, or named arrays, which are joined in this order."""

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

    def actions(self, model: mujoco.MjModel) -> Actions:
        """The limits of the actions; by default each actuator's ``ctrlrange``."""
        return actuator_limits(model, self.action_units)

    def advance(self, sim: Simulation, action: Array) -> None:
        """Apply physical actions for one control step."""
        sim.ctrl[:] = action
        sim.advance(self.substeps)

    def demonstrate(self, sim: Simulation) -> Array:
        """A scripted teacher's physical actions, which may draw on ``sim.rng`` and keep state in ``sim.memory``."""
        raise NotImplementedError

    def dress(self, spec: mujoco.MjSpec) -> None:
        """Add what only pictures need. It must add no joints or mocap bodies, and never slows training."""

    @functools.cached_property
    def compiled(self) -> mujoco.MjModel:
        """The model that is simulated."""
        return compile_spec(self._spec())

    @functools.cached_property
    def scene(self) -> Scene:
        """The model that is drawn."""
        spec = self._spec()
        self.dress(spec)
        return Scene(compile_spec(spec), self.view, self.trace)

    def _spec(self) -> mujoco.MjSpec:
        spec = load_spec(self.model(), type(self))
        self.edit(spec)
        return spec

    def environment(self, size: int, threads: int = 0) -> MujocoEnvironment:
        return MujocoEnvironment(self, size, threads)

    def demonstrator(self, environment: MujocoEnvironment) -> Callable[[Array], Array] | None:
        scripted = type(self).demonstrate is not MujocoTask.demonstrate
        return (lambda _: self.demonstrate(environment.sim)) if scripted else None

    def fingerprints(self) -> Mapping[str, str]:
        # The compiled form covers every include and mesh.
        binary = np.zeros(mujoco.mj_sizeModel(self.compiled), np.uint8)
        mujoco.mj_saveModel(self.compiled, None, binary)
        return {"model": hashlib.sha256(binary.data).hexdigest()}

    def assets(self) -> Sequence[Path]:
        path = model_path(self.model(), type(self))
        return [path, *map(Path, mujoco.mju_getXMLDependencies(str(path.absolute())))] if path else []

    def painter(self, width: int) -> Callable[[Array], Array]:
        return self.scene.painter(width)

    def replay(self, learned: Any, episodes: int, seed: int, width: int) -> Replay:
        return Film.record(self.environment(1), learned, episodes, seed).replay(self.scene, width)

    def live(self, learned: Any, seed: int) -> Live:
        return live(self.environment(1), learned, seed, self.scene)
