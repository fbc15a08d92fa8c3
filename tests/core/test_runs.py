import contextlib
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import toys
from toys import QUIET, SMALL, SMALL_TOSS, flags

import tutee
from tutee.api.planning import RunPlan
from tutee.contracts import Model, Progress, Trainer
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.runs.folder import sole_writer
from tutee.tasks.toss import Toss


def results(path):
    return [Path(path, name).read_bytes() for name in ("model.safetensors", "metrics.jsonl", "evaluation.json")]


class Heavy(Toss):
    """Uses everything that a checkpoint must hold: memory, model fields, constants and derived fields."""

    memory = {"effort": ()}

    def reset(self, sim, rows):
        super().reset(sim, rows)
        sim.expand("body_mass")[rows, 1] = sim.rng.uniform(0.2, 0.6, len(rows))
        sim.set_const(rows)

    def rewards(self, sim, action):
        sim.expand("dof_damping")[:, 0] += 0.001  # A field that a fresh simulator has not yet changed.
        sim.memory["effort"] += np.abs(action).sum(axis=1)
        return {"effort": -sim.memory["effort"], "height": sim.body("plate").xpos[:, 2]}


@pytest.mark.parametrize("task", ["toss", Heavy, "swing.py:SwingUp"])
def test_resuming_after_ctrl_c_changes_nothing(task, cli, press_ctrl_c):
    cli("new", "jax", "swing.py")
    settings = SMALL_TOSS | QUIET | {"steps": 256 * 9, "curriculum": "stages"}
    tutee.train(task, out="whole", **settings)
    press_ctrl_c(256 * 4)
    with pytest.raises(KeyboardInterrupt):
        tutee.train(task, out="split", **settings)
    assert (tutee.Run("split").record.status, tutee.Run("split").record.done) == ("interrupted", 256 * 4)
    assert tutee.resume("split", task, progress=False).record.status == "done"
    assert results("split") == results("whole")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.slow
def test_a_killed_command_resumes_to_the_same_weights(spawn):
    words = ["train", "toss", *flags(SMALL_TOSS | {"steps": 25_600, "save_every": 256}), "--no-report", "--out"]
    victim = spawn(*words, "killed")
    wait_for(Path("killed/checkpoint.safetensors").exists)
    victim.kill()
    victim.wait()
    stopped = spawn("resume", "killed")
    wait_for(lambda: tutee.Run("killed").record.done > 5000)
    stopped.send_signal(signal.SIGINT)
    message = stopped.communicate()[1]
    assert stopped.returncode == 130 and "tutee resume killed" in message and "Traceback" not in message
    assert spawn("resume", "killed").wait() == 0 == spawn(*words, "whole").wait()
    assert results("killed") == results("whole")


def test_a_foreign_environment_resumes_with_new_episodes(press_ctrl_c):
    press_ctrl_c(128)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("CartPole-v1", steps=256, out="run", **SMALL, **QUIET)
    assert [row["step"] for row in tutee.resume("run", progress=False).metrics] == [64, 128, 192, 256]


def test_only_the_seed_changes_the_weights():
    def weights(**changes):
        return results(tutee.train("toss", steps=1024, **SMALL_TOSS, **QUIET, **changes).path)[0]

    assert weights() == weights(evaluate_every=256) == weights(threads=1) == weights(threads=2) != weights(seed=1)


@pytest.mark.parametrize(
    ("environments", "rollout", "saved"), [(1, 50, [250, 500, 750, 1000]), (16, 8, [256, 512, 768, 1024])]
)
def test_budgets_and_saves_count_environment_steps(environments, rollout, saved, monkeypatch, capsys):
    seen, write = [], storage.write_arrays
    monkeypatch.setattr(storage, "write_arrays", lambda *given: (seen.append(given[2].get("done")), write(*given)))
    sizes = {"environments": environments, "rollout": rollout, "batch": environments * rollout}
    run = tutee.train(toys.Toy, steps=1000, save_every=250, episodes=2, report=False, **sizes)
    assert [step for step in seen if step] == saved and run.record.done == saved[-1]
    said = capsys.readouterr().err
    assert ("rounded from 1,000" in said) == (environments == 16) and "Compiling" in said and "s of compiling" in said


@pytest.mark.parametrize("field", ["reward", "observation"])
def test_nan_is_named_and_the_last_checkpoint_kept(field, cli):
    Path("bad.py").write_text(f"import toys\nmake = toys.spoiled({field!r}, at_step=23, in_copy=2)\n")
    outcome = cli("train", "bad.py:make", *flags(SMALL), "--save-every", 64, "--out", "run")
    assert (
        outcome.status == 1 and f"non-finite {field}" in outcome.err and "environment 2 at its step 23" in outcome.err
    )
    assert (tutee.Run("run").record.status, tutee.Run("run").record.done) == ("failed", 64)
    assert np.isfinite(tutee.load("run")([0.0])).all()


