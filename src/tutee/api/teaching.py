"""Teaching an arm by hand, and replaying what was taught through another rule."""

import contextlib
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tutee.api.planning import Plan, stored_settings
from tutee.api.run import Run
from tutee.api.training import carry_out
from tutee.corrections import Arm, ArmTask, Franka, Learner, calibrate
from tutee.corrections.arms.guard import Guard
from tutee.corrections.arms.simulated import SimulatedPanda, panda_model
from tutee.corrections.calibration import FEWEST
from tutee.corrections.scripted import ScriptedHuman
from tutee.corrections.trial import PERIOD, Lesson, Trial, full_pose
from tutee.errors import InputError
from tutee.runs import interruption, storage
from tutee.runs.display import Display
from tutee.runs.folder import is_unused, numbered, sole_writer
from tutee.runs.recording import Correction, Recording
from tutee.settings import Settings, declared, setting
from tutee.views.live import Viewer

PathLike = str | os.PathLike[str]


class Teaching(Settings):
    """How one trial is held."""

    participant: str = setting("", "a label for the person, kept in the recording")
    seed: int = setting(0, "decides the robot's first guess, and the scripted human", low=0, high=2**32 - 1)
    demo: bool = setting(False, "play the ideal path; nothing is learned or recorded")
    scripted: bool = setting(False, "a simulated human pushes the simulated arm, with no browser")
    seconds: float | None = setting(None, "end the trial after so long (default: at Ctrl-C)", above=0)
    pace: float = setting(1.0, "seconds from one waypoint to the next", low=0.3, high=60)
    realtime: bool = setting(True, "with --arm, insist on a real-time kernel, as a real Franka needs")

    def check(self) -> None:
        if self.demo and self.scripted:
            raise InputError("A demonstration has no pushes, so it cannot be scripted. Give one of the two.")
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
) -> Recording | None:
    """Hold one trial, saving each correction as it happens. A demonstration gives None.

    Args:
        task: ``"panda"``, or your own :class:`ArmTask`.
        method: the rule. One that needs training is trained once, and kept under ``runs/rules``.
        run: a trained run, or a learner, whose rule and task settings are used instead.
        arm: your own :class:`Arm`, or the address of a Franka; by default a simulated Panda in the browser.
        replay: a recording, whose corrections go through the rule in place of a trial.
        out: a new folder for the recording; by default the next free one under ``recordings``.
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
    source = None if replay is None else Recording.open(replay)
    if isinstance(run, Learner):
        task = run.task
    elif isinstance(task, str):
        # A run or a recording brings the settings that it was made with, such as the goal.
        parts = [*([Run(run).record.task] if run is not None else []), *([source.task] if source else [])]
        for part in reversed(parts):
            settings = stored_settings(part) | settings if part.name == task else settings
    plan = Plan.make(
        task, "gradient" if options.demo or run else method, {"episodes": 100} | settings | {"report": False}
    )
    chosen, display = plan.task.value, Display(progress)
    if not isinstance(chosen, ArmTask):
        raise InputError(f"{plan.task.name} has no arm to push. Use panda, or a tutee.corrections.ArmTask.")
    # Connecting moves nothing, and a wrong address should not have to wait for the training.
    arm = Franka(arm, options.realtime) if isinstance(arm, str) else arm
    learner = _learner(plan, run, display)
    if source:
        return _replay(source, learner, options, out, display)
    return _hold(plan, learner, options, arm, viewer, out, display)


def _hold(
    plan: Plan,
    learner: Learner,
    options: Teaching,
    arm: Arm | None,
    viewer: Viewer,
    out: PathLike | None,
    display: Display,
) -> Recording | None:
    task = learner.task
    assert isinstance(task, ArmTask)
    human = ScriptedHuman(task, options.seed)
    wish = human.wishes[-1] if options.scripted else np.array(task.wanted())
    learner.reset(wish if options.demo else human.guess)
    # This also compiles the planner, which must not happen while the watchdog is counting.
    regret = task.assess(learner.theta, wish)[0]
    with contextlib.ExitStack() as stack:
        if arm is None:
            arm = SimulatedPanda(panda_model(task.dress), full_pose(np.array(task.home())))
        scribe = None
        if not options.demo:
            recording = Recording(
                task=plan.record().task,
                rule=learner.rule.name,
                participant=options.participant,
                human="scripted" if options.scripted else "person",
                features=list(learner.weights),
                wish=wish.tolist(),
                guess=learner.theta.tolist(),
                regret=regret,
            )
            folder = stack.enter_context(_new_folder(out, type(task).__name__.lower()))
            scribe = stack.enter_context(contextlib.closing(_Scribe(recording, folder, task, display)))
        stage = None
        if isinstance(arm, SimulatedPanda) and not options.scripted:
            from tutee.views.stage import Stage

            stage = Stage(arm, learner.problem.names, options.demo)
            stack.enter_context(stage.open(viewer))
        asked = stack.enter_context(interruption.held())
        # The guard is entered last, so that the arm is stopped before anything else is tidied away.
        trial = Trial(learner, stack.enter_context(Guard(arm, task.limits)), options.pace, not options.demo)
        began = arm.clock()
        if not options.scripted:
            display.say("The arm is moving. Ctrl-C stops it.")
        for wrench in human.wrenches(trial) if options.scripted else itertools.repeat(None):
            if asked.is_set():
                raise KeyboardInterrupt
            if wrench is not None and isinstance(arm, SimulatedPanda):
                arm.push(wrench)
            arm.wait(PERIOD)
            lessons, elapsed = trial.tick(), arm.clock() - began
            if scribe:
                scribe.note(lessons, elapsed, trial.sensor.seconds)
            is_over = elapsed >= options.seconds if options.seconds else options.demo and trial.has_arrived
            if is_over or (stage and not stage.show(trial.path, learner.theta)):
                break
    return scribe.recording if scribe else None


class _Scribe:
    """Keeps a recording's file up to date."""

    def __init__(self, recording: Recording, folder: Path, task: ArmTask, display: Display):
        self.recording, self._folder, self._task, self._display = recording, folder, task, display
        self._has_begun = False

    def note(self, lessons: Sequence[Lesson], time: float, pushing: float) -> None:
        recording = self.recording
        recording.correction_time, self._has_begun = round(pushing, 3), True
        if lessons:
            recording.corrections += [Correction(time, *(part.tolist() for part in lesson)) for lesson in lessons]
            recording.regret = self._task.assess(lessons[-1].theta, np.array(recording.wish))[0]
            recording.save(self._folder)
            weights = zip(recording.features, lessons[-1].theta, strict=True)
            self._display.say(f"{time:5.1f} s  " + "  ".join(f"{name} {weight:+.2f}" for name, weight in weights))

    def close(self) -> None:
        # A trial that never began must not count in a report.
        if not self._has_begun:
            return
        recording, made = self.recording, self.recording.corrections
        if len(made) >= FEWEST:
            fit = calibrate(self._task, [one.state for one in made], [one.correction for one in made], recording.wish)
            recording.noise, recording.bias = fit.noise, list(fit.bias)
        recording.save(self._folder)
        self._display.say(_summary(recording, self._folder))


