"""Larger budgets, the best model, callbacks and progress."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys
from toys import QUIET, SMALL, SMALL_TOSS

import tutee
from tutee.contracts import Model, Progress
from tutee.figures import Metric
from tutee.runs import display, loop, storage

STORED = Path(__file__).with_name("stored")


class Hill(tutee.Task):
    """Scores a policy's count by its nearness to the top, with luck that follows the seed."""

    default_method, default_episodes = "ppo", 10
    meanings = {"depth": Metric(better="lower")}
    top: int = 3
    luck: float = 0.01

    def evaluate(self, learned, episodes, seed):
        luck = np.random.default_rng(seed).normal(size=episodes) * self.luck + np.arange(episodes) / 100
        return tutee.Evaluation(episodes, {"depth": luck + abs(learned.count - self.top)})


class Count(tutee.Method):
    steps: int = 8

    def trainer(self, job):
        return Counting(self.steps)


class Counting(tutee.Trainer):
    def __init__(self, total):
        self.total = total

    def init(self):
        return 0

    def step(self, state):
        return state + 1, Progress(state + 1, {"count": state + 1})

    def model(self, state):
        return Model("policy", {}, {"count": np.array(state)})


@pytest.fixture
def counting(monkeypatch):
    def revive(model, *_):
        return type("Counted", (), {"count": int(model.arrays["count"])})

    monkeypatch.setattr("tutee.api.training.revive", revive)
    return lambda task=Hill, **settings: tutee.train(task, Count, **QUIET | {"out": "run"} | settings)


def count_in(run):
    return int(run.folder.model().arrays["count"])


def test_the_best_model_is_kept_and_scored_on_other_episodes(counting):
    run = counting(evaluate_every=1, seed=5)
    assert (count_in(run), count_in(run.best), run.best.record.done, run.best.record.status) == (8, 3, 3, "done")
    closing = np.random.default_rng(5).normal(size=10) * 0.01 + np.arange(10) / 100
    np.testing.assert_allclose(run.best.evaluation.samples["depth"], closing)
    assert run.metrics[2]["evaluation depth"] != pytest.approx(closing.mean()) and "flatters" not in str(
        run.best.evaluation
    )
    assert counting(out="plain").best is None


def test_a_best_model_says_so_if_the_episodes_that_chose_it_also_score_it(counting):
    assert "flatters" in counting(Hill(luck=0), evaluate_every=1).best.evaluation.note


def test_no_model_is_called_best_by_a_metric_of_unknown_direction(counting):
    class Unsaid(Hill):
        meanings = {"depth": Metric()}

    assert counting(Unsaid, evaluate_every=1).best is None


def test_the_last_model_may_be_the_best_between_two_evaluations(counting):
    assert count_in(counting(Hill(top=8), evaluate_every=3).best) == 8
    assert count_in(counting(Hill(top=8), evaluate_every=3, out="b", callback=lambda row: row["step"] < 5).best) == 5


def test_a_kill_at_any_moment_of_an_extension_changes_nothing(counting, every_moment):
    counting(Hill(top=5), evaluate_every=2, steps=4, save_every=1)
    with every_moment("run") as moments:
        run = tutee.resume("run", Hill, Count, steps=7, progress=False)
    assert (count_in(run), count_in(run.best), count_in(tutee.Run("run/steps-4"))) == (7, 6, 4)
    for _, killed in moments:
        again = tutee.resume(killed, Hill, Count, progress=False)
        assert again.metrics == run.metrics and again.evaluation.summary() == run.evaluation.summary()
        assert again.best.evaluation.summary() == run.best.evaluation.summary()


@pytest.mark.parametrize("answer", [None, True, 0, ""])
def test_a_callback_gets_every_row_and_only_false_stops_the_run(counting, answer):
    rows = []
    run = counting(evaluate_every=4, callback=lambda row: rows.append(row) or answer)
    assert rows == run.metrics and len(rows) == 8 and "evaluation depth" in rows[3]


def test_a_stopped_run_is_finished_and_may_go_on(counting):
    run = counting(callback=lambda row: np.float64(row["count"]) < 3)
    assert (run.record.status, count_in(run), round(run.evaluation.metrics["depth"].mean)) == ("done", 3, 0)
    assert count_in(tutee.resume("run", Hill, Count, progress=False)) == 3
    assert count_in(tutee.resume("run", Hill, Count, steps=8, progress=False)) == 8


def test_a_paused_run_ends_as_an_unbroken_one():
    settings = SMALL_TOSS | QUIET | {"steps": 256 * 6}
    whole = tutee.train("toss", **settings)
    paused = tutee.train("toss", callback=lambda row: row["step"] < 600, **settings)
    tutee.resume(paused, steps=256 * 6, progress=False)
    assert paused.folder.model_file.read_bytes() == whole.folder.model_file.read_bytes()


