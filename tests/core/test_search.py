"""A search for settings, on a task whose best settings are known."""

import math
from pathlib import Path

import pytest
from toys import SMALL, flags

import tutee
from tutee.runs.record import Options
from tutee.settings import declared
from tutee.sweeps import sweeping, workers
from tutee.sweeps.comparison import Manifest
from tutee.sweeps.journal import Journal
from tutee.sweeps.ranges import Range, proposals

BOWL = """
import math, os, pathlib, signal
import numpy as np
import tutee
from tutee.contracts import Model


class Bowl(tutee.Task):
    default_method, default_episodes = "ppo", 4
    width: float = 1.0
    side: str = "left"

    def evaluate(self, learned, episodes, seed):
        miss = abs(math.log10(self.width / 0.01)) + (self.side == "left")
        return tutee.Evaluation(episodes, {"return": np.random.default_rng(seed).normal(-miss, 0.01, episodes)})


class Waiting(tutee.Method):
    steps: int = 8
    fatal: bool = False

    def trainer(self, job):
        return Waits(self, job.task)


class Waits(tutee.Trainer):
    def __init__(self, method, task):
        self.total, self.fatal, self.task = method.steps, method.fatal, task
        self.model_ = tutee.Run(STORED).folder.model()

    def init(self):
        return 0

    def step(self, state):
        if self.fatal and state == 3 and not pathlib.Path(MARKER).exists():
            pathlib.Path(MARKER).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return state + 1, tutee.Progress(state + 1, {"loss": math.nan if self.task.width > 30 else 1.0})

    def model(self, state):
        return self.model_
"""
WORDS = ["sweep", "bowl.py:Bowl", "--method", "bowl.py:Waiting", "--seeds", 2]
RANGES = ["--search", "width=0.0001..100", "--search", "side=left,right"]


@pytest.fixture
def bowl():
    stored, marker = Path(__file__).with_name("stored") / "toss-ppo", Path("died").absolute()
    Path("bowl.py").write_text(BOWL.replace("STORED", repr(str(stored))).replace("MARKER", repr(str(marker))))


class Here(workers.Workers):
    """Trains in this process, which is quick."""

    def train(self, order, plan, path):
        return workers.train_cell(order, path)

    def stop(self):
        pass


@pytest.fixture
def here(monkeypatch):
    monkeypatch.setattr(sweeping, "_workers", lambda *_: Here(1))


def test_a_search_finds_the_bottom_stops_poor_candidates_and_confirms_on_other_seeds(bowl, here, cli):
    outcome = cli(*WORDS, *RANGES, "--candidates", 16, "--out", "search")
    assert outcome.status == 0, outcome.err
    sweep, journal = tutee.Sweep.open("search"), Journal.read(Path("search"))
    assert sweep.found["side"] == "right" and 0.002 < sweep.found["width"] < 0.05
    assert f"--width {sweep.found['width']} --side right" in outcome.out
    runs = [tutee.Run(path).record for path in Path("search/candidates").iterdir()]
    assert len(runs) == len(journal.candidates) == 16 and {run.seed for run in runs} == {0}
    assert sum(run.done for run in runs) < 0.7 * 16 * 8
    assert all(bool(one.error) == (one.settings["width"] > 30) for one in journal.candidates)
    assert [cell.seed for cell in sweep.groups["found"]] == [1, 2]
    gain = 3 - abs(math.log10(sweep.found["width"] / 0.01))
    assert sweep.difference("found", "defaults", "return")[1].mean == pytest.approx(gain)
    assert "stopped early" in Path("search/report.html").read_text("utf-8")

    written = {path: path.stat().st_mtime_ns for path in Path("search").rglob("run.json")}
    assert cli(*WORDS, *RANGES, "--candidates", 16, "--out", "search").out == outcome.out
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert "another search" in cli(*WORDS, *RANGES[:2], "--candidates", 16, "--out", "search").err


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(bowl, spawn):
    for name, more in (("calm", []), ("killed", ["--fatal"])):
        assert spawn(*WORDS, *RANGES, "--candidates", 8, "--out", name, *more).wait() == 0
    assert Path("died").exists()
    assert Journal.read(Path("killed")).candidates == Journal.read(Path("calm")).candidates


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--search", "learning-rate=0.1..0.001"], "the lower first"),
        (["--search", "learning-rate=0..1"], "above 0"),
        (["--search", "learning-rate=0.1"], "LOW..HIGH"),
        (["--search", "lerning-rate=0.001..0.1"], "learning_rate"),
        (["--search", "activation=relu..tanh"], "two numbers"),
        (["--search", "batch=33..63"], "does not divide"),
        (["--search", "epochs=1..3", "--vary", "clip=0.1,0.2"], "cannot be combined"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused_before_anything_is_written(cli, words, cause):
    outcome = cli("sweep", "CartPole-v1", *flags(SMALL), *words, "--out", "search")
    assert outcome.status == 2 and cause in outcome.err and not Path("search").exists()


def test_candidates_lie_in_their_ranges_and_never_repeat():
    ranges = {"seed": Range((1, 3), False), "side": Range(((8, 8), (4,)), True)}
    drawn = list(proposals(ranges, [{"seed": 2, "side": [8, 8]}], 0, lambda values: None))
    assert sorted(tuple(one.values()) for one in drawn) == [(1, (4,)), (1, (8, 8)), (2, (4,)), (3, (4,)), (3, (8, 8))]
    assert Range.read(declared(Options)["episodes"], " 2 .. 1_000").is_logarithmic


def test_without_a_search_candidates_is_still_strols_setting(monkeypatch):
    monkeypatch.setattr(sweeping, "_train_missing", lambda *_: None)
    tutee.sweep("tabletop", "strol", out="sweep", candidates=7, seeds=1)
    assert Manifest.read(Path("sweep")).groups[0].record.settings["candidates"] == 7
