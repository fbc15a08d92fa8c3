import ast
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from toys import SMALL, SMALL_TOSS, flags

import tutee
from tutee import catalog
from tutee.api.resolving import find_task
from tutee.contracts import Learned

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian toss", "Did you mean 'train'"),
        ("train", "TASK is missing"),
        ("train tos", "Did you mean 'toss'"),
        ("train CartPole-v7", "Did you mean 'CartPole-v1'"),
        ("train toss --method ppp", "Unknown method"),
        ("train toss --objekt cube", "Did you mean '--object'"),
        ("train toss --demos somewhere", "Add --method sac"),
        ("train toss --object brick", "ball, cylinder, cube"),
        ("train toss --steps many", "steps cannot be 'many'"),
        ("train toss --steps 1.5", "steps cannot be"),
        ("train toss --steps -5", "at least 1"),
        ("train toss --steps", "expected one argument"),
        ("train toss --learning-rate nan", "finite"),
        ("train toss --learning-rate -1e-3", "above 0"),
        ("train toss --environments 1000000", "at most"),
        ("train toss --device tpu", "JAX finds no tpu"),
        ("train toss --init nowhere", "not a run"),
        ("train toss --config none.toml", "Cannot read none.toml"),
        ("train none.py:Task", "does not exist"),
        (r"train C:\arm.py:Task", r"C:\arm.py does not exist"),
        ("train none.py", "Name the task"),
        ("train robot.xml", "tutee new mujoco task.py --mjcf robot.xml"),
        ("new jax a.py --mjcf robot.xml", "takes no model"),
        ("train nosuchmodule:Task", "no module 'nosuchmodule'"),
        ("train toys:Countr", "Did you mean 'Counter'"),
        ("train toys:SMALL", "must be a tutee task"),
        ("train toys:spoiled", "no arguments"),
        ("eval nowhere", "not a run"),
        ("export nowhere", "--out is missing"),
        ("new robot a.py", "Unknown template"),
        ("new mujoco a.py --mjcf none.xml", "does not exist"),
        ("reproduce tos", "Did you mean 'toss'"),
    ],
)
def test_wrong_input_gets_one_line_and_leaves_nothing(cli, words, message):
    outcome = cli(*words.split())
    assert outcome.status == 2 and message in outcome.err and outcome.err.count("\n") == 1
    assert not [path for path in Path().rglob("*") if path != Path("runs")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps = = 3", "not valid TOML"),
        (b"stpes = 3", "Did you mean 'steps'"),
        (b"steps = true", "steps cannot be"),
        (b"[ppo]\nsteps = 3", "Unknown setting"),
        ("steps = 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_config_is_named(cli, content, message):
    Path("a.toml").write_bytes(content)
    outcome = cli("train", "toss", "--config", "a.toml")
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("arm.xml", "</actuator>", "", "cannot read"),
        ("arm.xml", "link.obj", "gone.obj", "gone.obj"),
        ("arm.xml", 'joint="pan"', 'joint="pam"', "cannot compile"),
    ],
)
def test_a_broken_model_is_named(cli, robot, file, old, new, message):
    path = Path("lab/robot", file)
    path.write_text(path.read_text().replace(old, new))
    outcome = cli("train", robot)
    assert outcome.status == 2 and message in outcome.err and outcome.err.count("\n") == 1


def test_flags_outrank_the_config_which_outranks_tuned_settings(cli):
    text = 'method = "ppo"\r\nobject = "cube"\r\nlearning-rate = 0.02\r\nepochs = 9\r\nhidden = [8, 8]\r\n'
    Path("a.toml").write_bytes(text.encode("utf-8-sig"))
    assert cli("train", "toss", "--config", "a.toml", *flags(SMALL_TOSS), "--steps", "2e2", "--no-report").status == 0
    settings = tutee.Run("runs/toss-ppo-1").record.settings
    expected = {
        "object": "cube",
        "learning_rate": 0.02,
        "epochs": 2,
        "exploration": 0.5,
        "hidden": [8, 8],
        "steps": 200,
    }
    assert settings.items() >= expected.items()


def test_the_template_moves_only_joints_that_are_driven(cli):
    assert cli("new", "mujoco", "crane.py", "--mjcf", EXAMPLES / "crane" / "crane.xml").status == 0
    task = find_task("crane.py:Reach").value
    environment = task.environment(32)
    environment.reset(range(32))
    goals = environment.sim.mocap_pos[:, -1]
    assert goals[:, 0].std() > 0.2 and goals[:, 2] == pytest.approx(0.4, abs=0.02)


