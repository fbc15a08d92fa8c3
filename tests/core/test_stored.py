"""Runs that an earlier version wrote, one for every task and method, put through every command."""

import json
import runpy
import shutil
import socket
from pathlib import Path

import pytest
from PIL import Image

import tutee
from tutee import catalog

STORED = Path(__file__).with_name("stored")
NAMES = sorted(path.parent.name for path in STORED.glob("*/run.json"))
check = runpy.run_path(str(STORED / "make.py"))["check"]

ON_A_RUN = {
    "play": "--video video.webp --width 32 --episodes 1",
    "export": "--out policy.onnx",
    "record": "--episodes 1 --out recorded",
    "pairs": "--frames 2 --out paired",
    "translate": "frame.png --fit --out translated",
}
ON_A_TASK = {
    "record": "--episodes 1 --out recorded",
    "pairs": "--frames 2 --out paired",
    "demonstrate": "--scripted --episodes 1 --out shown",
    "teach": "--method gradient --port {busy}",
    "sweep": "--seeds 0 --out swept",
    "train": "--help",
}

POLICIES = {name for name in NAMES if name.startswith(("toss", "reach", "walk", "lift"))}
LOGS = {"logs-bc", "logs-flow"}
ON_THESE_RUNS = {
    "play": set(NAMES) - LOGS,
    "export": POLICIES | LOGS,
    "record": POLICIES,
    "pairs": POLICIES - {"walk-ppo"},
    "translate": {"toss-rcan"},
}
"""Where each command must work. Anywhere else it must refuse, and say why."""
ON_THESE_TASKS = {
    "record": {"reach", "lift"},
    "pairs": {"toss", "reach", "lift"},
    "demonstrate": {"lift"},
    # These two are given a busy port and no seeds, since each has a test of its own in which it runs.
    "teach": set(),
    "sweep": set(),
    "train": set(catalog.entries("task")),
}


@pytest.fixture
def stored(monkeypatch):
    """A copy of every run, in the working folder, since some name others."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Image.new("RGB", (32, 32)).save("frame.png")
    monkeypatch.setattr("tutee.api.run.REPLAY_EPISODES", 1)
    monkeypatch.setattr("tutee.api.run.REPLAY_WIDTH", 32)


def works_or_says_why(outcome, must_work):
    return (
        outcome.status == 0 if must_work else outcome.status == 2 and outcome.err.splitlines()[-1].startswith("tutee: ")
    )


def test_every_task_method_and_command_is_covered():
    records = [tutee.Run(STORED / name).record for name in NAMES]
    assert {record.method.name for record in records} == set(catalog.entries("method")), "see stored/make.py"
    assert {record.task.name for record in records} == set(catalog.entries("task")), "see stored/make.py"
    assert {tutee.Run(STORED / name).folder.model().kind for name in NAMES} == set(catalog.entries("kind"))
    assert {*ON_A_RUN, *ON_A_TASK, "resume", "eval", "report", "list", "new", "reproduce"} == set(
        catalog.entries("command")
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_stored_run_acts_as_it_did_and_survives_a_kill(name, stored, cli, every_moment):
    check(name)
    before, rows = tutee.Run(name).record, tutee.Run(name).metrics
    with every_moment(name) as moments:
        outcome = cli("resume", name)
    finished = tutee.Run(name)
    assert finished.evaluation and outcome.status == bool(finished.evaluation.failure), outcome.err
    assert (finished.record.status, finished.record.done) == ("done", before.total)
    assert finished.metrics[: len(rows)] == rows and finished.record.settings == before.settings
    if before.status != "done":
        # The worst moment: a new checkpoint, beside the model and the record of the one before.
        killed = next(folder for written, folder in moments if written == "checkpoint.safetensors")
        assert tutee.Run(killed).metrics[-1]["step"] < before.total
        assert cli("resume", killed).status == outcome.status
        for file in ("model.safetensors", "metrics.jsonl", "evaluation.json"):
            assert (killed / file).read_bytes() == Path(name, file).read_bytes()

    assert cli("report", name).status == 0 and "Every setting" in finished.folder.page.read_text("utf-8")
    assert (
        json.loads(cli("eval", name, "--episodes", 2, "--json").out)["metrics"].keys()
        >= finished.evaluation.samples.keys()
    )
    for command, words in ON_A_RUN.items():
        outcome = cli(command, name, *words.split())
        assert works_or_says_why(outcome, name in ON_THESE_RUNS[command]), (command, outcome.err)


@pytest.mark.parametrize("task", catalog.entries("task"))
def test_every_command_on_a_task_works_or_says_why(task, cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for command, words in ON_A_TASK.items():
            outcome = cli(command, task, *words.format(busy=busy.getsockname()[1]).split())
            assert works_or_says_why(outcome, task in ON_THESE_TASKS[command]), (command, outcome.err)
            assert command != "teach" or ("port" in outcome.err.splitlines()[-1]) == (task == "panda"), outcome.err


@pytest.mark.parametrize("task", catalog.entries("task"))
def test_a_method_of_another_family_is_refused_with_those_that_fit(task, cli):
    owner = catalog.find("task", task)
    for method in catalog.entries("method"):
        if not issubclass(owner, catalog.find("method", method).task_type):
            outcome = cli("train", task, "--method", method)
            assert outcome.status == 2 and "does not apply" in outcome.err and owner.default_method in outcome.err
    assert not Path("runs").exists()


def damages(content):
    return {"emptied": b"", "cut": content[:-30], "zeroed": content[:-64] + bytes(64), "replaced": b'{"format":1}'}


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("toss-ppo/run.json", "eval"),
        ("toss-ppo/model.safetensors", "eval"),
        ("toss-ppo/metrics.jsonl", "report"),
        ("toss-ppo/evaluation.json", "report"),
        ("toss-ppo/figures.json", "report"),
        ("reach-ppo/checkpoint.safetensors", "resume"),
        ("reach-sac/inputs/demonstrations/episodes.safetensors", "resume"),
    ],
)
def test_a_damaged_file_is_named_in_one_line_and_left_as_it_is(stored, cli, file, command):
    path = Path(file)
    original = path.read_bytes()
    for how, content in damages(original).items():
        # An empty list of metrics is whole, as is that of a method with nothing to learn.
        if content or path.suffix != ".jsonl":
            path.write_bytes(content)
            outcome = cli(command, path.parts[0])
            assert outcome.status == 2 and f"{path} is damaged" in outcome.err, how
            assert outcome.err.count("\n") == 1 and path.read_bytes() == content
