"""A MuJoCo task, with the environments, variants, scores and pictures that follow from its definition."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation, Learned, Live, Tuned
from tutee.errors import InputError, unknown
from tutee.figures import Figure, Metric, Replay
from tutee.render.eye import Lens
from tutee.robots import Robot
from tutee.settings import declared
from tutee.sim.blocks import shares
from tutee.sim.environment import Environment
from tutee.sim.mujoco import mixture, robustness
from tutee.sim.mujoco.definition import Definition
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.sim.mujoco.mixture import Mixture
from tutee.sim.mujoco.playback import Film, live
from tutee.sim.mujoco.simulation import model_digests, model_path


class MujocoTask(Definition):
    """Subclass this with ``model``, ``observe`` and ``rewards``; the rest is optional.

    Each function takes a :class:`Simulation`, and works on all its rows at once.
    """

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

    @property
    def tuned(self) -> Tuned:
        # All rows step in one call, so many cost little more than few.
        sizes = {"environments": 64, "rollout": 16, "batch": 256, "epochs": 8, "trace_decay": 0.95}
        return {"ppo": sizes | {"learning_rate": 2e-3, "exploration": 0.5, "hidden": (64, 64), "activation": "tanh"}}

    @property
    def default_curriculum(self) -> str:
        has_success = type(self).success is not MujocoTask.success
        return ("automatic" if has_success else "stages") if self.randomize else "none"

    def environment(self, size: int, threads: int = 0) -> MujocoEnvironment | Mixture:
        return self._simulated(size, threads, joints=False)

    def _simulated(self, size: int, threads: int, joints: bool) -> MujocoEnvironment | Mixture:
        if not self.variants:
            return MujocoEnvironment(self, size, threads, joints)
        if size < len(self.variants):
            raise InputError(f"{len(self.variants)} variants need at least as many environments, not {size}.")
        sizes = zip(self.variants.items(), shares(size, len(self.variants)), strict=True)
        return Mixture({name: MujocoEnvironment(task, own, threads, joints) for (name, task), own in sizes})

    def seen_through(self, lens: Lens | None, size: int, threads: int = 0) -> Environment:
        if lens is None:
            return self.environment(size, threads)
        # It loads Numba, which takes a moment.
        from tutee.sim.mujoco.cameras import Cameras

        return Cameras(self._simulated(size, threads, joints=True), lens._replace(scenery=self.scenery or lens.scenery))

    def training_lens(self, resolution: int, shuffled: bool) -> Lens:
        from tutee.sim.mujoco.cameras import eyes

        for single in self.singles:
            eyes(single)
        if self.scenery == "unseen":
            raise InputError(
                "Unseen scenes are kept for evaluation. Train with --scenery random, then evaluate on them."
            )
        return Lens(resolution, self.scenery or "canonical", shuffled)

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
        sources = [task.model() for task in self.singles]
        paths = {path.absolute() for one in sources if (path := model_path(one, type(self)))}
        files = [Path(file) for path in paths for file in (path, *mujoco.mju_getXMLDependencies(str(path)))]
        return files + [file for one in sources if isinstance(one, Robot) for file in one.files]

    def evaluate(self, learned: object, episodes: int, seed: int) -> Evaluation:
        if self.variants:
            return mixture.evaluate(self.variants, learned, episodes, seed)
        return super().evaluate(learned, episodes, seed)

    def all_meanings(self) -> dict[str, Metric]:
        whole = super().all_meanings()
        # Which metric is the headline, and so is given for each variant, shows only in an evaluation.
        each = {
            f"{name} {label}": one.but(meaning=f"the same, for {label} alone")
            for label, task in self.variants.items()
            for name, one in task.all_meanings().items()
        }
        return each | whole

    def all_figures(self, learned: Learned, evaluation: Evaluation) -> Sequence[Figure]:
        against_physics = robustness.charts(self.variants or {"": self}, learned) if self.randomize else []
        return [*learned.figures(self), *self.figures(learned, evaluation), *against_physics]

    def painter(self, width: int) -> Callable[[Array], Array]:
        return self.scene.painter(width)

    def replay(self, learned: object, episodes: int, seed: int, width: int) -> Replay:
        each = -(-episodes // len(self.singles))
        films = [(Film.record(*task.driven_by(learned, 1), each, seed), task.scene) for task in self.singles]
        return mixture.in_turn([film.replay(scene, width) for film, scene in films])

    def live(self, learned: object, seed: int) -> Live:
        # The viewer holds one model, so the seed chooses the variant.
        task = self.singles[seed % len(self.singles)]
        return live(*task.driven_by(learned, 1), seed, task.scene)
