"""A task made of an MJCF model and a few NumPy functions over all rows at once."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np

from tutee.contracts import Array, Evaluation, Live, Tuned
from tutee.errors import InputError, unknown
from tutee.figures import Figure, Replay
from tutee.settings import declared, setting
from tutee.sim import actuators, mixture, robustness
from tutee.sim.camera import View
from tutee.sim.control import ControlTask, Observer
from tutee.sim.eye import Eye, Scenery
from tutee.sim.mujoco_environment import MujocoEnvironment
from tutee.sim.physics import Delay, Friction, Mass, Noise, Strength, Variation
from tutee.sim.playback import Film, Scene, live
from tutee.sim.simulation import Simulation, compile_spec, load_spec, model_digests, model_path
from tutee.spaces import Actions


class MujocoTask(ControlTask):
    """Subclass this with ``model``, ``observe`` and ``rewards``; the rest is optional.

    Each function takes a :class:`Simulation`, and works on all its rows at once.
    """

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
    view: ClassVar[View | None] = None
    """Where pictures are taken from; by default the model's own free camera."""
    trace: ClassVar[str | None] = None
    """A body whose path the replay draws."""
    eye: ClassVar[Eye] = Eye()
    """What camera policies look through; by default the model's first camera."""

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
        return actuators.robot_joints(self.compiled)

    def dress(self, spec: mujoco.MjSpec) -> None:
        """Add what only pictures and cameras need. It must add no joints or mocap bodies, and never slows training."""

    @functools.cached_property
    def compiled(self) -> mujoco.MjModel:
        """The model that is simulated."""
        return compile_spec(self.specification())

    @functools.cached_property
    def scene(self) -> Scene:
        """The model that is drawn."""
        spec = self.specification()
        self.dress(spec)
        return Scene(compile_spec(spec), self.view, self.trace)

    def specification(self) -> mujoco.MjSpec:
        """A fresh description of the model, with the task's edits."""
        spec = load_spec(self.model(), type(self))
        self.edit(spec)
        return spec

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multitask:
            _ = self.variants

    @functools.cached_property
    def variants(self) -> "dict[str, MujocoTask]":
        """With ``multitask``, the task under each value of the varied setting."""
        if not self.multitask:
            return {}
        key, _, listed = self.multitask.partition("=")
        key, values = key.strip().replace("-", "_"), [value.strip() for value in listed.split(",")]
        settings = {name: one for name, one in declared(type(self)).items() if name != "multitask"}
        if key not in settings:
            raise unknown("setting in multitask:", key, settings)
        if len(set(values)) < max(len(values), 2):
            raise InputError(f"Give multitask two or more different values, as in {key}=A,B, not {self.multitask!r}.")
        if getattr(self, key) != settings[key].default:
            raise InputError(f"multitask varies {key}, so it cannot be set too. Results are given for each value.")
        return {
            value: dataclasses.replace(self, multitask=None, _variant=(index, len(values)), **{key: value})  # type: ignore[arg-type]
            for index, value in enumerate(values)
        }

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

    @property
    def tuned(self) -> Tuned:
        # All rows step in one call, so many cost little more than few.
        sizes = {"environments": 64, "rollout": 16, "batch": 256, "epochs": 8}
        return {"ppo": sizes | {"learning_rate": 2e-3, "exploration": 0.5}}

    @property
    def default_curriculum(self) -> str:
        has_success = type(self).success is not MujocoTask.success
        return ("automatic" if has_success else "stages") if self.randomize else "none"

    def environment(self, size: int, threads: int = 0) -> Any:
        if self.variants:
            return mixture.Mixture(self.variants, size, threads)
        return MujocoEnvironment(self, size, threads)

    def demonstrator(self, environment: Any) -> Callable[[Array], Array] | None:
        if type(self).demonstrate is MujocoTask.demonstrate:
            return None
        parts = environment.parts if self.variants else [environment]
        return lambda _: np.concatenate([part.task.demonstrate(part.sim) for part in parts])

    @property
    def singles(self) -> "list[MujocoTask]":
        return list(self.variants.values()) or [self]

    def fingerprints(self) -> Mapping[str, str]:
        return model_digests([task.compiled for task in self.singles])

    def assets(self) -> Sequence[Path]:
        paths = {path.absolute() for task in self.singles if (path := model_path(task.model(), type(self)))}
        return [Path(file) for path in paths for file in (path, *mujoco.mju_getXMLDependencies(str(path)))]

    def evaluate(self, learned: Any, episodes: int, seed: int) -> Evaluation:
        if self.variants:
            return mixture.evaluate(self.variants, learned, episodes, seed)
        return super().evaluate(learned, episodes, seed)

    def all_figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        against_physics = robustness.charts(self, learned) if self.randomize else []
        seen = learned.figures(self) if isinstance(learned, Observer) else []
        return [*seen, *self.figures(learned, evaluation), *against_physics]

    def painter(self, width: int) -> Callable[[Array], Array]:
        return self.scene.painter(width)

    def replay(self, learned: Any, episodes: int, seed: int, width: int) -> Replay:
        each = -(-episodes // len(self.singles))
        films = [(Film.record(task.environment(1), learned, each, seed), task.scene) for task in self.singles]
        return mixture.in_turn([film.replay(scene, width) for film, scene in films])

    def live(self, learned: Any, seed: int) -> Live:
        # The viewer holds one model, so the seed chooses the variant.
        task = self.singles[seed % len(self.singles)]
        return live(task.environment(1), learned, seed, task.scene)
