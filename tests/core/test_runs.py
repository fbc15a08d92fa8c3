import errno
import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import toys
from toys import QUIET, SMALL, SMALL_TOSS, flags

import tutee
from tutee.contracts import Model, Progress, Trainer
from tutee.runs import storage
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
    Path("split/.checkpoint.1.partial.safetensors").write_bytes(b"half")
    assert tutee.resume("split", task, progress=False).record.status == "done"
    assert results("split") == results("whole")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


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


def test_a_full_disk_loses_nothing_that_was_saved(cli, monkeypatch):
    words = ["train", "toss", *flags(SMALL_TOSS | {"steps": 1024, "save_every": 256}), "--no-report", "--out"]
    cli(*words, "whole")
    write = Path.write_bytes

    def write_until_full(path, content):
        if "checkpoint" in path.name and Path("full/checkpoint.safetensors").exists():
            write(path, content[:100])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        outcome = cli(*words, "full")
    assert outcome.status == 1 and "No space left" in outcome.err and not list(Path("full").glob("*partial*"))
    assert cli("resume", "full").status == 0 and results("full") == results("whole")


@pytest.mark.parametrize("name", ["model.safetensors", "run.json", "metrics.jsonl", "evaluation.json"])
def test_a_truncated_file_gives_one_line(toss, cli, name):
    (toss / name).write_bytes((toss / name).read_bytes()[:-30])
    outcome = cli("report", toss)
    assert outcome.status == 2 and f"{name} is damaged" in outcome.err and outcome.err.count("\n") == 1


def test_a_flipped_bit_is_noticed(toss):
    content = bytearray((toss / "model.safetensors").read_bytes())
    content[-100] ^= 1
    (toss / "model.safetensors").write_bytes(content)
    with pytest.raises(tutee.InputError, match="checksum"):
        tutee.load(toss)


def edit_record(path, change):
    record = json.loads((path / "run.json").read_text())
    change(record)
    (path / "run.json").write_text(json.dumps(record))


def test_a_future_format_and_a_wrong_task_are_refused(toss, cli):
    assert "The policy was made for observation (19,)" in cli("eval", toss, "--task", "Pendulum-v1").err
    edit_record(toss, lambda record: record.update(format=2))
    assert "has format 2" in cli("eval", toss).err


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
    [("reach.py", "0.001", "0.002", "task file"), ("robot/meshes/link.obj", "250", "260", "model")],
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
    assert description == {"note": "θ"}
    for name, values in arrays.items():
        np.testing.assert_array_equal(read[name], values, strict=True)


class Copy(tutee.Method):
    """A user's method with nothing to learn, which needs a teacher."""

    teacher: str | None = tutee.setting(None, "a run to copy", path=True)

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


def test_tensorboard_gets_the_metrics():
    run = tutee.train(toys.Toy, steps=128, tensorboard=True, **SMALL, **QUIET)
    assert b"return" in next((run.path / "tensorboard").iterdir()).read_bytes()
