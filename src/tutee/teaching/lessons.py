"""Teaching an arm by hand, and replaying what was taught through another rule."""

import contextlib
import itertools
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tutee.api.planning import RunPlan, renamed, stored_settings
from tutee.api.resolving import find_task
from tutee.api.run import Run
from tutee.arrays import Array
from tutee.corrections import Arm, ArmTask, Franka, Learner, calibrate
from tutee.corrections.arms.guard import Guard
from tutee.corrections.arms.simulated import SimulatedArm
from tutee.corrections.calibration import FEWEST
from tutee.corrections.following import PERIOD, Follower, Update
from tutee.corrections.scripted import ScriptedHuman, simulated_arm
from tutee.errors import InputError
from tutee.runs import interruption
from tutee.runs.display import Display
from tutee.runs.folder import is_unused, numbered, sole_writer
from tutee.runs.lesson import REGRET, Correction, Lesson
from tutee.settings import Settings, declared, setting
from tutee.teaching.rules import learner_for
from tutee.views.live import Viewer

PathLike = str | os.PathLike[str]


class Teaching(Settings):
    """How one lesson is held."""

    participant: str = setting("", "a label for the person, kept in the lesson")
    seed: int = setting(0, "decides the robot's first guess, and the scripted human", low=0, high=2**32 - 1)
    demo: bool = setting(False, "play the ideal path; nothing is learned or recorded")
    scripted: bool = setting(False, "a simulated human pushes the simulated arm, with no browser")
    push_force: float | None = setting(
        None, "the scripted human's hardest push, in N (default: with --robot, three times the push threshold)", above=0
    )
    seconds: float | None = setting(None, "end the lesson after so long (default: at Finish or Ctrl-C)", above=0)
    pace: float = setting(1.0, "seconds from one waypoint to the next", low=0.3, high=60)
    realtime: bool = setting(True, "with --arm, insist on a real-time kernel, as a real Franka needs")

    def check(self) -> None:
        if self.demo and self.scripted:
            raise InputError("A demonstration has no pushes, so it cannot be scripted. Give one of the two.")
        if self.push_force and not self.scripted:
            raise InputError("push_force describes the scripted human. Add --scripted, or leave it out.")
        try:
            self.participant.encode()
        except UnicodeEncodeError:
            raise InputError("The participant's label is not valid Unicode. Check the terminal's encoding.") from None


