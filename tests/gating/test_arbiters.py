"""Arbiters on toy environments with known answers, and a student's own arbiter through every command."""

import csv
import math
import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numba
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import QUIET

import tutee
from tutee.compiling import compiled
from tutee.figures import Chart
from tutee.gating import Arbiter, Gate, GatingTask, QLearning, ReplayArbiter, Stint, memory
from tutee.gating.arbiters import RandomPersist
from tutee.gating.values import Values
from tutee.tasks.navigate import Navigate

STUDENT = """
from collections import defaultdict
import numpy as np
from tutee.figures import Chart
from tutee.gating import Arbiter

class Mine(Arbiter):
    rate: float = 0.4
    visits = {}

    def begin(self):
        self.q = defaultdict(lambda: np.zeros(2))

    def choose(self, state):
        self.visits[state] = self.visits.get(state, 0) + 1
        self.row = self.q[state]
        odds = np.exp(4 * self.row)
        return int(self.rng.random() >= odds[0] / odds.sum())

    def learn(self, stint):
        target = stint.reward + 0.95 * self.q[stint.next_state].max()
        self.row[stint.choice] += self.rate * (target - self.row[stint.choice])
        self.rate *= 0.9999
"""


class Corridor(gymnasium.Env):
    """In each cell one of three actions leads on, and the others stay. The end pays 1."""

    observation_space, action_space = gymnasium.spaces.Discrete(7), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.cell = self.steps = 0
        return 0, {}

    def step(self, action):
        self.cell += action == self.cell % 3
        self.steps += 1
        done = self.cell == 6
        return self.cell, float(done), done, self.steps >= 500, {"is_success": done}


class Doors(GatingTask):
    def make_environment(self):
        return Corridor()

    def strategies(self):
        return {name: lambda _, action=action: action for action, name in enumerate("abc")}

    def state(self, observation):
        return observation


class QuickDoors(Doors):
    seeks_goal = True


def test_qlearning_follows_the_practicals_tick_by_tick_schedule():
    """The practical's loop, written out for every tick, against ours, which wakes only for decisions."""
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(3000) < 0.08) % 5
    rewards = rng.choice([0.0, 1.0, -1.0], 3000, p=[0.96, 0.02, 0.02])
    states[-1], rewards[-1] = 9, 1.0
    gate, q, draws = (
        Gate(Doors(), QLearning(patience=7), {}, seed=1),
        defaultdict(lambda: np.zeros(3)),
        np.random.default_rng(1),
    )
    chosen_at = choice = None
    for tick, (state, reward) in enumerate(zip(states.tolist(), rewards.tolist(), strict=True)):
        is_news = tick == 0 or state != states[tick - 1] or reward != 0
        if tick and (is_news or chosen_at == tick - 1):
            row = q[states[tick - 1]]
            row[choice] += 0.4 * (reward + 0.95 * q[state].max() - row[choice])
        if is_news or tick - chosen_at >= 7:
            odds = np.exp(4 * q[state])
            choice, chosen_at = np.searchsorted(np.cumsum(odds / odds.sum()), draws.random()), tick
        assert gate(state, reward) == choice
    for state, row in q.items():
        np.testing.assert_allclose(gate.table[state], row, atol=1e-12)


@pytest.mark.parametrize("task", [Doors, QuickDoors])
def test_replay_finds_the_shortest_way_among_three_strategies(task):
    run = tutee.train(task, trials=25, episodes=10, **QUIET)
    assert np.median(run.evaluation.samples["length"]) == 6
    table = run.learned().table
    assert [np.argmax(table[cell]) for cell in range(6)] == [0, 1, 2, 0, 1, 2]


def test_fitted_values_approach_those_of_a_known_chain():
    """Choice 1 leads on and choice 0 stays; each costs 1, and the discount is 0.9."""
    values = Values(2)
    for cell in range(4):
        values.add(cell, Doors())
    for cell in [0, 1, 2] * 500:
        values.record(cell, 0, -1, 0.9, cell)
        values.record(cell, 1, -1, 0.9 * (cell < 2), cell + 1)
    values.fit(0.0)
    best = np.array([-2.71, -1.9, -1])
    np.testing.assert_allclose(values.q[:3], np.column_stack([-1 + 0.9 * best, best]), atol=0.03)
    # A policy that draws every choice at random stays half the time: v = -1 + 0.45 (v + v′).
    values.record(0, 0, -1, 0.9, 0)
    values.fit(1.0)
    np.testing.assert_allclose(values.q[:3].mean(axis=1), [-4.523, -3.306, -1.818], atol=0.03)


