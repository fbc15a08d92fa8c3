import contextlib
import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import toys
from scipy import stats
from toys import QUIET, SMALL, SMALL_TOSS, flags

import tutee
from tutee.figures import Table
from tutee.statistics import Estimate
from tutee.tasks.toss import Toss
from tutee.views import tables

TROUBLED = """
import os, pathlib, signal
from tutee.tasks.toss import Toss
import tutee

class Troubled(Toss):
    trouble: str = tutee.setting("", "what goes wrong")

    def advance(self, sim, action):
        super().advance(sim, action)
        vars(sim)["calls"] = vars(sim).get("calls", 0) + 1
        with open({log!r}, "a") as log:
            log.write(f"{{os.getpid()}}\\n" * (sim.calls == 1))
        marker = pathlib.Path({log!r} + self.trouble)
        if sim.calls == 40 and self.trouble == "raises":
            raise ValueError("<b>bad</b> luck")
        if (sim.calls, self.trouble) in [(10, "always dies"), (40, "" if marker.exists() else "dies")] and self.trouble:
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
"""
SHORT = SMALL_TOSS | {"steps": 1024, "save_every": 256}


def weights(path):
    return Path(path, "model.safetensors").read_bytes()


@pytest.fixture
def troubled():
    Path("troubled.py").write_text(TROUBLED.format(log=str(Path("log").absolute())))
    return "troubled.py:Troubled"


@pytest.mark.slow
def test_cells_are_ordinary_runs_and_faults_cost_only_their_own(troubled, cli, spawn):
    words = ["sweep", troubled, *flags(SHORT), "--seeds", 2, "--workers", 2, "--vary", "trouble=none,raises,dies"]
    outcome = cli(*words, "--out", "sweep")
    assert outcome.status == 1 and "2 of 6 runs failed" in outcome.err
    sweep = tutee.Sweep.open("sweep")
    assert [cell.status for cell in sweep.cells] == ["done", "done", "failed", "failed", "done", "done"]
    assert len(set(Path("log").read_text().split())) <= 3

    single = spawn("train", troubled, *flags(SHORT), "--seed", 1, "--threads", 1, "--no-report", "--out", "single")
    assert single.wait() == 0 and weights("single") == weights(sweep.cells[1].path)
    assert [weights(cell.path) for cell in sweep.cells[4:]] == [weights(cell.path) for cell in sweep.cells[:2]]
    page = Path("sweep/report.html").read_text("utf-8")
    assert "2 of 6 runs did not finish" in page and "&lt;b&gt;bad&lt;/b&gt; luck" in page and "too few seeds" in page

    assert "made with another epochs" in cli(*words, "--epochs", 3, "--out", "sweep").err
    Path("troubled.py").write_text(Path("troubled.py").read_text() + "# changed")
    assert "made with another task file" in cli(*words, "--out", "sweep").err


@pytest.mark.slow
def test_a_cell_that_always_kills_its_worker_is_given_up(troubled):
    sweep = tutee.sweep(troubled, out="sweep", seeds=1, vary={"trouble": ["always dies", ""]}, **SHORT)
    assert [cell.status for cell in sweep.cells] == ["failed", "done"] and "died" in sweep.cells[0].record.error


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_parent_is_finished_by_the_same_command(spawn, how):
    words = [
        "sweep",
        "toss",
        *flags(SHORT | {"steps": 12_800, "save_every": 2560}),
        "--seeds",
        5,
        "--workers",
        2,
        "--out",
    ]
    parent = spawn(*words, "sweep")
    while not Path("sweep/1/seed-2/checkpoint.safetensors").exists():
        assert parent.poll() is None
        time.sleep(0.01)
    workers = psutil.Process(parent.pid).children(recursive=True)
    parent.send_signal(how)
    errors = parent.communicate()[1]
    assert "Traceback" not in errors and parent.returncode == (130 if how == signal.SIGINT else -how)
    for worker in psutil.wait_procs(workers, timeout=5)[1]:
        assert worker.status() == psutil.STATUS_ZOMBIE
    finished = {run.path: (run.path / "run.json").stat().st_mtime_ns for run in tutee.Sweep.open("sweep").runs()}
    assert 0 < len(finished) < 5

    assert spawn(*words, "sweep").wait() == 0 == spawn(*words, "whole").wait()
    assert finished == {path: (path / "run.json").stat().st_mtime_ns for path in finished}
    split, whole = ([weights(run.path) for run in tutee.Sweep.open(name).runs()] for name in ("sweep", "whole"))
    assert split == whole and len(set(split)) == 5


