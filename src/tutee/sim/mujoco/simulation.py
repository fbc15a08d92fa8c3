"""The batch of MuJoCo simulations that a task's functions read and write."""

import contextlib
import hashlib
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, RunError
from tutee.render.batch import Batch, SimulationError
from tutee.robots import Robot
from tutee.robots.specs import compile_spec, parsed
from tutee.sim.mujoco.callbacks import unprofiled

_MAIN_FIELDS = """opt.timestep opt.gravity body_parentid body_pos body_mass jnt_type jnt_axis jnt_range dof_damping
    dof_armature geom_type geom_size geom_friction actuator_trnid actuator_ctrlrange key_qpos"""
_ON_DEMAND = ("cacc", "cfrc_ext", "cfrc_int", "subtree_linvel", "subtree_angmom", "energy")
MORE_MEMORY = 'Give the model more, as in <size memory="64M"/>, or remove that element.'


class Simulation(Batch):  # type: ignore[misc]
    """A ``mujoco.batch.Batch`` that also knows about episodes. Every array has a row per simulation.

    ``sim.qpos``, ``sim.ctrl`` and ``sim.site("tip").xpos`` are live views, as in MuJoCo.

    Attributes:
        level: each episode's difficulty, from 0 to 1.
        steps: control steps taken in each episode.
        memory: the task's own arrays, as it declares them. They are zeroed at reset, and saved with the run.
        rng: the generator to draw all randomness from.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        size: int,
        threads: int,
        memory: dict[str, tuple[int, ...]],
        describe: Callable[[], mujoco.MjSpec],
    ):
        flags = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value
        needs_own_data = bool(model.opt.enableflags & flags or model.flex_ipc.any() or model.nplugin)
        super().__init__(model, size, min(threads, size) if size > 1 else 1, needs_own_data)
        self.level = np.ones(size)
        self.steps = np.zeros(size, np.int64)
        self.memory = {name: np.zeros((size, *shape)) for name, shape in memory.items()}
        self.rng = np.random.default_rng(0)
        self.derived: list[str] = []
        self._changed: dict[str, Array] = {}
        self._describe, self._sets_constants, self._is_frozen = describe, False, False
        self._input_scales: Array | None = None
        self._instrumented: Batch | None = None

    def bind(self, name: str) -> Array:
        """As in ``Batch``, except that a derived field is right from its first use, rather than zero."""
        # Kept as an attribute, so that later uses of sim.qpos cost no call.
        views: Any = vars(self)
        if name == "qfrc_inverse":
            raise InputError("A step does not compute sim.qfrc_inverse. Use qfrc_actuator or qfrc_constraint.")
        if name not in views:
            views[name] = self._with_sensors().bind(name) if name in _ON_DEMAND else super().bind(name)
            if not views[name].flags.writeable:
                self.derived.append(name)
                was_frozen, self._is_frozen = self._is_frozen, False
                self.forward()
                self._is_frozen = was_frozen
        view: Array = views[name]
        return view

    def _with_sensors(self) -> Batch:
        """The same simulations, with the sensors for which alone MuJoCo computes some fields."""
        if self._instrumented is None:
            spec, sensor, kind = self._describe(), mujoco.mjtSensor, mujoco.mjtObj
            site = spec.worldbody.add_site(name="tutee sensors")
            spec.add_sensor(type=sensor.mjSENS_ACCELEROMETER, objtype=kind.mjOBJ_SITE, objname=site.name)
            spec.add_sensor(type=sensor.mjSENS_SUBTREELINVEL, objtype=kind.mjOBJ_BODY, objname="world")
            spec.option.enableflags |= mujoco.mjtEnableBit.mjENBL_ENERGY.value
            spec.option.disableflags &= ~mujoco.mjtDisableBit.mjDSBL_SENSOR.value
            self._instrumented = Batch(compile_spec(spec), self.nsim, self.nthread, self.persistent)
        return self._instrumented

    def step(self, ids: Any = None, nstep: int = 1, stage: int = mujoco.mjtStage.mjSTAGE_NONE.value) -> None:
        self._compute(super().step, ids, nstep, stage)

    def forward(self, ids: Any = None, stage: int = mujoco.mjtStage.mjSTAGE_ACC.value) -> None:
        self._compute(super().forward, ids, stage)

    def _compute(self, function: Callable[..., None], ids: Any, *arguments: int) -> None:
        if self._is_frozen:
            return
        given = None if self._input_scales is None else self.ctrl.copy()
        if given is not None:
            self.ctrl[:] = given * self._input_scales
        try:
            function(ids, *arguments)
        except SimulationError as error:
            reason = " ".join(self.error(int(error.ids[0])).split())
            raise RunError(f"MuJoCo stopped: {reason}." + f" {MORE_MEMORY}" * ("memory" in reason)) from None
        if (other := self._instrumented) is not None:
            other.state[:] = self.state
            # The site that was added for the sensors has shifted the others, on which no force depends.
            for name, values in self._changed.items():
                if not name.startswith(("site_", "sensor_")):
                    other.expand(name)[:] = values
            if self._sets_constants:
                other.set_const(ids)
            other.forward(ids)
        if given is not None:
            self.ctrl[:] = given

    def scale_inputs(self) -> Array:
        """A live array of factors, by which ``ctrl`` is multiplied on its way to the actuators."""
        self._input_scales = np.ones(self.ctrl.shape)
        return self._input_scales

    @contextlib.contextmanager
    def rehearsal(self, moves: bool) -> Iterator[None]:
        """Undo whatever is done inside, but for the derived fields. Unless it ``moves``, steps do nothing."""
        kept = [(values, values.copy()) for values in (self.state, self.steps, *self.memory.values())]
        position, self._is_frozen = self.rng.bit_generator.state, not moves
        try:
            yield
        finally:
            self.rng.bit_generator.state, self._is_frozen = position, False
            for values, before in kept:
                values[:] = before

    def expand(self, name: str) -> Array:
        """As in ``Batch``: a model field with a value per simulation. These are saved with the run."""
        self._changed[name] = super().expand(name)
        return self._changed[name]

    def set_const(self, ids: Array | None = None) -> None:
        super().set_const(ids)
        self._sets_constants = True

    def changed_fields(self) -> dict[str, Array]:
        """Copies of the model fields that differ between simulations."""
        return {name: values.copy() for name, values in self._changed.items()}

    def restore_fields(self, fields: dict[str, Array]) -> None:
        for name, values in fields.items():
            self.expand(name)[:] = values
        if self._sets_constants:
            self.set_const()

    def advance(self, substeps: int, renew: bool = True) -> None:
        """Step the physics. With ``renew``, derived fields describe the new state, and not the one a step before."""
        stage = mujoco.mjtStage.mjSTAGE_VEL if self.derived and renew else mujoco.mjtStage.mjSTAGE_NONE
        with unprofiled():
            self.step(None, substeps, stage)


def model_digests(models: Sequence[mujoco.MjModel]) -> dict[str, str]:
    """Digests of what was compiled, includes and meshes too, but not of where the files lie.

    Each release of MuJoCo compiles other fields. So only the main ones are compared across releases.
    """
    main, whole = hashlib.sha256(), hashlib.sha256()
    for model in models:
        for values in operator.attrgetter(*_MAIN_FIELDS.split())(model):
            main.update(np.asarray(values, np.float32).tobytes())
        for owner in (model, model.opt):
            for name in dir(owner):
                value = None if name.startswith("_") or "path" in name else getattr(owner, name)
                if isinstance(value, np.ndarray) or (owner is not model and isinstance(value, int | float)):
                    whole.update(np.asarray(value).tobytes())
    return {"model": main.hexdigest(), f"model (as MuJoCo {mujoco.__version__} compiles it)": whole.hexdigest()}


Source: TypeAlias = str | Path | mujoco.MjSpec | Robot


def beside_task(owner: type, member: str) -> Path:
    """The folder of the file in which a task's class defines that member."""
    defining = next(base for base in owner.__mro__ if member in vars(base))
    own = [one for one in (vars(defining)[member], *vars(defining).values()) if inspect.isfunction(one)]
    module = getattr(sys.modules.get(defining.__module__), "__file__", None)
    beside = Path(inspect.getfile(own[0]) if own else module or "").parent
    return beside if beside.is_dir() else Path()


def model_path(source: Source, owner: type) -> Path | None:
    """The MJCF file that a task names, if it names one. A relative path starts at the task's own file."""
    if isinstance(source, mujoco.MjSpec | Robot) or (isinstance(source, str) and source.lstrip().startswith("<")):
        return None
    if not isinstance(source, str | Path):
        raise InputError(
            f"model() must give a path, MJCF text, a mujoco.MjSpec or a tutee.Robot, not {type(source).__name__}."
        )
    return beside_task(owner, "model") / source


def load_spec(source: Source, owner: type) -> mujoco.MjSpec:
    """A fresh, editable description of a task's model."""
    if isinstance(source, mujoco.MjSpec | Robot):
        return source.spec() if isinstance(source, Robot) else source.copy()
    path = model_path(source, owner)
    if path and not path.is_file():
        raise InputError(f"The model {path} does not exist. A relative path starts at the task's file.")
    if path and path.suffix != path.suffix.lower():
        raise InputError(
            f"MuJoCo knows a format only by a lower-case ending. Rename {path} to end in {path.suffix.lower()}."
        )
    return parsed(None, path.absolute()) if path else parsed(str(source), None)
