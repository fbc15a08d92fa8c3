"""Whole experiments. Durations are ticks, so nothing here depends on the machine's speed."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toys import QUIET

import tutee
from tutee.gating import Gate, QLearning, RandomPersist, ReplayArbiter
from tutee.tasks.navigate import Navigate

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "swing_up.py"


def experiment(task, arbiter, seed):
    gate = Gate(task, arbiter, {}, 5000 + seed)
    course, ticks = task.course(gate.strategies), []
    for _ in range(arbiter.steps):
        gate.run_trial(course, 0)
        ticks.append(course.outcome()["length"])
    return ticks, gate


def durations(task, arbiter, experiments, trials=40):
    return np.array([experiment(task, arbiter.replace({"steps": trials}), seed)[0] for seed in range(experiments)])


def test_qlearning_has_the_recorded_median():
    task = Navigate()
    # Twice the sixteen experiments for which this band was drawn, so that another CPU's rounding cannot leave it.
    assert 600 <= np.median(durations(task, QLearning(), 32)[:, -10:]) <= 690


def test_nearly_every_seed_ends_on_the_best_route_and_is_evaluated_on_it():
    task = Navigate()
    ticks, gates = zip(*(experiment(task, ReplayArbiter(), seed) for seed in range(20)), strict=True)
    ends = np.median(np.array(ticks)[:, -10:], axis=1)
    scores = np.array([task.evaluate(gate, 3, 0).metrics["length"].mean for gate in gates])
    assert max(np.median(ends), np.median(scores)) <= 334
    assert (ends > 360).sum() <= 2
    assert (scores > 360).sum() <= 4


def test_the_blind_reference_has_the_recorded_quartiles():
    """Durations bunch at multiples of the persistence, and the median lies in a gap, so it is too unsteady to test."""
    ticks = durations(Navigate(), RandomPersist(), 32, 20)
    np.testing.assert_allclose(np.percentile(ticks, [25, 75]), [473, 1209], rtol=0.2)


@pytest.mark.parametrize("world", ["pillars", "chevrons"])
def test_the_default_beats_qlearning_where_it_was_not_tuned(world):
    task = Navigate(world=world, horizon=5000)
    ours, theirs = (np.median(durations(task, arbiter, 6, 30)[:, -10:]) for arbiter in (ReplayArbiter(), QLearning()))
    assert ours < theirs / 1.5


def test_the_default_finds_its_way_out_of_the_maze(shared):
    """Fitted values alone finish under a tenth of these trials within 5,000 ticks, and Q-learning takes about 4,000."""
    task = Navigate(world=shared / "navigation/worlds/maze_hard/LS_maze_hard.xml")
    assert np.median(durations(task, ReplayArbiter(), 3, 32)[:, -8:]) <= 3000


@pytest.mark.parametrize("name", ["Pendulum", "Lake", "Pole", "Car", "Cliff"])
def test_a_gate_is_no_worse_than_its_best_strategy(name):
    benchmark = runpy.run_path(str(EXAMPLE.parents[1] / "benchmarks" / "gating_tasks.py"))
    task = benchmark["TASKS"][name]()
    best = benchmark["best_single"](task, 30)
    scores = [benchmark["score"](benchmark["trained"](task, ReplayArbiter(), 5000 + seed), 30) for seed in range(3)]
    assert np.median(scores) >= best - 0.1 * abs(best)


def test_two_trained_policies_fail_alone_and_succeed_when_gated():
    gated = tutee.train(f"{EXAMPLE}:SwingUp", episodes=20, out="gated", progress=False)
    assert gated.evaluation.metrics["success"].mean >= 0.8
    assert "image/webp" in Path("gated/report.html").read_text("utf-8")

    class Reused(type(gated.task())):
        def strategies(self):
            return {"swing": "gated/inputs/strategy-0", "hold": tutee.Run("gated/inputs/strategy-1")}

    for name in ("swing", "hold"):
        alone = tutee.train(Reused, "alone", strategy=name, trials=1, episodes=20, **QUIET)
        assert alone.evaluation.metrics["success"].mean <= 0.1


def test_the_example_learns_on_a_map_of_its_own():
    ticks = runpy.run_path(str(EXAMPLE.with_name("from_behaviours.py")))["ticks"]
    assert ticks["replay"] < ticks["qlearning"] / 1.5
    assert ticks["Patient"] < ticks["random-persist"]


def test_the_study_answers_each_question(cli):
    status, printed, _ = cli("reproduce", "navigation", "--quick", "--out", "study")
    assert status == 0
    assert "[11171]" in printed
    page = Path("study/report.html").read_text("utf-8")
    assert all(f"Question {number}" in page for number in (2, 4, 5, 6))


def test_a_second_start_compiles_nothing(tmp_path):
    script = (
        "import tutee\n"
        "from tutee.tasks.navigate import rules\n"
        "tutee.train('navigate', trials=1, episodes=1, report=False)\n"
        "print(sum(sum(f.stats.cache_misses.values()) for f in vars(rules).values() if hasattr(f, 'stats')))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}
    first, second = (int(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in range(2))
    assert first > 0
    assert second == 0