def test_mirror_images_share_what_is_learned():
    gate = Gate(Navigate(), ReplayArbiter(), {})
    gate.run_trial(gate.task.course(gate.strategies), 0)
    assert gate.table["00002"] == gate.table["00072"]
    for state, row in gate.table.items():
        assert gate.table[f"{state[2]}{state[1]}{state[0]}{7 - int(state[3])}{state[4]}"] == row


@pytest.mark.parametrize(
    ("method", "settings"), [("alone", {"strategy": "wall"}), ("alone", {"strategy": "beacon"}), ("random", {})]
)
def test_a_trial_that_never_arrives_counts_at_the_horizon_and_is_marked(method, settings):
    run = tutee.train("navigate", method, trials=2, horizon=1500, episodes=1, **settings, **QUIET)
    (log,) = run.path.glob(f"[0-9]*-TrialDurations-{method}.txt")
    assert log.read_text() == "1.500000000000000000e+01\n" * 2
    assert [(row["length"], row["success"]) for row in run.metrics] == [(1500, 0)] * 2
    assert "count at the horizon" in run.evaluation.note


def test_a_runs_files_and_report(cli):
    assert (
        cli("train", "navigate", "--method", "qlearning", "--trials", 12, "--episodes", 2, "--out", "funnel").status
        == 0
    )
    run = tutee.Run("funnel")
    (log,) = run.path.glob("*-TrialDurations-qlearning.txt")
    np.testing.assert_allclose(np.loadtxt(log), [row["length"] / 100 for row in run.metrics])
    assert len(run.metrics) == 12
    with (run.path / "q-values.csv").open() as file:
        saved = {row["state"]: [float(row["q_wall"]), float(row["q_beacon"])] for row in csv.DictReader(file)}
    assert saved == {f"[{state}]": row for state, row in tutee.load("funnel").table.items()}
    assert "[00002]" in saved
    page = (run.path / "report.html").read_text("utf-8")
    for title in ("Replay", "Paths of the last 10", "Quartiles", "strategy at each place", "robot follows a wall"):
        assert title in page
    assert not any(isinstance(figure, Chart) for figure in run.folder.figures()), "the page draws the curves itself"
    # The run's folder is named as an arena is, and must not be taken for one.
    assert Navigate(world="funnel").world == "funnel"
    assert cli("eval", "funnel", "--world", "cup", "--episodes", 1).status == 0
    assert "Only policies export" in cli("export", "funnel", "--out", "gate.onnx").err


@pytest.mark.parametrize("method", ["replay", "qlearning", "random-persist", "mine.py:Mine"])
def test_a_resumed_experiment_is_the_unbroken_one(cli, press_ctrl_c, method):
    Path("mine.py").write_text(STUDENT)
    words = ["train", "navigate", "--method", method, "--steps", 5, "--episodes", 1, "--no-report", "--out"]
    assert cli(*words, "whole").status == 0
    press_ctrl_c(2)
    assert cli(*words, "broken").status == 130
    assert cli("resume", "broken", *["--method", method] * (".py" in method)).status == 0
    for name in ("model.safetensors", "metrics.jsonl", "evaluation.json", "trials.csv"):
        assert Path("whole", name).read_bytes() == Path("broken", name).read_bytes(), name


def test_a_students_arbiter_is_evaluated_as_itself_but_never_imported_by_its_run(cli):
    Path("mine.py").write_text(STUDENT)
    trained = cli(
        "train", "navigate", "--method", "mine.py:Mine", "--trials", 3, "--episodes", 2, "--rate", 0.3, "--out", "run"
    )
    assert "tutee eval run --method mine.py:Mine" in trained.out
    assert cli("eval", "run", "--method", "mine.py:Mine").out.strip() == str(tutee.Run("run").evaluation)
    assert 0.25 < tutee.load("run", method="mine.py:Mine").arbiter.rate < 0.3
    assert list(Path("run").glob("*-TrialDurations-Mine.txt"))
    assert "not qlearning" in cli("eval", "run", "--method", "qlearning").err
    Path("mine.py").write_text("raise SystemExit(9)")
    status, _, message = cli("eval", "run")
    assert (status, "--method FILE.py:Mine" in message) == (2, True)
    assert cli("report", "run").status == 0
    assert len(tutee.load("run").table["00002"]) == 2


def test_the_template_runs(cli):
    assert cli("new", "gating", "mine.py").status == 0
    run = tutee.train("navigate", "mine.py:Mine", trials=1, horizon=500, episodes=1, **QUIET)
    share = run.learned().history.last_paths[0][:, 3].mean()
    assert 0.4 < share < 0.6


