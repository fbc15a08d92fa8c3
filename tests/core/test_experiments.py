"""Experiments hold their inputs still, and lose nothing."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from toys import QUIET, SMALL, SMALL_TOSS, flags

import tutee

PAYER = """
import gymnasium, numpy as np, pathlib, time
import params

class Payer(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    steps = 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        params.on_step(self.steps)
        return np.zeros(1, np.float32), params.PAY, True, False, {}
"""
BRIEF = SMALL | {"steps": 64, "progress": False}


def payer(folder, pay, on_step="pass"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "payer.py").write_text(PAYER)
    Path(folder, "params.py").write_text(f"import pathlib, time\nPAY = {pay}\ndef on_step(count):\n    {on_step}\n")
    return f"{folder}/payer.py:Payer"


@pytest.mark.slow
def test_each_variant_imports_its_own_neighbours():
    variants = {name: {"task": payer(name, pay)} for name, pay in (("low", 1), ("high", 2))}
    sweep = tutee.sweep(variants["low"]["task"], variants=variants, seeds=1, workers=1, out="sweep", **BRIEF)
    assert [run.evaluation.metrics["return"].mean for run in sweep.runs()] == [1, 2]
    runs = [tutee.train(variants[name]["task"], report=False, **BRIEF) for name in ("low", "high", "low")]
    assert [run.evaluation.metrics["return"].mean for run in runs] == [1, 2, 1]


@pytest.mark.parametrize(("file", "old", "new"), [("params", "PAY = 1", "PAY = 2"), ("payer", "params.PAY", "2")])
@pytest.mark.slow
def test_an_edit_during_a_sweep_stops_it_with_the_runs_so_far(cli, file, old, new):
    edit = f"f = pathlib.Path({str(Path(f'lab/{file}.py').resolve())!r})"
    edit += f"; count == 10 and f.write_text(f.read_text().replace({old!r}, {new!r}, 1))"
    outcome = cli("sweep", payer("lab", 1, edit), *flags(SMALL), "--steps", 64, "--workers", 1, "--out", "sweep")
    assert outcome.status == 2 and "has changed since the sweep began" in outcome.err and "1 of 5" in outcome.out
    assert [run.evaluation.metrics["return"].mean for run in tutee.Sweep.open("sweep").runs()] == [1]


def test_seeds_are_not_added_after_a_dataset_was_replaced(monkeypatch):
    monkeypatch.setattr("tutee.sweeps.sweeping._train_missing", lambda *_: None)

    def sweep(action, seeds):
        np.savez("demos.npz", observations=np.ones((9, 3)), actions=np.full(9, action))
        return tutee.sweep("Pendulum-v1", "bc", demos="demos.npz", seeds=seeds, out="sweep")

    assert len(sweep(1.0, 1).cells) == 1 and len(sweep(1.0, 2).cells) == 2
    with pytest.raises(tutee.InputError, match="another demonstrations version"):
        sweep(-1.0, 3)


def test_a_run_that_starts_from_another_keeps_its_settings_and_level():
    hard = {"randomize": True, "object": "cube", "promotion": 0.0, "discount": 0.9}
    first = tutee.train("toss", steps=256, **hard, **SMALL_TOSS, **QUIET)
    first.folder.write_metrics([{"step": 256, "level": 0.4}])
    second = tutee.train("toss", init=first, episodes=2, discount=0.8, **QUIET)
    assert second.record.settings.items() >= (hard | {"discount": 0.8, "steps": 256}).items()
    assert second.metrics[0]["level"] == 0.4
    assert not tutee.train("toss", init=first, episodes=2, randomize=False, **QUIET).record.settings["randomize"]


def test_nobodys_file_is_replaced(toss, cli):
    for words in (("export", toss, "--out", "mine.onnx"), ("report", toss, "--out", "mine.html")):
        Path(words[-1]).write_text("my work")
        assert cli(*words).status == 2 and Path(words[-1]).read_text() == "my work"
    # Doing the same again loses nothing, so it is allowed.
    for words in [("export", toss, "--out", "new.onnx")] * 2:
        assert cli(*words).status == 0
    assert f"--out {toss / 'policy.onnx'}" in cli("resume", toss).out


def scored(source, name, seed, epochs, success):
    shutil.copytree(source, name)
    record, scores = (json.loads(Path(name, file).read_text()) for file in ("run.json", "evaluation.json"))
    record["options"]["seed"], record["method"]["settings"]["epochs"] = seed, epochs
    scores["metrics"]["success"]["mean"] = success
    for file, content in (("run.json", record), ("evaluation.json", scores)):
        Path(name, file).write_text(json.dumps(content))
    return name


def test_a_comparison_shows_a_failed_seed_and_only_its_own_tables(toss):
    steady = [scored(toss, f"a{seed}", seed, 1, 1.0) for seed in range(5)]
    once_failed = [scored(toss, f"b{seed}", seed, 2, float(seed < 4)) for seed in range(5)]
    tutee.report(*steady, *once_failed)
    assert Path("comparison-tables/paired-differences.csv").exists()
    Path("comparison-tables/notes.md").write_text("mine")
    tutee.report(*once_failed)
    assert not list(Path("comparison-tables").glob("paired*")) and Path("comparison-tables/notes.md").exists()
    table = tutee.Sweep.gather(once_failed).table()
    headline = dict(zip(table.header, table.rows[0], strict=True))
    assert headline["success"].low < 1 and headline["lowest seed"] == 0


def test_a_recording_that_finds_no_room_leaves_nothing(spawn):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = spawn("record", "reach", "--episodes", 8, "--out", "data/demos", preexec_fn=small_disk)
    errors = process.communicate()[1]
    assert process.returncode == 1 and errors.count("\n") == 1 and "Cannot write" in errors
    assert not list(Path().glob("data/*")) + list(Path().glob("data/.*"))


def test_what_a_killed_recording_left_goes_with_the_next():
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    Path(f".demos.{dead.pid}.partial/data").mkdir(parents=True)
    tutee.record("reach", episodes=1, out="demos")
    assert list(Path().iterdir()) == [Path("demos")]


def heeds_signals(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["SigCgt"], 16) >> (signal.SIGTERM - 1) & 1


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("delay", [0, 0.3, *(pytest.param(x / 7, marks=pytest.mark.slow) for x in range(1, 13))])
def test_ctrl_c_is_heeded_while_libraries_load(spawn, delay):
    process = spawn("train", "toss", "--steps", 10**8)
    while not heeds_signals(process):
        time.sleep(0.002)
    assert "jaxlib" not in Path(f"/proc/{process.pid}/maps").read_text()
    time.sleep(delay)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130


STARTS_A_TIMER = """
import signal, sys, threading, time
from tutee import process

def press_ctrl_c(frame, event, _):
    if frame.f_code.co_name == "wait":
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
process.stop_on_signals()
timer = threading.Timer(600, print)
sys.setprofile(press_ctrl_c)
timer.start()
try:
    time.sleep(600)
except KeyboardInterrupt:
    timer.cancel()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot signal itself gently")
def test_ctrl_c_waits_until_a_thread_has_started_so_that_its_owner_can_stop_it():
    assert subprocess.run([sys.executable, "-c", STARTS_A_TIMER], timeout=30, check=False).returncode == 0


@pytest.mark.parametrize("command", ["train", "record", "sweep"])
@pytest.mark.slow
def test_sigterm_outside_the_training_loop_ends_with_130(spawn, command):
    waits = f"count > 40 and (pathlib.Path({str(Path('waiting').resolve())!r}).touch(), time.sleep(0.01))"
    task, many = payer("lab", 1, waits), ["--episodes", 100_000, "--out", "out"]
    if command == "record":
        words = [tutee.train(task, report=False, **BRIEF).path, "--task", task]
    else:
        words = [task, *flags(SMALL), "--steps", 64]
    process = spawn(command, *words, *many)
    while not Path("waiting").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.terminate()
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130
    if command == "train":
        assert tutee.Run("out").record.status == "interrupted" and tutee.load("out")
    assert command != "record" or not list(Path().glob("*out*")) + list(Path().glob(".out*"))


def test_a_run_outlives_the_reader_of_its_output():
    words = [sys.executable, "-m", "tutee", "train", "CartPole-v1", *flags(SMALL), "--steps", "64", "--no-report"]
    with subprocess.Popen([*words, "--out", "run"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0 and tutee.Run("run").record.status == "done"


def test_a_run_resumes_after_its_project_is_renamed(press_ctrl_c):
    Path("project").mkdir()
    np.savez("project/demos.npz", observations=np.eye(9), actions=np.arange(9))
    press_ctrl_c(50)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("logs", "bc", data="project/demos.npz", steps=100, out="project/runs/one", **QUIET)
    Path("project").rename("thesis")
    assert tutee.resume("thesis/runs/one", progress=False).record.done == 100
    assert tutee.Run("thesis/runs/one").evaluate().episodes


@pytest.mark.parametrize(
    "words",
    [
        ["toss", "--hidden", ",".join(["4096"] * 12)],
        ["reach", "--hidden", ",".join(["4096"] * 12)],
        ["toss", "--method", "distill", "--hidden", ",".join(["4096"] * 12)],
        ["tabletop", "--method", "strol", "--hidden", ",".join(["4096"] * 12)],
        ["toss", "--hidden", ",".join(["8"] * 5000)],
        ["toss", "--threads", "4096"],
    ],
    ids=lambda words: " ".join(words)[:40],
)
def test_sizes_beyond_any_use_are_refused(spawn, words):
    process = spawn("train", *words)
    assert process.wait(timeout=20) == 2 and not list(Path().glob("runs/*"))


@pytest.mark.slow
def test_a_task_from_a_script_or_notebook_is_held_still(press_ctrl_c):
    def defined(pay):
        names = {"__name__": "__main__"}
        exec(f"import toys\nclass Paid(toys.Endless):\n    def pay(self, action):\n        return {pay}", names)
        return names["Paid"]

    sweep = tutee.sweep(defined(1.0), out="sweep", seeds=1, workers=1, **BRIEF)
    assert [cell.status for cell in sweep.cells] == ["done"]
    press_ctrl_c(64)
    with pytest.raises(KeyboardInterrupt):
        tutee.train(defined(1.0), out="run", report=False, **BRIEF | {"steps": 128})
    with pytest.raises(tutee.InputError, match="has changed since"):
        tutee.resume("run", defined(2.0))
    assert tutee.resume("run", defined(1.0)).record.status == "done"