def _learner(plan: Plan, run: PathLike | Learner | None, display: Display) -> Learner:
    task, method = plan.task.value, plan.method.value
    assert isinstance(task, ArmTask)
    if isinstance(run, Learner):
        return Learner(task, run.rule)
    if run is None and not hasattr(method, "steps"):
        return Learner(task, method.rule(task.problem))  # type: ignore[attr-defined]
    if run is None:
        record = plan.record()
        digest = hashlib.sha256(storage.encode([record.task, record.method, record.fingerprints, record.versions]))
        name = f"{type(task).__name__}-{type(method).__name__}-{digest.hexdigest()[:8]}".lower()
        run = carry_out(plan, Path("runs", "rules", name), display, fresh=False)
    learner = Run(run).learned(task)
    if not isinstance(learner, Learner):
        raise InputError(f"{run} holds no rule for learning from corrections. Give a run of `tutee train panda`.")
    return learner


@contextlib.contextmanager
def _new_folder(out: PathLike | None, stem: str) -> Iterator[Path]:
    folder = numbered(Path("recordings"), stem) if out is None else Path(out)
    try:
        with sole_writer(folder):
            _require_unused(folder)
            yield folder
    finally:
        if out is None and is_unused(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _require_unused(folder: Path) -> None:
    if not is_unused(folder):
        raise InputError(f"{folder} is in use, and a recording is never overwritten. Choose a new or empty folder.")


def _replay(
    source: Recording, learner: Learner, options: Teaching, out: PathLike | None, display: Display
) -> Recording:
    assert isinstance(learner.task, ArmTask)
    thetas, change = source.replay(learner), msgspec.structs.replace
    recording = change(
        source,
        rule=learner.rule.name,
        participant=options.participant or source.participant,
        human="scripted, replayed" if "scripted" in source.human else "replayed",
        regret=learner.task.assess(learner.theta, np.array(source.wish))[0],
        corrections=[change(one, theta=x.tolist()) for one, x in zip(source.corrections, thetas[1:], strict=True)],
    )
    with _new_folder(out, "replay") as folder:
        recording.save(folder)
    display.say(_summary(recording, folder))
    return recording


def _summary(recording: Recording, folder: Path) -> str:
    return (
        f"{len(recording.corrections)} corrections in {recording.correction_time:.1f} s of pushing; "
        f"regret {recording.regret:.3g} under {recording.rule}. Saved in {folder}"
    )