def teach(
    task: Any = "panda",
    method: Any = None,
    *,
    run: PathLike | Learner | None = None,
    arm: Arm | str | None = None,
    replay: PathLike | None = None,
    out: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Lesson | None:
    """Hold one lesson, saving each correction as it happens. A demonstration gives None.

    A lesson in the browser begins when its page is opened. One that nobody opens is returned, but not saved.

    Args:
        task: ``"panda"``, or your own :class:`ArmTask`.
        method: the rule. One that needs training is trained once, and kept under ``runs/rules``; or each time,
            if it or the task is defined in the running script or a notebook.
        run: a trained run, or a learner, whose rule and task settings are used instead.
        arm: your own :class:`Arm`, or the address of a Franka; by default a simulated arm in the browser,
            which is a Panda unless the setting ``robot`` names a URDF or an MJCF.
        replay: a lesson, whose corrections go through the rule in place of new ones.
        out: a new folder for the lesson; by default the next free one under ``lessons``.
        settings: of :class:`Teaching`, the viewer, the task or the method.
    """
    options, viewer = (
        owner(**{name: settings.pop(name) for name in declared(owner) if name in settings})
        for owner in (Teaching, Viewer)
    )
    assert isinstance(options, Teaching) and isinstance(viewer, Viewer)
    if run is not None and method is not None:
        raise InputError("A run brings its own rule. Give --run or --method, not both.")
    if arm is not None and options.scripted:
        raise InputError("The scripted human pushes only the simulated arm. Leave out --arm or --scripted.")
    if replay is not None and (arm is not None or options.scripted or options.demo):
        raise InputError("A replay moves no arm. Leave out --arm, --scripted and --demo.")
    if out is not None:
        _require_unused(Path(out))
    source = None if replay is None else Lesson.open(replay)
    if isinstance(run, Learner):
        task = run.task
    else:
        task = find_task(task)
        known = declared(type(task.value)).keys() - task.chosen
        # A run or a lesson brings the settings that it was made with, such as the goal.
        parts = [*([Run(run).record.task] if run is not None else []), *([source.task] if source else [])]
        for part in reversed(parts):
            # One's own task has many names: as a class, and by each path to its file.
            if task.origin == "user" or part.name == task.name:
                stored = renamed(stored_settings(part), type(task.value))
                settings = {name: value for name, value in stored.items() if name in known} | settings
    plan = RunPlan.make(
        task, "gradient" if options.demo or run else method, {"episodes": 100} | settings | {"report": False}
    )
    chosen, display = plan.task.value, Display(progress)
    if not isinstance(chosen, ArmTask):
        raise InputError(f"{plan.task.name} has no arm to push. Use panda, or a tutee.corrections.ArmTask.")
    if isinstance(arm, str | Franka):
        _require_own_limits(chosen)
    human = ScriptedHuman(chosen, options.seed, options.push_force)
    # Connecting moves nothing, and a wrong address should not have to wait for the training.
    arm = Franka(arm, options.realtime) if isinstance(arm, str) else arm
    learner = learner_for(plan, run, display)
    if source:
        return _replay(source, learner, options, out, display)
    return _hold(plan, learner, human, options, arm, viewer, out, display)


def _require_own_limits(task: ArmTask) -> None:
    """Settings may come from a stored run, and so must never widen what a real Franka is allowed."""
    if task.robot:
        raise InputError("A real Franka keeps its own limits, not those of a robot's file. Leave out --robot or --arm.")
    own, asked = task.safety, task.arm_limits
    if min(*np.subtract(asked.low, own.low), *np.subtract(own.high, asked.high), own.reach - asked.reach) < 0:
        raise InputError(
            f"On a real Franka, --workspace and --reach can only narrow the task's safety limits: {own.low[:3]} to "
            f"{own.high[:3]}, within {own.reach} m. Give narrower ones, or change `safety` in a task of your own."
        )


def _hold(
    plan: RunPlan,
    learner: Learner,
    human: ScriptedHuman,
    options: Teaching,
    arm: Arm | None,
    viewer: Viewer,
    out: PathLike | None,
    display: Display,
) -> Lesson | None:
    task = learner.task
    assert isinstance(task, ArmTask)
    wish = human.wishes[-1] if options.scripted else np.array(task.wanted())
    learner.reset(wish if options.demo else human.guess)
    # This also compiles the planner, which must not happen while the watchdog is counting.
    regret = task.assess(learner.theta, wish)[0]
    with contextlib.ExitStack() as stack:
        if arm is None:
            arm = simulated_arm(task)
        scribe = None
        if not options.demo:
            lesson = Lesson(
                task=plan.record().task,
                rule=learner.rule.name,
                participant=options.participant,
                human="scripted" if options.scripted else "person",
                features=list(learner.weights),
                wish=wish.tolist(),
                guess=learner.theta.tolist(),
                regret=regret,
                first_regret=regret,
            )
            folder = stack.enter_context(_new_folder(out, type(task).__name__.lower()))
            scribe = stack.enter_context(contextlib.closing(_Scribe(lesson, folder, task, display)))
        stage = None
        if isinstance(arm, SimulatedArm) and not options.scripted:
            from tutee.views.stage import Stage

            stage = Stage(arm, task, options.demo)
            display.say("The arm starts when its page is open.")
            if not stack.enter_context(stage.open(viewer, options.seconds)):
                return scribe.lesson if scribe else None
        asked = stack.enter_context(interruption.held())
        # The guard is entered last, so that the arm is stopped before anything else is tidied away.
        follower = Follower(learner, stack.enter_context(Guard(arm, task.arm_limits)), options.pace, not options.demo)
        began = arm.clock()
        wrenches: Iterator[Array | None] = itertools.repeat(None)
        if options.scripted and isinstance(arm, SimulatedArm):
            wrenches = human.wrenches(follower, arm)
        else:
            display.say(f"The arm is moving. {'Finish on the page, or ' * bool(stage)}Ctrl-C stops it.")
        for wrench in wrenches:
            if asked.is_set():
                raise KeyboardInterrupt
            if wrench is not None and isinstance(arm, SimulatedArm):
                arm.push(wrench)
            arm.wait(PERIOD)
            updates, elapsed = follower.tick(), arm.clock() - began
            if scribe:
                scribe.note(updates, elapsed, follower.sensor.seconds)
            is_over = elapsed >= options.seconds if options.seconds else options.demo and follower.has_arrived
            if (stage and not stage.show(follower.path, learner.theta, scribe.status if scribe else ())) or is_over:
                break
    return scribe.lesson if scribe else None


class _Scribe:
    """Keeps a lesson's file up to date."""

    def __init__(self, lesson: Lesson, folder: Path, task: ArmTask, display: Display):
        self.lesson, self._folder, self._task, self._display = lesson, folder, task, display
        self._has_begun = False

    @property
    def status(self) -> list[str]:
        """For the page: where the lesson is, how it has gone, and what to do with it."""
        report = f"To see its report, run: tutee report {shlex.quote(str(self._folder))}"
        return [f"This lesson is saved in {self._folder.absolute()}", _summary(self.lesson), report, REGRET]

    def note(self, updates: Sequence[Update], time: float, pushing: float) -> None:
        lesson = self.lesson
        lesson.correction_time = round(pushing, 3)
        if not self._has_begun:
            lesson.save(self._folder)
            self._has_begun = True
        if updates:
            lesson.corrections += [Correction(time, *(part.tolist() for part in update)) for update in updates]
            lesson.regret = self._task.assess(updates[-1].theta, np.array(lesson.wish))[0]
            lesson.save(self._folder)
            weights = zip(lesson.features, updates[-1].theta, strict=True)
            self._display.say(f"{time:5.1f} s  " + "  ".join(f"{name} {weight:+.2f}" for name, weight in weights))

    def close(self) -> None:
        # A lesson that never began must not count in a report.
        if not self._has_begun:
            self._display.say("The lesson never began, so nothing was saved.")
            return
        lesson, made = self.lesson, self.lesson.corrections
        if len(made) >= FEWEST:
            fit = calibrate(self._task, [one.state for one in made], [one.correction for one in made], lesson.wish)
            lesson.noise, lesson.bias = fit.noise, list(fit.bias)
        lesson.save(self._folder)
        self._display.say(f"{_summary(lesson)} Saved in {self._folder}")


@contextlib.contextmanager
def _new_folder(out: PathLike | None, stem: str) -> Iterator[Path]:
    folder = numbered(Path("lessons"), stem) if out is None else Path(out)
    try:
        with sole_writer(folder):
            _require_unused(folder)
            yield folder
    finally:
        if out is None and is_unused(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _require_unused(folder: Path) -> None:
    if not is_unused(folder):
        raise InputError(f"{folder} is in use, and a lesson is never overwritten. Choose a new or empty folder.")


def _replay(source: Lesson, learner: Learner, options: Teaching, out: PathLike | None, display: Display) -> Lesson:
    assert isinstance(learner.task, ArmTask)
    thetas, change = source.replay(learner), msgspec.structs.replace
    first, last = (learner.task.assess(theta, np.array(source.wish))[0] for theta in thetas[[0, -1]])
    lesson = change(
        source,
        rule=learner.rule.name,
        participant=options.participant or source.participant,
        human="scripted, replayed" if "scripted" in source.human else "replayed",
        regret=last,
        first_regret=first if source.was_attended else None,
        corrections=[change(one, theta=x.tolist()) for one, x in zip(source.corrections, thetas[1:], strict=True)],
    )
    with _new_folder(out, "replay") as folder:
        lesson.save(folder)
    display.say(f"{_summary(lesson)} Saved in {folder}")
    return lesson


def _summary(lesson: Lesson) -> str:
    count, before = (
        len(lesson.corrections),
        "" if lesson.first_regret is None else f"from {lesson.first_regret:.3g} to ",
    )
    return (
        f"{count} correction{'s' * (count != 1)} in {lesson.correction_time:.1f} s of pushing; "
        f"regret {before}{lesson.regret:.3g} under {lesson.rule}."
    )
