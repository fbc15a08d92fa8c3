"""CSV files, as programs and spreadsheets save them."""

import csv
from pathlib import Path

import numpy as np
import pytest
from toys import QUIET

import tutee
from tutee.tasks.logs import Logs

HEADER = ["Episode", "time", "angle", "force [N]", "note", "action_x", "action_a"]
ROWS = [[f"take {e}", round(t / 30, 3), e + t / 8, 1200 + t, "ok", t / 4, -e - 0.5] for e in range(3) for t in range(7)]


def write(path="log.csv", header=HEADER, rows=ROWS, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def without(*columns):
    return [[cell for index, cell in enumerate(row) if index not in columns] for row in (HEADER, *ROWS)]


def one_file_each():
    Path("takes").mkdir()
    header, *rows = without(0)
    for index, name in enumerate(["2.csv", "10.csv", "11.CSV"]):
        write(f"takes/{name}", header, rows[7 * index : 7 * index + 7])
    return "takes"


FORMS = {
    "plain": write,
    "a spreadsheet's": lambda: write(encoding="utf-8-sig", delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs and blank rows": lambda: write(rows=[*ROWS[:3], [], [" "], *ROWS[3:], [""] * 7], delimiter="\t"),
    "with pandas' index": lambda: write(header=["", *HEADER], rows=[[i, *row] for i, row in enumerate(ROWS)]),
    "cut where time falls": lambda: write(header=without(0)[0], rows=without(0)[1:]),
    "as NumPy writes names": lambda: write(header=["# Episode", *HEADER[1:]]),
    "a file each": one_file_each,
    "milliseconds": lambda: write(
        header=[x.replace("time", "time_ms") for x in HEADER], rows=[[x[0], 1000 * x[1], *x[2:]] for x in ROWS]
    ),
    "dates": lambda: write(rows=[[x[0], f"2026-03-01T10:00:{x[1]:06.3f}", *x[2:]] for x in ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_episodes(form):
    demos = Logs(data=FORMS[form]()).whole
    assert [part.name for part in demos.spaces.observations.parts] == ["angle", "force [N]"]
    assert demos.spaces.actions.names == ("action_x", "action_a") and demos.unread == ("note",)
    assert demos.spaces.period == pytest.approx(1 / 30, rel=0.002)
    found = [np.hstack([one.observations.vectors, one.actions]).tolist() for one in demos.episodes]
    assert found == np.reshape(without(0, 1, 4)[1:], (3, 7, 4)).tolist()


def test_the_user_names_the_columns():
    write(header=["run", "clock", "angle", "force [N]", "note", "x", "a"])
    with pytest.raises(tutee.InputError, match="Say which columns"):
        Logs(data="log.csv").fingerprints()
    demos = Logs(data="log.csv", actions="A,x", observations="force [N]", episode_column="run", fps=20).whole
    assert (len(demos.episodes), demos.spaces.period, demos.unread) == (3, 0.05, ("clock", "angle", "note"))
    assert demos.episodes[1].actions[2].tolist() == [-1.5, 0.5]


def test_rewards_and_endings_are_read_and_are_no_inputs():
    rows = [[t, t % 2, t / 2, t in (2, 6)] for t in range(9)]
    demos = Logs(data=write(header=["x", "action", "reward", "terminated"], rows=rows)).whole
    assert [(one.rewards.sum(), one.terminated) for one in demos.episodes] == [(1.5, True), (9, True), (7.5, False)]
    assert demos.spaces.observations.width == 1 and demos.spaces.actions.choices == (2,)


def test_a_policy_is_scored_by_name_on_a_table_whose_columns_are_in_another_order():
    run = tutee.train("logs", "bc", data=write(), steps=50, hidden=(4,), **QUIET)
    write("turned.csv", HEADER[::-1], [row[::-1] for row in ROWS])
    errors = (one.samples["held-out error"] for one in (run.evaluation, run.evaluate(data="turned.csv")))
    np.testing.assert_allclose(*errors, rtol=1e-5)


def changed(row, column, cell):
    rows = [list(one) for one in ROWS]
    rows[row][column] = cell
    return write(rows=rows)


FAULTS = {
    "line 5 has 'n/a' under 'angle'": lambda: changed(3, 2, "n/a"),
    "line 2 has '' under 'action_x'": lambda: changed(0, 5, ""),
    "line 2 has '0,0' under 'angle'": lambda: write(
        rows=[[*x[:2], str(x[2]).replace(".", ","), *x[3:]] for x in ROWS], delimiter=";"
    ),
    "line 17 has 'take 0' under 'Episode'": lambda: changed(15, 0, "take 0"),
    "from line 9 has a gap in its timestamps, from 0.067 to 0.133": lambda: write(rows=ROWS[:10] + ROWS[11:]),
    "line 22 has 4 cells": lambda: write(rows=[*ROWS[:-1], ROWS[-1][:4]]),
    "line 1 is not a row of column names": lambda: write(header=["My log"], rows=[HEADER, *ROWS]),
    "name of its own, unlike 'angle'": lambda: write(header=[*HEADER[:3], "angle", *HEADER[4:]]),
    "name of its own, unlike '0.0'": lambda: write(header=ROWS[0]),
    "has no steps": lambda: write(rows=[]),
    "Save it as CSV in UTF-8": lambda: write(encoding="utf-16"),
}


@pytest.mark.parametrize("said", FAULTS)
def test_what_could_be_misread_is_refused(said):
    with pytest.raises(tutee.InputError, match=said):
        Logs(data=FAULTS[said]()).fingerprints()