@pytest.mark.filterwarnings("error:.*fork")
def test_workers_are_not_forked_and_a_failing_seed_spares_the_others():
    tutee.train(toys.Toy, steps=64, **SMALL, **QUIET)

    class Unlucky(toys.Toy):
        def reset(self, *, seed=None, options=None):
            assert seed != cursed
            return super().reset(seed=seed)

    cursed = tutee.sim.control.evaluation_seeds(1, 1)[0]
    sweep = tutee.sweep(Unlucky, out="sweep", seeds=2, workers=1, steps=64, progress=False, **SMALL)
    assert [cell.status for cell in sweep.cells] == ["done", "failed"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--vary epocs=1,2", "Did you mean 'epochs'"),
        ("--vary object=ball,brick", "object cannot be 'brick'"),
        ("--vary method=ppo,pop", "Unknown method 'pop'"),
        ("--vary batch=64,100", "does not divide"),
        ("--vary epochs=1,1", "repeat"),
        ("--vary epochs=1,1.0", "same settings"),
        ("--vary epochs", "KEY=A,B"),
        ("--vary seed=1,2", "--seeds"),
        ("--vary init=nowhere", "not a run"),
        ("--vary curriculum=none,stages --seeds 60000", "the limit"),
    ],
)
def test_a_mistaken_grid_is_refused_before_any_run(cli, words, message):
    outcome = cli("sweep", "toss", *words.split(), "--out", "sweep")
    assert outcome.status == 2 and message in outcome.err and not Path("sweep").exists()


def test_a_sweep_goes_on_after_an_upgrade_adds_a_setting(monkeypatch):
    monkeypatch.setattr("tutee.sweeps.sweeping._train_missing", lambda *_: None)
    manifest = tutee.sweep("toss", out="sweep").path / "sweep.json"
    content = json.loads(manifest.read_text())
    del content["groups"][0]["record"]["method"]["settings"]["clip"]
    manifest.write_text(json.dumps(content))
    assert len(tutee.sweep("toss", out="sweep", seeds=6).cells) == 6
    with pytest.raises(tutee.InputError, match="another clip"):
        tutee.sweep("toss", out="sweep", clip=0.3)


