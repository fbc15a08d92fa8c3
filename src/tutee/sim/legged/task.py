"""A legged task with its scores, its figures and its joystick, all in the robot's own physics."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation, Joystick, Learned, Live, Tuned
from tutee.figures import GREY, Area, Chart, Figure, Line, Points, Replay
from tutee.render.view import View
from tutee.sim.environment import evaluation_seeds
from tutee.sim.legged.definition import LeggedDefinition
from tutee.sim.legged.motion import HELD, PERIOD
from tutee.sim.mujoco.environment import MujocoEnvironment
from tutee.sim.rollout import first_episodes, rollout

AXES = ("forward", "m/s"), ("sideways", "m/s"), ("turning", "rad/s")


class LeggedTask(LeggedDefinition):
    """Subclass this with ``rewards``, written in terms of ``self.motion(sim)``. The rest follows from the robot."""

    default_episodes = 32

    @property
    def tuned(self) -> Tuned:
        ppo: dict[str, object] = {"steps": 2_000_000, "environments": 128, "rollout": 16, "batch": 512, "epochs": 3}
        ppo |= {"hidden": (128, 128), "activation": "relu", "learning_rate": None, "target_kl": 0.06}
        ppo |= {"exploration": 0.22, "final_exploration": 0.07}
        # A step's effect on speed shows at once, so a short horizon learns soonest. A fall from two legs is slower.
        ppo |= {"discount": 0.95, "trace_decay": 0.7}
        return {
            "ppo": ppo | ({"steps": 6_000_000, "discount": 0.98, "trace_decay": 0.9} if len(self.legs.feet) < 3 else {})
        }

    @property
    def default_curriculum(self) -> str:
        return "stages" if self.graded or self.randomize else "none"

    @property
    def view(self) -> View:  # type: ignore[override]
        size = max(self.legs.length, np.ptp(self.legs.places[:, 0]) / 1.3)
        return View((0, 0, self.ground.floor + 0.8 * self.legs.height), 5 * size, 130, -15, follow=self.legs.base)

    @functools.cached_property
    def _whole(self) -> Self:
        """The same task as it is scored, in the file's own physics."""
        return dataclasses.replace(self, contacts="all", _is_judged=True)

    def evaluate(self, learned: object, episodes: int, seed: int) -> Evaluation:
        return super(LeggedTask, self._whole).evaluate(learned, episodes, seed)

    def replay(self, learned: object, episodes: int, seed: int, width: int) -> Replay:
        return super(LeggedTask, self._whole).replay(learned, episodes, seed, width)

    def live(self, learned: object, seed: int) -> Live:
        """One endless episode, which starts again after a fall. Its commands come from the joystick."""
        task, stick = self._whole.singles[0], Joystick(tuple(self.speeds), np.zeros(3))
        environment, agent = task.driven_by(learned, 1)
        inner, data = environment.unwrapped, mujoco.MjData(task.scene.model)
        assert isinstance(inner, MujocoEnvironment)
        inner.horizon, inner.posed = np.iinfo(np.int64).max, True

        def motion() -> Iterator[float]:
            for moment in rollout(environment, agent, environment.reset([seed])):
                inner.sim.memory["commands"][:] = stick.command
                task.scene.place(data, moment.step.observation.pose[0])
                yield PERIOD

        self.view.make_default(task.scene.model)
        return Live(task.scene.model, data, motion(), self.legs.base, stick)

    def all_figures(self, learned: Learned, evaluation: Evaluation) -> Sequence[Figure]:
        usual = super(LeggedTask, self._whole).all_figures(learned, evaluation)
        return [*_tracking(evaluation), *self._one_episode(learned), *usual]

    def _one_episode(self, learned: Learned) -> list[Chart]:
        task = self._whole.singles[0]
        environment, agent = task.driven_by(learned, 1)
        inner, rows = environment.unwrapped, []
        assert isinstance(inner, MujocoEnvironment)
        with contextlib.closing(environment):
            for _ in itertools.islice(first_episodes(environment, agent, evaluation_seeds(0, 1)), self.horizon - 1):
                if type(self).advance is LeggedTask.advance:
                    # A steady walk shows the gait. A task with its own advance may steer itself.
                    inner.sim.memory["commands"][:, 0] = self.speeds * [0.7, 0, 0]
                motion = self._whole.motion(inner.sim)
                rows.append((motion.command[0], motion.twist[0], motion.contacts[0]))
        commanded, achieved, contacts = map(np.array, zip(*rows, strict=True))
        time, lines = PERIOD * np.arange(1, len(rows) + 1), []
        stride = np.full(steps := max(round(1 / (self.frequency * PERIOD)), 1), 1 / steps)
        for axis, (name, unit) in enumerate(AXES):
            achieved[:, axis] = np.convolve(achieved[:, axis], stride)[: len(time)]
            label = f"{name} ({unit})"
            lines += [Line(time, achieved[:, axis], label), Line(time[1:], commanded[1:, axis], label, dashed=True)]
        speeds = Chart(
            "One episode",
            "time (s)",
            "speed",
            lines,
            "Each speed is the mean over the last stride. Dashed lines are commands.",
        )
        return [speeds, _footfalls(contacts[:HELD], self.legs.feet)]


def _tracking(evaluation: Evaluation) -> list[Chart]:
    if "achieved" not in evaluation.details:
        return []
    stood = ~evaluation.samples["fell"]
    commanded, achieved = (evaluation.details[name][stood].reshape(-1, 3) for name in ("commands", "achieved"))
    caption, charts = "Each point is the mean over one command, after its first second. Falls are left out.", []
    for axis, (name, unit) in enumerate(AXES if stood.any() else ()):
        ends = [commanded[:, axis].min(), commanded[:, axis].max()]
        layers: list[Line | Points] = [
            Line(ends, ends, colour=GREY, dashed=True),
            Points(commanded[:, axis], achieved[:, axis]),
        ]
        charts.append(Chart(f"Speed {name}", f"commanded ({unit})", f"achieved ({unit})", layers, caption))
    return charts


def _footfalls(contacts: Array, feet: Sequence[str]) -> Chart:
    bars = []
    for index, (name, touching) in enumerate(zip(feet, contacts.T, strict=True), start=1):
        edges = PERIOD * np.flatnonzero(np.diff(touching, prepend=False, append=False)).reshape(-1, 2)
        bars += [Area([a, b, b, a], index + np.array([-0.35, -0.35, 0.35, 0.35]), f"{index}: {name}") for a, b in edges]
    return Chart("Footfalls", "time (s)", "foot", bars, "When each foot is on the ground, at that episode's start.")