@pytest.mark.parametrize("name", ["metrics.jsonl", "checkpoint.safetensors", "model.safetensors", "run.json"])
def test_a_full_disk_loses_nothing_that_was_saved(cli, monkeypatch, name):
    resource = pytest.importorskip("resource")
    words = ["train", "toss", *flags(SMALL_TOSS | {"steps": 512, "save_every": 256}), "--no-report", "--out"]
    cli(*words, "whole")
    replacing, roomy = storage.replacing, resource.getrlimit(resource.RLIMIT_FSIZE)

    @contextlib.contextmanager
    def replace_with_no_room(path):
        with replacing(path) as temporary:
            if path.name == name and Path("full/model.safetensors").exists():
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, roomy[1]))
            try:
                yield temporary
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, roomy)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "replacing", replace_with_no_room)
        outcome = cli(*words, "full")
    assert outcome.status == 1 and f"Cannot write full/{name}: File too large" in outcome.err
    assert [path.name for path in Path("full").glob(".*")] == [".lock"]
    assert cli("resume", "full").status == 0 and results("full") == results("whole")


@pytest.mark.slow
def test_a_cache_entry_that_was_cut_short_is_replaced_in_silence(spawn):
    def train():
        words = "train", "toys:Toy", *flags(SMALL), "--steps", 64, "--no-report"
        process = spawn(*words, env=os.environ | {"TUTEE_CACHE": "cache", "PYTHONPATH": os.pathsep.join(sys.path)})
        assert "Warning" not in process.communicate()[1] and process.returncode == 0

    train()
    entry = max(Path("cache").iterdir(), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    train()
    assert entry.stat().st_size > 100


@pytest.mark.parametrize("how", ["value", "type"])
def test_a_changed_array_is_noticed(toss, how):
    content = (toss / "model.safetensors").read_bytes()
    flipped = content[:-100] + bytes([content[-100] ^ 1]) + content[-99:]
    (toss / "model.safetensors").write_bytes(flipped if how == "value" else content.replace(b"F32", b"I32", 1))
    with pytest.raises(tutee.InputError, match="checksum"):
        tutee.load(toss)


@pytest.mark.parametrize("deleted", ["model", "evaluation", "model checkpoint", "evaluation checkpoint"])
def test_resume_makes_a_deleted_file_again(toss, cli, deleted):
    before = results(toss)
    for stem in deleted.split():
        next(toss.glob(f"{stem}.*")).unlink()
    (toss / "figures.json").write_text("[]")
    outcome = cli("resume", toss)
    assert outcome.status == 0 and results(toss) == before and not (toss / "figures.json").exists()
    assert ("Trained" in outcome.err) == (deleted != "evaluation checkpoint")


def edit_record(path, change):
    record = json.loads((path / "run.json").read_text())
    change(record)
    (path / "run.json").write_text(json.dumps(record))


@pytest.fixture
def unfinished(press_ctrl_c):
    press_ctrl_c(256)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("toss", steps=512, out="run", **SMALL_TOSS, **QUIET)
    return Path("run")


def test_an_edited_record_cannot_change_a_run_midway(unfinished, cli):
    edit_record(unfinished, lambda record: record["method"]["settings"].update(steps=1024))
    outcome = cli("resume", unfinished)
    assert outcome.status == 2 and "made with steps 512, but run.json says 1024" in outcome.err
    edit_record(unfinished, lambda record: record["task"]["settings"].update(objekt="cube"))
    assert "Did you mean 'object'" in cli("eval", unfinished).err


def test_a_setting_newer_than_a_run_takes_its_default_and_not_a_tuned_value(unfinished):
    edit_record(
        unfinished, lambda record: (record["method"]["settings"].pop("exploration"), record["options"].pop("threads"))
    )
    plan = RunPlan.recall(tutee.Run(unfinished).record, None, None, unfinished, {})
    assert (
        plan.method.value.exploration == type(plan.method.value)().exploration != Toss().tuned_for("ppo")["exploration"]
    )
    assert tutee.resume(unfinished, progress=False).record.status == "done"


def test_a_default_never_stands_in_for_an_object_that_was_not_stored():
    class Shifted(Toss):
        shift: Any = tutee.setting(None, "an array")

    run = tutee.train(Shifted, shift=np.ones(3), steps=256, **SMALL_TOSS, **QUIET)
    assert run.task().shift.sum() == 3
    with pytest.raises(tutee.InputError, match="given its shift in Python"):
        tutee.Run(run.path, Shifted).evaluate()


def test_a_task_given_in_python_is_asked_for_by_its_file(cli):
    run = tutee.train(toys.Toy, steps=64, **SMALL, **QUIET)
    assert "--task FILE.py:Toy" in cli("eval", run.path).err and cli("resume", run.path).status == 0


def test_a_broken_promise_fails_the_command_and_keeps_the_run(cli, monkeypatch):
    broken = tutee.Evaluation(2, {"success": np.zeros(2, bool)}, failure="It left its bounds.")
    monkeypatch.setattr(Toss, "evaluate", lambda *_: broken)
    train = "train", "toss", *flags(SMALL_TOSS), "--steps", 256, "--no-report", "--out"
    for command in (train, ["resume"], ["eval"]):
        outcome = cli(*command, "run")
        assert outcome.status == 1 and "It left its bounds." in outcome.err
    assert tutee.Run("run").record.status == "done"
    assert tutee.Sweep.gather(["run"]).seeds().rows[0][-1] == "It left its bounds."


def test_a_future_format_and_a_wrong_task_are_refused(toss, cli):
    assert "The policy was made for observation (19,)" in cli("eval", toss, "--task", "Pendulum-v1").err
    edit_record(toss, lambda record: record.update(format=3))
    assert "has format 3" in cli("eval", toss).err


@pytest.mark.parametrize("origin", ["built-in", "gymnasium", "user"])
@pytest.mark.parametrize("name", ["trap.py:Task", "trap:Task-v0"])
def test_a_run_folder_never_chooses_code(toss, cli, origin, name, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("trap.py").write_text("open('sprung', 'w')")
    edit_record(toss, lambda record: record.update(status="running") or record["task"].update(name=name, origin=origin))
    assert [cli(command, toss).status for command in ("eval", "play", "resume", "report")] == [2, 2, 2, 0]
    assert cli("export", toss, "--out", "a.onnx").status == 0 and not Path("sprung").exists()


def test_nothing_is_overwritten_and_a_second_writer_is_refused(toss, cli):
    before = results(toss)
    assert "never overwritten" in cli("train", "toss", "--out", toss).err
    assert "holds other files" in cli("train", "toss", "--out", ".").err
    edit_record(toss, lambda record: record.update(status="running"))
    with sole_writer(toss):
        assert "Another process" in cli("resume", toss).err
    assert results(toss) == before


@pytest.mark.parametrize(
    ("file", "old", "new", "what"),
    [("reach.py", "horizon = 50", "horizon = 51", "task file"), ("robot/meshes/link.obj", "250", "260", "model")],
)
def test_resume_refuses_a_changed_task(robot, cli, press_ctrl_c, file, old, new, what):
    press_ctrl_c(64)
    outcome = cli("train", robot, *flags(SMALL), "--steps", 128, "--no-report", "--out", "run")
    assert outcome.status == 130 and f"tutee resume run --task {robot}" in outcome.err
    path = Path("lab", file)
    original = path.read_text()
    path.write_text(original.replace(old, new))
    refusal = cli("resume", "run", "--task", robot).err
    assert f"The {what} has changed" in refusal and "--init" in refusal
    path.write_text(original)
    assert f"tutee play run --task {robot}" in cli("resume", "run", "--task", robot).out


def test_arrays_survive_storage_in_any_layout():
    arrays = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.float32(2), "empty": np.zeros((0, 3), bool)}
    storage.write_arrays(Path("a.safetensors"), arrays, {"note": "θ"})
    read, description = storage.read_arrays(Path("a.safetensors"))
    Path("plain").touch()
    assert description == {"note": "θ"} and Path("a.safetensors").stat().st_mode == Path("plain").stat().st_mode
    for name, values in arrays.items():
        np.testing.assert_array_equal(read[name], values, strict=True)


class Copy(tutee.Method):
    """A user's method with nothing to learn, which needs a teacher."""

    teacher: Any = tutee.setting(None, "a run to copy", path=True)

    def inputs(self, task):
        return {"teacher": tutee.contracts.Input("run", self.teacher, SMALL_TOSS | {"steps": 256})}

    def trainer(self, job):
        class Copier(Trainer):
            total = 0

            def init(self):
                return ()

            def step(self, state):
                return state, Progress(0, {})

            def model(self, state) -> Model:
                return job.inputs["teacher"].to_model()

        return Copier()


def test_a_method_gets_its_inputs_from_a_given_run_or_a_child(toss):
    assert results(tutee.train("toss", Copy, teacher=toss, episodes=8, **QUIET).path)[::2] == results(toss)[::2]
    run = tutee.train("toss", Copy, episodes=8, **QUIET)
    assert results(run.path)[0] == results(run.path / "inputs/teacher")[0]


@pytest.mark.parametrize("teacher", ["a child run", "an object"])
def test_a_kill_after_any_write_is_resumed_to_the_same_files(toss, every_moment, teacher):
    with every_moment("run") as moments:
        given = tutee.load(toss) if teacher == "an object" else None
        tutee.train("toss", Copy, teacher=given, episodes=8, out="run", **QUIET)
    # Before its copy is made, an object is lost with its process.
    for _, killed in moments[given is not None :]:
        (killed / ".checkpoint.1.partial.safetensors").write_bytes(b"half")
        tutee.resume(killed, method=Copy, progress=False)
        assert results(killed) == results("run")
    assert not list(moments[1][1].glob("*partial*"))


def test_the_progress_line_keeps_the_score_through_steps_without_one(capsys):
    display = Display(True)
    display.advance(1, 2, "steps", {"success": 0.5, "return": 3, "loss": 1})
    display.advance(2, 2, "steps", {"loss": 2})
    assert capsys.readouterr().err.endswith("100% 2 steps: success 0.5, return 3\n")


def test_tensorboard_gets_the_metrics():
    run = tutee.train(toys.Toy, steps=128, tensorboard=True, **SMALL, **QUIET)
    assert b"return" in next((run.path / "tensorboard").iterdir()).read_bytes()