def test_a_new_run_starts_from_an_earlier_gate():
    first = tutee.train(QuickDoors, trials=25, episodes=1, **QUIET)
    second = tutee.train(QuickDoors, init=first.path, trials=5, episodes=1, seed=1, **QUIET)
    # The other three trials test other plans.
    assert [*second.learned().history["length"][:2], *second.evaluation.samples["length"]] == [6, 6, 6]
    assert second.learned().arbiter.trials == 30


def test_a_loaded_gate_drives_gymnasium_with_either_kind_of_action():
    run = tutee.train("navigate", trials=10, episodes=1, **QUIET)
    for actions in ("strategy", "wheels"):
        gate, environment = run.learned(run.task(actions=actions)), gymnasium.make("tutee/Navigate-v0", actions=actions)
        (observation, _), reward, ended = environment.reset(seed=1), 0.0, False
        while not ended:
            observation, reward, terminated, truncated, info = environment.step(gate(observation, reward))
            ended = terminated or truncated
        gate.finish(observation, reward, terminated)
        assert (info["is_success"], gate.arbiter.trials) == (True, 11)


def test_navigate_with_states_and_strategies_of_ones_own():
    class Blocked(Navigate):
        actions = "wheels"

        def state(self, observation):
            return bool(observation["ranges"][60:140].min() < 35)

        def strategies(self):
            return super().strategies() | {"straight": lambda observation: [3.0, 3.0]}

    run = tutee.train(Blocked, "alone", strategy="straight", trials=1, horizon=10, episodes=1, progress=False)
    (path,) = run.learned().history.last_paths
    np.testing.assert_allclose(np.hypot(*np.diff(path[:, :2], axis=0).T), [3] * 9, atol=1e-3)
    assert {state: ticks.tolist() for state, ticks in run.learned().history.usage.items()} == {False: [0, 0, 10]}
    assert "Purple is where the robot uses “straight”" in (run.path / "report.html").read_text("utf-8")


class Lookalikes(gymnasium.Env):
    """The start and the short way's last cell look alike, so fitted values take the short way for a step back."""

    observation_space, action_space = gymnasium.spaces.Discrete(40), gymnasium.spaces.Discrete(2)
    LOOKS = (0, *range(1, 20), 0, *range(20, 30))

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        done = self.cell in (20, 30)
        self.cell += 0 if done else 2 if self.cell == 19 and action == 0 else 1
        return self.LOOKS[self.cell] + 31 * done, 0.0, done, False, {}


def test_whole_trials_overrule_values_that_lookalike_states_mislead():
    class Misleading(QuickDoors):
        def make_environment(self):
            return Lookalikes()

        def strategies(self):
            return {"long": lambda _: 0, "short": lambda _: 1}

        def features(self, state):
            return (state == 19,)

    run = tutee.train(Misleading, episodes=3, **QUIET)
    assert run.evaluation.samples["length"].tolist() == [21] * 3
    assert run.evaluation.samples["success"].all()
    assert np.argmax(run.learned().table[19]) == 0


def test_an_arbiter_has_the_tasks_patience_and_knows_how_many_trials_are_left():
    class Counting(Arbiter):
        def begin(self):
            self.seen = set()

        def choose(self, state):
            self.seen.add((self.patience, self.trials_left))
            return state % 3

    gate = tutee.train(Doors, Counting, trials=2, episodes=1, **QUIET).learned()
    gate(0)
    assert gate.arbiter.seen == {(20, 2), (20, 1), (20, 0)}


def test_only_a_gate_is_evaluated_or_played():
    for use in (lambda: Navigate().evaluate(object(), 1, 0), lambda: Doors().replay(object(), 1, 0, 64)):
        with pytest.raises(tutee.InputError, match="run by a gate"):
            use()


def test_replay_copes_with_one_strategy_and_one_tick():
    class Single(QuickDoors):
        def strategies(self):
            return {"a": lambda _: 0}

    assert not tutee.train(Single, trials=4, episodes=1, **QUIET).evaluation.samples["success"].any()
    assert tutee.train("navigate", horizon=1, trials=4, episodes=1, **QUIET).evaluation.samples["length"] == [1]


def test_robots_on_several_threads_move_as_on_one():
    environments = [Navigate(horizon=30).environment(40, threads) for threads in (1, 2)]
    for environment in environments:
        environment.reset(range(40))
    for actions in np.random.default_rng(0).integers(2, size=(45, 40)):
        np.testing.assert_equal(*(tuple(environment.step(actions)) for environment in environments))


