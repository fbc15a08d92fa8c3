"""Against recordings of the original simulator and of the practical's own strategies."""

import csv
import math

import numpy as np
import pytest

import tutee
from tutee.gating import Gate, QLearning, RandomPersist
from tutee.tasks.navigate import Navigate, rules
from tutee.tasks.navigate.course import NavigationCourse

TOLERANCE = {"atol": 1e-3, "rtol": 0}


@pytest.fixture(scope="module")
def golden(shared):
    def read(name):
        with (shared / "navigation" / "golden" / name).open() as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture(scope="module")
def funnel(shared):
    return tutee.sim.PlanarWorld.load(shared / "navigation/worlds/entonnoir/entonnoir.xml")


def numbers(row, *names):
    return [float(row[name]) for name in names]


def placed(world, row):
    course = NavigationCourse(world, 10)
    course.robot[:3] = np.float32(numbers(row, "x", "y", "theta"))
    rules.sense(world.clearance, course.robot)
    return course


def test_beam_angles(golden, funnel):
    recorded = np.float32([row["angle_rad"] for row in golden("beam_angles.csv")])
    np.testing.assert_array_equal(funnel.scanners[0].angles, recorded)
    np.testing.assert_array_equal(rules.ANGLES, recorded)


def test_ranges_sectors_states_and_commands(golden, funnel):
    rows = golden("scans_entonnoir.csv")
    assert len(rows) == 200
    for row in rows:
        pose = numbers(row, "x", "y", "theta")
        np.testing.assert_allclose(funnel.scan(*pose), numbers(row, *(f"r{i}" for i in range(200))), **TOLERANCE)
        assert funnel.radar_sectors(*pose) == [int(row["radar"])]
        course = placed(funnel, row)
        assert rules.STATES[int(course.robot[rules.STATE])] == row["state"]
        beacon = rules.command(funnel.clearance, course.robot, rules.BEACON)
        np.testing.assert_allclose(beacon, numbers(row, "beacon_vl", "beacon_vr"), **TOLERANCE)
        for side, suffix in ((rules.ON_LEFT, ""), (rules.ON_RIGHT, "_r")):
            course = placed(funnel, row)
            course.robot[rules.SIDE] = side
            wheels = rules.command(funnel.clearance, course.robot, rules.WALL)
            np.testing.assert_allclose(wheels, numbers(row, f"wall_vl{suffix}", f"wall_vr{suffix}"), **TOLERANCE)
            assert "LR"[int(course.robot[rules.SIDE])] == row[f"wall_side_after{suffix}"]


@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        ("wall", rules.WALL),
        ("wall_obstacle", rules.WALL),
        ("beacon", rules.BEACON),
        ("bump", None),
        ("bump_mirror", None),
    ],
)
def test_single_steps(golden, funnel, name, strategy):
    rows, side = golden(f"traj_{name}.csv"), rules.ON_LEFT
    for index, row in enumerate(rows):
        is_blind = float(row["front_min"]) == -1
        course = NavigationCourse(funnel, 10) if is_blind else placed(funnel, row)
        assert rules.STATES[int(course.robot[rules.STATE])] == row["state"]
        assert course.robot[rules.SECTOR] == int(row["radar"])
        if not is_blind:
            front = funnel.scan(*numbers(row, "x", "y", "theta"))[56:143].min()
            assert front == pytest.approx(float(row["front_min"]), abs=1e-3)
        if strategy is not None:
            course.robot[[rules.LEFT_BUMPER, rules.RIGHT_BUMPER]] = numbers(row, "bumper_l", "bumper_r")
            course.robot[rules.SIDE] = side
            wheels = rules.command(funnel.clearance, course.robot, strategy)
            np.testing.assert_allclose(wheels, numbers(row, "vl", "vr"), **TOLERANCE)
            side = course.robot[rules.SIDE]
        for after in rows[index + 1 : index + 2]:
            robot = funnel.robot(numbers(row, "x", "y", "theta"))
            x, y, heading = robot.move(*numbers(row, "vl", "vr"))
            turn = math.remainder(heading - float(after["theta"]), math.tau)
            np.testing.assert_allclose([x, y, turn], [*numbers(after, "x", "y"), 0], **TOLERANCE)
            assert list(robot.bumpers) == numbers(after, "bumper_l", "bumper_r")


class SplitMix:
    """The generator with which the experiments were recorded."""

    def __init__(self, seed):
        self.state = seed

    def random(self):
        z = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return ((z ^ z >> 31) >> 11) / 2**53


def repeat(task, arbiter, experiment, trials):
    gate = Gate(task, arbiter, {})
    gate.arbiter.rng, course, outcomes = SplitMix(experiment), task.course(gate.strategies), []
    for _ in range(trials):
        gate.run_trial(course, 0)
        outcomes.append((course.outcome()["length"], course.outcome()["penalised"]))
    return gate, outcomes


@pytest.mark.parametrize(("name", "arbiter"), [("qlearning", QLearning()), ("randomPersist", RandomPersist())])
def test_whole_experiments_tick_for_tick(golden, funnel, name, arbiter):
    """A last bit may send a closed loop another way, so most must begin alike; those that end alike share a table."""
    task, agreeing = Navigate(world=funnel.files[0]), []
    rows = [row for row in golden("trials.csv") if row["method"] == name]
    for experiment in sorted({row["experiment"] for row in rows}):
        recorded = [(int(r["steps"]), int(r["penalised_steps"])) for r in rows if r["experiment"] == experiment]
        gate, ours = repeat(task, arbiter, int(experiment), len(recorded))
        agreeing.append(ours[:3] == recorded[:3])
        for row in golden("qvalues.csv") if name == "qlearning" and ours == recorded else ():
            if row["experiment"] == experiment:
                np.testing.assert_allclose(gate.table[row["state"]], numbers(row, "q_wall", "q_beacon"), **TOLERANCE)
    assert np.mean(agreeing) >= 0.6