def test_an_absent_scheduler_is_named(cli, monkeypatch):
    monkeypatch.setattr("tutee.sweeps.cluster.CONNECTION_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        outcome = cli("sweep", "toss", "--scheduler", f"127.0.0.1:{reserved.getsockname()[1]}", "--out", "sweep")
    assert outcome.status == 2 and "No Dask scheduler answers" in outcome.err and not Path("sweep").exists()


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback, which work in another folder."""
    (tmp_path / "elsewhere").mkdir()
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--protocol", "tcp", "--scheduler-file", "scheduler.json"]
    started = [
        psutil.Popen([sys.executable, "-m", "dask", *words, *common], cwd="elsewhere", stderr=subprocess.DEVNULL)
        for words in (["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"])
    ]
    try:
        file = Path("elsewhere/scheduler.json")
        while not (file.exists() and file.read_text().endswith("}")):
            assert started[0].poll() is None
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in [member for one in started for member in (*one.children(recursive=True), one)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.mark.slow
def test_dask_gives_the_same_weights_without_a_shared_disk(cluster, robot, troubled, spawn, monkeypatch):
    from distributed import Client

    from tutee.sweeps import cluster as module

    Path("lab/gains.py").write_text("CALM = 0.002\n")
    Path("lab/reach.py").write_text("import gains\n" + Path("lab/reach.py").read_text().replace("0.001", "gains.CALM"))
    words = ["train", robot, *flags(SHORT), "--threads", 1, "--no-report"]
    assert spawn(*words, "--out", "start").wait() == 0
    assert spawn(*words, "--seed", 1, "--init", "start", "--out", "single").wait() == 0

    # Once packed, the user's files go away until the runs have come back.
    pack, unpack = module._pack, module._unpack_run
    with monkeypatch.context() as patch:
        patch.setattr(module, "_pack", lambda plan: (pack(plan), Path("lab").rename("hidden"))[0])
        patch.setattr(module, "_unpack_run", lambda *given: (Path("hidden").rename("lab"), unpack(*given)))
        sweep = tutee.sweep(robot, out="sweep", seeds=1, seed=1, init="start", scheduler=cluster, **SHORT)
    assert weights(sweep.cells[0].path) == weights("single")
    assert sweep.cells[0].record.task.name == robot
    assert sweep.cells[0].record.fingerprints == tutee.Run("single").record.fingerprints

    with Client(cluster, set_as_default=False) as client:
        sweep = tutee.sweep(
            troubled, out="faults", seeds=2, vary={"trouble": ["", "dies", "raises"]}, scheduler=client, **SHORT
        )
        assert client.status == "running"
    assert [cell.status for cell in sweep.cells] == ["done"] * 4 + ["failed"] * 2 and Path("logdies").exists()
    assert [weights(cell.path) for cell in sweep.cells[2:4]] == [weights(cell.path) for cell in sweep.cells[:2]]


@pytest.mark.slow
def test_a_lost_scheduler_leaves_the_table_so_far(cluster, spawn):
    words = ["sweep", "CartPole-v1", *flags(SMALL), "--steps", 6400, "--seeds", 40, "--out", "sweep"]
    process = spawn(*words, "--scheduler", cluster)
    while not list(Path("sweep").glob("*/*/evaluation.json")):
        assert process.poll() is None
        time.sleep(0.05)
    next(child for child in psutil.Process().children() if "scheduler" in child.cmdline()).kill()
    out, errors = process.communicate(timeout=120)
    assert process.returncode == 1 and " of 40" in out
    assert "the same command goes on" in errors.splitlines()[-1] and "Traceback" not in errors, errors


def fabricate(source, name, seed, epochs, miss):
    """A copy of a run, with another seed, setting and score."""
    shutil.copytree(source, name)
    for file, change in (
        (
            "run.json",
            lambda content: (content["options"].update(seed=seed), content["method"]["settings"].update(epochs=epochs)),
        ),
        ("evaluation.json", lambda content: content["metrics"]["miss"].update(mean=miss)),
    ):
        content = json.loads(Path(name, file).read_text())
        change(content)
        Path(name, file).write_text(json.dumps(content))
    return name


def test_several_runs_are_grouped_and_paired_by_seed(toss, cli):
    rng = np.random.default_rng(0)
    before = rng.normal(size=6)
    after = before + rng.normal(0.2, 0.02, 6)
    names = [fabricate(toss, f"a{seed}", seed, 1, before[seed]) for seed in range(6)]
    names += [fabricate(toss, f"b{seed}", seed, 2, after[seed]) for seed in reversed(range(6))]
    assert cli("report", *names).status == 0
    rows = csv.DictReader(Path("comparison-tables/paired-differences.csv").read_text("utf-8-sig").splitlines())
    row = next(row for row in rows if row["metric"] == "miss")
    assert (row["group"], row["verdict"]) == ("epochs=2", "higher")
    interval = float(row["difference low"]), float(row["difference high"])
    assert interval == pytest.approx(tuple(stats.ttest_rel(after, before).confidence_interval()))
    assert "count twice" in cli("report", "a0", fabricate(toss, "twin", 0, 1, 0.0)).err


def test_names_stay_text_in_every_table_format():
    name = '=SUM(A1) <i>"x"</i> | a_b & 5% \\input{x}\n*'
    table = Table("../Results", ["group", "score"], [[name, Estimate(-1.0, -2.0, 0.5)]])
    assert list(csv.reader(tables.as_csv(table).splitlines(keepends=True)))[1] == ["'" + name, "-1.0", "-2.0", "0.5"]
    assert r'=SUM(A1) \<i\>"x"\</i\> \| a\_b \& 5% \\input{x} \* | -1 [-2, 0.5]' in tables.as_markdown(table)
    assert r"\textbar{} a\_b \& 5\% \textbackslash{}input\{x\}" in tables.as_latex(table)
    assert list(tables.files(table)) == ["results.csv", "results.md", "results.tex"]


@pytest.mark.slow
def test_a_sweep_reads_its_grid_from_a_file(cli):
    text = "seeds = 1\nworkers = 1\nsteps = 64\n[vary]\nhidden = [[4], [4, 4]]\n"
    text += '[variants."=a-b <i>"]\nlearning-rate = 0.1\n'
    Path("grid.toml").write_text(text)
    assert cli("sweep", "CartPole-v1", "--config", "grid.toml", *flags(SMALL), "--out", "sweep").status == 0
    sweep = tutee.Sweep.open("sweep")
    assert list(sweep.groups) == ["=a-b <i>, hidden=[4]", "=a-b <i>, hidden=[4, 4]"]
    assert [(len(run.learned().layers), run.record.settings["learning_rate"]) for run in sweep.runs()] == [
        (2, 0.1),
        (3, 0.1),
    ]
    assert "<i>" not in Path("sweep/report.html").read_text("utf-8")


def test_runs_of_an_edited_model_are_not_pooled():
    def train(mass, seed):
        heavier = {"edit": lambda self, spec: setattr(spec.geom("object"), "mass", mass)}
        return tutee.train(type("Edited", (Toss,), heavier), steps=256, seed=seed, **SMALL_TOSS, **QUIET)

    groups = tutee.Sweep.gather([train(0.05, 0), train(0.05, 1), train(5.0, 2)]).groups
    assert [len(cells) for cells in groups.values()] == [2, 1] and all("model version" in name for name in groups)


@pytest.mark.slow
def test_a_repeated_sweep_makes_a_deleted_evaluation_again_on_all_its_workers(cli, monkeypatch):
    words = ["sweep", "CartPole-v1", "--seeds", 1, "--steps", 64, "--threads", 1, "--out", "sweep", *flags(SMALL)]
    monkeypatch.delitem(os.environ, "LOKY_MAX_CPU_COUNT", raising=False)
    assert cli(*words).status == 0 and "LOKY_MAX_CPU_COUNT" not in os.environ
    (scores,) = Path("sweep").rglob("evaluation.json")
    before = scores.read_bytes()
    scores.unlink()
    assert cli(*words).status == 0 and scores.read_bytes() == before


@pytest.mark.slow
def test_a_search_on_dask_goes_on_from_each_rung_and_survives_a_dead_worker(cluster, troubled):
    given = SHORT | {"steps": 16_384, "search": {"object": ["cube", "cylinder"]}, "seeds": 1, "progress": False}
    sweep = tutee.sweep(troubled, trouble="dies", scheduler=cluster, out="search", **given)
    records = [tutee.Run(path).record for path in Path("search/candidates").iterdir()]
    assert Path("logdies").exists() and not sweep.unfinished and sweep.found["object"] in ("cube", "cylinder")
    assert sorted(record.done for record in records) == [4096, 16_384]