def test_compiled_code_counts_no_references():
    """It rests on a private option of Numba's. Only code that counts references can allocate an array."""

    def allocate(size):
        return np.zeros(size)[0]

    with pytest.raises(numba.TypingError):
        compiled(allocate)(1)
    assert compiled(lambda values: values[0])(np.ones(1)) == 1


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("actions", ["strategy", "wheels"])
def test_gymnasium_accepts_the_environment(actions):
    check_env(gymnasium.make("tutee/Navigate-v0", actions=actions, render_mode="rgb_array").unwrapped)


def test_the_vector_environment_truncates_and_draws():
    vector = gymnasium.make_vec("tutee/Navigate-v0", 3, render_mode="rgb_array", max_episode_steps=4)
    vector.reset(seed=0)
    endings = [vector.step(np.ones(3, int))[3:] for _ in range(5)]
    assert [truncated.all() for truncated, _ in endings] == [False, False, False, True, False]
    assert not endings[3][1]["is_success"].any()
    assert [picture.shape for picture in vector.render()] == [(640, 640, 3)] * 3


@dataclass
class Table:
    rows: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(lambda: 7)))


def test_plain_python_survives_storage():
    table, shared = Table(), [1.5]
    table.rows["a"][1] = 2
    plain = [
        None,
        True,
        2**70,
        -math.inf,
        "é",
        b"x",
        (1, (2, "3")),
        {(1, 2): {3}},
        frozenset([1]),
        Counter("aab"),
        np.float32(1.5),
    ]
    kept = {"plain": plain, "step": Stint("s", 1, 0.5, "t", 3), "recent": deque([1], 2), "array": np.eye(3)[::2].T}
    packed = memory.pack(kept | {"table": table, "twice": [shared, shared]})
    back = memory.unpack(packed, {"table": Table()})
    assert repr({name: back[name] for name in kept}) == repr(kept)
    assert (back["table"].rows["a"][1], back["table"].rows["a"][2], back["table"].rows["b"][0]) == (2, 7, 7)
    assert back["twice"][0] is back["twice"][1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"choose": lambda self, state: "wall"}, "returned 'wall'. It must return 0 for a, 1 for b"),
        ({"choose": lambda self, state: None}, "returned None"),
        ({"choose": lambda self, state: -1}, "returned -1"),
        ({"begin": lambda self: setattr(self, "counter", iter([]))}, "self.counter holds a list_iterator"),
        (
            {"learn": lambda self, step: setattr(self, "late", Table())},
            r"self.late holds a Table that begin\(\) did not",
        ),
        ({"begin": lambda self: setattr(self, "dice", random.Random())}, "self.dice holds a Random.*self.rng"),
        ({"__init__": lambda self: None}, r"begin\(self\) instead"),
    ],
)
def test_a_faulty_arbiter_is_told_why(body, message):
    with pytest.raises(tutee.InputError, match=message):
        tutee.train(Doors, type("Mine", (Arbiter,), {"choose": lambda self, state: 0} | body), trials=2, **QUIET)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"state": lambda self, observation: [observation]}, "A state must be"),
        ({"state": lambda self, observation: random.random()}, "more than 50 states"),
        ({"strategies": lambda self: [print]}, "dictionary by name"),
        ({"strategies": lambda self: {"a": 3}}, "'a' must be a function"),
        ({"strategies": lambda self: {"a": "nowhere"}}, "nowhere is not a run"),
        ({"make_environment": lambda self: 3}, "must give one Gymnasium environment"),
    ],
)
def test_a_faulty_task_is_told_why(body, message, monkeypatch):
    monkeypatch.setattr("tutee.gating.values.MOST_STATES", 50)
    with pytest.raises(tutee.InputError, match=message):
        tutee.train(type("Mine", (Doors,), body), trials=200, **QUIET)


def test_a_dataclass_keeps_attributes_that_are_not_fields():
    @dataclass
    class Table:
        rate: float = 0.4

        def __post_init__(self):
            self.rows = {}

    table = Table()
    table.rows["a"], table.later = 1, [2]
    assert vars(memory.unpack(memory.pack(table), Table())) == {"rate": 0.4, "rows": {"a": 1}, "later": [2]}
    table.later = object()
    with pytest.raises(tutee.InputError, match="cannot be saved"):
        memory.pack(table)


def test_trials_count_down_when_they_end_in_the_middle_of_a_stint():
    gate = Gate(Navigate(horizon=7), RandomPersist(steps=3, patience=100), {})
    course = gate.task.course(gate.strategies)
    for left in (2, 1, 0):
        gate.run_trial(course, 0)
        assert gate.arbiter.trials_left == left