def test_an_extended_run_keeps_its_network_its_optimiser_and_its_curriculum(cli):
    first = tutee.train("toss", steps=256 * 3, curriculum="stages", out="run", **SMALL_TOSS, **QUIET)
    rows, weights = first.metrics, first.folder.model_file.read_bytes()
    # So large a budget would have chosen a wider network, and stages that begin much later.
    run = tutee.resume("run", steps=10**6, callback=lambda row: row["step"] < 256 * 5, progress=False)
    assert run.metrics[:3] == rows and [row["level"] for row in run.metrics] == [0, 0.5, 1, 1, 1]
    arrays = storage.read_arrays(run.folder.checkpoint)[0]
    counts = [int(values) for name, values in arrays.items() if name.startswith("actor") and name.endswith("count")]
    assert counts == [5 * 2 * 2] and list(run.learned().network.hidden) == [64, 64]
    assert Path("run/steps-768/model.safetensors").read_bytes() == weights
    assert json.loads(cli("resume", "run", "--json").out)["metrics"].keys() == run.evaluation.metrics.keys()


def test_the_rollouts_of_an_extended_run_grow_with_its_budget():
    run = tutee.train(toys.Toy, steps=1536, epochs=1, episodes=1, **QUIET)
    run = tutee.resume(run, steps=10**6, callback=lambda row: row["step"] < 4000, progress=False)
    assert [row["step"] for row in run.metrics] == [512, 1024, 1536, 2048, 4096]


def test_a_run_that_started_from_another_keeps_that_network_when_it_resumes():
    first = tutee.train(toys.Toy, steps=64, **SMALL, **QUIET)
    second = tutee.train(toys.Toy, init=first, steps=10**6, callback=lambda row: False, **QUIET)
    shutil.rmtree(first)
    later = tutee.resume(second, steps=10**6, callback=lambda row: False, progress=False)
    assert later.record.done == 128 and later.learned().network.activation == "tanh"


def test_a_budget_that_cannot_be_reached_leaves_the_run_as_it_was(cli, monkeypatch):
    run = tutee.train(
        "Pendulum-v1", "sac", steps=50, hidden=(8,), batch=8, episodes=1, buffer=10**8, out="run", **QUIET
    )
    before = {path: path.read_bytes() for path in run.path.glob("*.*")}
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**9}))
    for steps, cause in ((20, "for 20 more give 70"), ("many", "cannot be 'many'"), (10**8, "more memory")):
        outcome = cli("resume", "run", "--steps", steps)
        assert outcome.status == 2 and cause in outcome.err
        assert {path: path.read_bytes() for path in before} == before
    run.folder.checkpoint.unlink()
    assert "--init run" in cli("resume", "run", "--steps", 100).err


def test_a_run_of_a_sweep_is_not_extended_in_place():
    shutil.copytree(STORED / "foreign/sweep", "sweep")
    with pytest.raises(tutee.InputError, match="belongs to a sweep"):
        tutee.resume("sweep/1/seed-0", steps=10**6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "reach-ppo",
        "reach-sac",
        "logs-bc",
        "logs-flow",
        "tabletop-recurrent",
        "navigate-replay",
        "toss-distill",
        "toss-rcan",
    ],
)
def test_a_stored_run_of_each_family_is_extended(name):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    first = tutee.resume(name, progress=False)
    rows, budget = first.metrics, first.record.budget
    run = tutee.resume(name, steps=2 * budget, progress=False)
    assert run.metrics[: len(rows)] == rows and run.record.done >= 2 * budget and run.record.status == "done"
    assert run.folder.model_file.read_bytes() != Path(name, f"steps-{first.record.done}/model.safetensors").read_bytes()


def test_the_page_of_a_running_job_is_kept_up_to_date(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_REDRAWS", 0.0)
    monkeypatch.setattr(loop, "REDRAWING_SHARE", 1e9)
    pages, page = [], Path("run/report.html")

    def look(row):
        pages.append(page.read_text("utf-8") if page.exists() else "")

    tutee.train(toys.Toy, steps=192, save_every=1, out="run", callback=look, progress=False, **SMALL)
    assert not pages[0] and pages[1] != pages[2] and all("Running" in one for one in pages[1:])
    assert "Running" not in page.read_text("utf-8")


def test_the_progress_line_gives_the_time_left_at_the_pace_since_compiling(monkeypatch, capsys):
    times = iter([0, 100, 110, 170, 175])
    monkeypatch.setattr(display, "time", type("Clock", (), {"monotonic": lambda: next(times)}))
    shown = display.Display(True)
    for done in (10, 20, 990, 991):
        shown.advance(done, 1000, "environment steps", {"success": 0.5})
    assert capsys.readouterr().err.splitlines() == [
        "  1% 10 steps: success 0.5",
        "  2% 20 steps, 16 min left: success 0.5",
        " 99% 990 steps, 0.7 s left: success 0.5",
    ]