@pytest.mark.slow
def test_the_crane_example_learns_and_runs_from_onnx():
    names = runpy.run_path(str(EXAMPLES / "from_reward.py"), run_name="__main__")
    assert names["run"].evaluation.metrics["success"].mean >= 0.9
    assert [names["carry"]("crane.onnx", goal) for goal in (-0.5, 0.6)] == pytest.approx([-0.5, 0.6], abs=0.05)
    layout = json.loads({one.key: one.value for one in onnx.load("crane.onnx").metadata_props}["observation"])
    assert layout[2] == {"path": ["speeds"], "start": 2, "size": 2, "shape": [2]}


def test_help_shows_the_tasks_tuned_defaults(cli):
    shown = " ".join(cli("train", "toss", "--object", "cube", "--help").out.split())
    assert "(default: 3000000)" in shown and "ball|cylinder|cube" in shown


@pytest.mark.parametrize("command", catalog.entries("command"))
def test_every_command_has_help(cli, command):
    outcome = cli(command, "--help")
    assert outcome.status == 0 and outcome.out.startswith(f"usage: tutee {command}") and command in cli("--help").out


def test_eval_json_repeats_the_closing_evaluation_or_tests_another_condition(cli, toss):
    printed = json.loads(cli("eval", toss, "--json").out)
    assert printed["metrics"] == json.loads((toss / "evaluation.json").read_text())["metrics"]
    assert list(printed["metrics"])[:3] == ["success", "miss", "return"] and printed["episodes"] == 8
    sparse = json.loads(cli("eval", toss, "--json", "--reward", "sparse", "--episodes", 5).out)
    assert sparse["episodes"] == 5 and sparse["metrics"]["return"]["mean"] == sparse["metrics"]["success"]["mean"]


def test_what_a_task_prints_stays_out_of_json(cli):
    Path("noisy.py").write_text("from toys import Toy\nprint('hello')\n")
    run = json.loads(cli("train", "noisy.py:Toy", *flags(SMALL), "--steps", 64, "--json").out)["run"]
    Path("noisy.py").write_text("from toys import Toy\nprint('hello again')\n")
    assert json.loads(cli("eval", run, "--task", "noisy.py:Toy", "--json").out)["episodes"] == 8


def test_an_error_in_the_users_code_keeps_its_traceback(cli):
    Path("bug.py").write_text(
        "from toys import Toy\nclass Bug(Toy):\n    def pay(self, action):\n        return 1 / 0\n"
    )
    with pytest.raises(ZeroDivisionError):
        cli("train", "bug.py:Bug", "--out", "run")
    assert not Path("run").exists()


def test_a_missing_extra_names_its_install_command(cli, toss, monkeypatch):
    for module in ("tensorboardX", "imageio_ffmpeg", "distributed"):
        monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install ".[tensorboard]"' in cli("train", "toss", "--tensorboard").err
    assert 'pip install ".[mp4]"' in cli("play", toss, "--video", "a.mp4").err
    assert 'pip install ".[cluster]"' in cli("sweep", "toss", "--scheduler", "127.0.0.1:1", "--out", "s").err


@pytest.mark.slow
def test_an_unwritable_cache_does_not_stop_a_run(spawn):
    Path("file").touch()
    words = "train", "CartPole-v1", *flags(SMALL), "--steps", 64, "--no-report"
    process = spawn(*words, env=os.environ | {"TUTEE_CACHE": "file/cache"})
    assert "Warning" not in process.communicate()[1] and process.returncode == 0


def test_importing_tutee_is_light_and_changes_nothing():
    program = """
import os, sys
import gymnasium
before = dict(os.environ)
import tutee, tutee.cli
assert "tutee/Toss-v0" in gymnasium.registry and dict(os.environ) == before
assert not {"jax", "mujoco", "numba", "scipy", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("section", catalog.Section.__args__)
def test_the_catalog_names_real_things(section):
    assert all(callable(catalog.find(section, name)) for name in catalog.entries(section))
    assert section != "kind" or all(
        issubclass(catalog.find(section, name), Learned) for name in catalog.entries(section)
    )


def test_type_checkers_see_the_exported_names():
    tree = ast.parse(Path(tutee.__file__).with_name("_names.py").read_text("utf-8"))
    spelled = {f"{node.module}:{name.name}" for node in tree.body[1:] for name in node.names}
    assert spelled == {entry.at for entry in catalog.entries("export").values()}
