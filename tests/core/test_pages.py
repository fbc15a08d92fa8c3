"""What a reader finds on a page, and in the terminal."""

import html
import json
import re
import shutil
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
from toys import QUIET, SMALL_TOSS, chromium

import tutee
from tutee import catalog
from tutee.contracts import declared_meanings
from tutee.figures import Chart, Grid, Line, Metric, Page, Picture, Points, Replay, Table, series_colour
from tutee.runs.folder import Folder
from tutee.runs.legend import Legend
from tutee.statistics import Estimate, apparent_limits, percent
from tutee.tasks.toss import Toss
from tutee.views.page import write_page

STORED = Path(__file__).with_name("stored")
MARKUP = '<b x="1">&'


def words(path):
    """A page's text, without its tags."""
    body = Path(path).read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def tones(path):
    """Of the verdicts and the cards, from the top."""
    return re.findall(r'<div class="(?:verdict|card) (\w*)">', Path(path).read_text("utf-8"))


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def fabricated(name, samples, seed=0, epochs=1, rows=(), meanings=None, failure=""):
    """A stored run, with other scores and curves."""
    folder = Folder(Path(name))
    record = Folder(STORED / "toss-ppo").record()
    record.options["seed"], record.method.settings["epochs"] = seed, epochs
    folder.write_record(record)
    folder.write_metrics(rows)
    folder.write_evaluation(tutee.Evaluation(9, {key: np.array(x) for key, x in samples.items()}, failure=failure))
    if meanings is not None:
        Legend("", meanings).write(folder.path)
    return name


@pytest.fixture
def plain(monkeypatch):
    """Charts are slow to draw, and most tests read only the words."""
    monkeypatch.setattr("tutee.views.run_page.MOST_QUICK_CHARTS", 0)
    monkeypatch.setattr("tutee.sweeps.comparison_page.MOST_CHARTS", 0)


def test_a_tasks_words_reach_the_terminal_and_the_page_as_text(plain):
    class Mine(Toss):
        """Throws <b x="1">& hopes.

        Not this paragraph.
        """

        meanings = {"miss": Metric(f"wide {MARKUP}", f"{MARKUP}m", "lower", np.float32(0.125))}

    path = tutee.train(Mine, steps=256, **SMALL_TOSS, **QUIET).path
    run = tutee.Run(path)
    page = run.report(quick=True)
    assert "<b x" not in page.read_text("utf-8") and "Not this" not in words(page)
    assert f"Throws {MARKUP} hopes." in words(page) and f"{MARKUP}m Wide {MARKUP}." in words(page)
    assert f"tutee report {path} --task FILE.py:Mine" in words(page)
    assert tones(page) == ["bad", "bad", "", ""] and f"at most 0.125 {MARKUP}m" in words(page)
    for evaluation in (run.evaluation, tutee.Run(path, Mine).evaluate(), tutee.evaluate(Mine, run.learned(), 2)):
        assert re.search(rf"\] {MARKUP}m +wide {MARKUP}\n", str(evaluation))
        assert "success misses the target: at least 90%." in str(evaluation)
    assert run.evaluation.summary().keys() == {"episodes", "metrics", "note"}


@pytest.mark.parametrize(
    ("meanings", "message"),
    [
        ({"miss": "metres"}, "must be a mapping"),
        ({"miss": Metric("far", better="less")}, r"meanings\['miss'\] is wrong"),
        ({"miss": Metric("far", target=1)}, "must say better="),
    ],
)
def test_a_wrong_declaration_is_refused_and_leaves_nothing(meanings, message):
    with pytest.raises(tutee.InputError, match=message):
        tutee.train(type("Wrong", (Toss,), {"meanings": meanings}), out="run", steps=256, **SMALL_TOSS, **QUIET)
    assert not Path("run").exists()


def test_meanings_follow_the_task():
    assert "0.1 m" in Toss(multitask="object=ball,cube").all_meanings()["success"].meaning
    assert Toss(multitask="object=ball,cube").all_meanings()["success cube"].target == 0.9
    own = type("Own", (Toss,), {"success": lambda self, sim: sim.time > 0})().all_meanings()
    assert "0.1 m" not in own["success"].meaning and own["miss"].unit == "m" and own["length"].limits == (1, 50)
    assert tutee.Run(STORED / "foreign/leaky-sac").legend.meanings["length"].unit == "steps"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/evaluation.json")), ids=lambda path: path.parent.name)
def test_every_metric_of_a_built_in_task_is_explained(path):
    run = tutee.Run(path.parent)
    assert run.evaluation.samples.keys() <= declared_meanings(catalog.find("task", run.record.task.name)).keys()


@pytest.mark.parametrize(
    ("metric", "values", "tone"),
    [
        (Metric(better="higher", target=0.9), np.arange(10) < 9, "good"),
        (Metric(better="higher", target=0.9), np.arange(10) < 8, "doubtful"),
        (Metric(better="higher", target=0.9), np.arange(1000) < 800, "bad"),
        (Metric(better="lower", target=0), np.arange(1000) < 1, "bad"),
        (Metric(better="lower", target="baseline"), np.array([1.9]), "good"),
        (Metric(better="lower", target="baseline"), np.array([2.0]), "bad"),
        (Metric(better="lower", target="absent"), np.array([2.0]), None),
        (Metric(better="lower", target=1), np.array([np.nan]), None),
    ],
)
def test_a_result_is_judged_against_its_target(metric, values, tone):
    judged = tutee.Evaluation(1, {"x": values, "baseline": np.array([2.0])}, meanings={"x": metric}).standing("x")
    assert (judged and judged.tone) == tone


def test_a_rare_event_is_not_rounded_away():
    assert [*map(percent, (0, 0.0001, 0.25, 0.9987, 0.9999, 1))] == ["0%", "0.01%", "25%", "99.9%", "99.99%", "100%"]


def test_a_failure_comes_first_and_every_setting_is_listed(plain):
    run = tutee.Run(fabricated("run", {"success": [True] * 9}, failure=f"It left {MARKUP}."))
    text = words(run.report(quick=True))
    assert tones("run/report.html") == ["bad", "good"] and f"It left {MARKUP}." in text
    settings = run.record.settings | run.record.options
    assert None in settings.values()
    assert all(f" {name} {'none' * (value is None)}" in text for name, value in settings.items())
    assert tones(tutee.Run(STORED / "follow-fixed").report("fixed.html", quick=True))[0] == "bad"


def test_a_page_in_mid_run_reloads_until_the_run_ends(toss, cli, plain, monkeypatch):
    monkeypatch.setattr(tutee.Run, "_figures", lambda *_: [])
    monkeypatch.setattr("tutee.views.run_page._learning", lambda *_: [])
    edit(toss / "run.json", status="running", done=512)
    run = tutee.Run(toss)
    page = run.report(quick=True)
    assert 'http-equiv="refresh"' in page.read_text("utf-8")
    assert "Running: 25% done 512 of 2,048" in words(page) and "fresh episodes" not in words(page)
    for status, said in (("interrupted", "has not finished"), ("failed", "This run failed")):
        edit(toss / "run.json", status=status)
        assert said in words(run.report(quick=True)) and "refresh" not in page.read_text("utf-8")
    # The run was begun with --no-report.
    assert f"Report: {page}" in cli("resume", toss).out
    assert "fresh episodes" in words(page) and "refresh" not in page.read_text("utf-8")


def test_training_keeps_its_page_true(plain, monkeypatch, press_ctrl_c):
    monkeypatch.setattr("tutee.runs.loop.SECONDS_BETWEEN_REDRAWS", -1)
    seen = []
    press_ctrl_c(768)

    def look(_):
        seen.extend(map(words, Path("run").glob("report.html")))

    with pytest.raises(KeyboardInterrupt):
        tutee.train("toss", steps=2048, save_every=256, out="run", progress=False, callback=look, **SMALL_TOSS)
    assert "Running: 12% done" in seen[0] and "has not finished" in words("run/report.html")


def test_a_replay_that_could_not_be_drawn_is_tried_again(toss, monkeypatch):
    def missing(*_):
        raise tutee.InputError("Install pygame.")

    (toss / "metrics.jsonl").unlink()
    monkeypatch.setattr(Toss, "all_figures", lambda *_: [Table("Kept", ["a"], [])])
    monkeypatch.setattr(Toss, "replay", missing)
    assert "Install pygame." in words(tutee.report(toss))
    monkeypatch.setattr(Toss, "all_figures", missing)
    monkeypatch.setattr(Toss, "replay", lambda *_: Replay(2, 0.1, lambda _: np.zeros((8, 8, 3), np.uint8)))
    text = words(tutee.report(toss))
    assert "pygame" not in text and "Kept" in text and isinstance(Folder(toss).figures()[0], Picture)


@pytest.mark.parametrize(
    ("better", "first", "mark"), [("lower", 2, "best"), ("higher", 3, "best"), (None, 3, "highest")]
)
def test_groups_are_ranked_and_the_first_is_marked(better, first, mark):
    meanings = {"score": Metric(better=better)}
    scores = {1: 0.5, 2: 0.1, 3: 0.9}
    runs = [fabricated(f"r{epochs}", {"score": [x]}, 0, epochs, meanings=meanings) for epochs, x in scores.items()]
    runs.append(
        fabricated("broken", {"score": [-9.0 if better == "lower" else 9.0]}, 0, 4, meanings=meanings, failure="No.")
    )
    rows = tutee.Sweep.gather(runs).table().rows
    assert [row[:2] for row in rows] == [
        [f"epochs={first}", f"1, {mark}"],
        ["epochs=1", 2],
        [f"epochs={5 - first}", 3],
        ["epochs=4", "4, failed"],
    ]


def test_a_tie_on_the_headline_is_broken_by_the_other_metrics():
    runs = [fabricated(f"r{i}", {"success": [True], "miss": [x]}, 0, i) for i, x in enumerate([0.2, 0.1, 0.1], 1)]
    assert tutee.Sweep.gather(runs).ranks == {"epochs=2": 1, "epochs=3": 1, "epochs=1": 3}


def test_a_seed_that_failed_shows_in_the_headline(plain):
    page = tutee.report(*(fabricated(f"r{seed}", {"success": [seed < 4]}, seed) for seed in range(5)))
    assert tones(page) == ["doubtful"] and "but not on 1 of 5 seeds" in words(page)


def test_each_run_is_a_click_away(plain):
    names = ["javascript:a b#1", "other/b?"]
    runs = [fabricated(name, {"success": [True]}, seed) for seed, name in enumerate(names)]
    edit(f"{names[1]}/run.json", status="failed", error="Bad luck.")
    page = tutee.report(*runs, out="pages/both.html")
    links = re.findall('href="([^#][^"]*)"', page.read_text("utf-8"))
    assert len(links) == 2 and not any(set(":#? ") & set(link) for link in links)
    found = [words(page.parent / urllib.parse.unquote(link)) for link in links]
    assert "seed 0" in found[0] and "Bad luck." in found[1]


def test_intervals_stay_among_the_possible_scores():
    lengths = [20, 90, 200, 300, 500], [500] * 5
    runs = [
        fabricated(
            f"r{seed}", {"return": np.array(x) * 1.0, "gain": np.array(x) - 250.0 + np.arange(5) * (1 + seed)}, seed
        )
        for seed, x in enumerate(lengths)
    ]
    sweep = tutee.Sweep.gather(runs)
    (group,) = sweep.groups
    assert sweep.estimate(group, "return") == (361, 0, 500)
    assert sweep.estimate(group, "gain").high > 1000 and sweep.estimate(group, "gain").low < -1000
    # Episodes that are all alike, as in a deterministic task, say nothing of a limit.
    assert apparent_limits([[-1.0] * 5, [3.0] * 5]) == (-np.inf, np.inf)


def test_a_mean_curve_rests_on_every_seed():
    runs = [
        fabricated(f"r{seed}", {"success": [True]}, seed, rows=[{"step": step, "return": level} for step in steps])
        for seed, (level, steps) in enumerate([(0.0, range(1, 11)), (3.0, range(2, 9)), (9.0, range(1, 3))])
    ]
    edit("r2/run.json", status="failed")
    *seeds, mean = tutee.Sweep.gather(runs).curves("return").layers
    assert len(seeds) == 3 and (mean.x[0], mean.x[-1]) == (2, 8) and set(mean.y) == {1.5}


def test_no_two_series_share_a_colour():
    assert len({series_colour(index) for index in range(100)}) == 100


MEASURE = """() => {
    const faults = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    document.querySelectorAll("details").forEach(one => one.open = true);
    let seen = 0;
    for (let node; node = walker.nextNode(); ) {
        const owner = node.parentElement, range = document.createRange(), chart = owner.closest("svg");
        range.selectNodeContents(node);
        const box = range.getBoundingClientRect();
        if (!node.data.trim() || !box.width) continue;
        const frame = (chart || owner.closest(".card") || document.body).getBoundingClientRect();
        const scale = chart ? Math.hypot(owner.getScreenCTM().a, owner.getScreenCTM().b) : 1;
        const size = parseFloat(getComputedStyle(owner).fontSize) * scale;
        if (size < 11) faults.push(`${node.data} is ${size} px`);
        if (box.left < frame.left - 2 || box.right > frame.right + 2) faults.push(`${node.data} is cut off`);
        seen += 1;
    }
    for (const one of [document.documentElement, ...document.querySelectorAll(".rows")])
        if (one.scrollWidth > one.clientWidth) faults.push(`${one.className || "the page"} scrolls sideways`);
    return seen > 20 ? faults : ["there is hardly any text"];
}"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_pages_fit_a_laptop_and_a_phone_and_a_running_one_reloads(toss):
    from playwright.sync_api import sync_playwright

    long = "a_very_long_name_" * 6
    rows = [{"step": 10**6 * step, "return": -12345.678 * step, long: 1e-7 * step} for step in (1, 2, 3)]
    runs = [
        fabricated(
            f"{long}/{epochs}-{seed}",
            {"success": [True, seed > 0], "return": [epochs * 1e6 + seed], long: [1.0]},
            seed,
            epochs,
            rows,
        )
        for epochs in range(1, 7)
        for seed in range(2)
    ]
    awkward = [
        Chart(long, long, long, [Line([0, 1], [1e-9, 1e3], long)], long, log_y=True),
        Chart("Rows", "", "y", [Points([0, 1], [1, 2])], categories=[long, "two words " * 9]),
        Chart("Grid", "x", "y", [Grid([[0, 1]], (0, 1, 0, 1), long)], equal=True),
        Table("Wide", ["a metric"] * 9, [[Estimate(-123456.0, -234567.0, 345678.0)] * 9]),
    ]
    edit(toss / "run.json", status="running", done=512)
    pages = [
        tutee.report(STORED / "toss-ppo", out="run.html"),
        tutee.Run(STORED / "quadrotor-foresee").report("foresight.html", quick=True),
        tutee.report(*runs),
        write_page(Page(long, long, {long: awkward}, [(long, long, long)]), Path("awkward.html")),
        tutee.report(toss),
    ]
    with sync_playwright() as playwright:
        browser = chromium(playwright)
        for path in pages:
            # The copy holds still while it is measured.
            Path("still.html").write_text(path.read_text("utf-8").replace('http-equiv="refresh"', ""), "utf-8")
            for width in (1280, 390):
                tab = browser.new_page(viewport={"width": width, "height": 800})
                tab.goto(Path("still.html").resolve().as_uri())
                assert tab.evaluate(MEASURE) == [], (path, width)
                tab.close()
        tab = browser.new_page()
        tab.goto(pages[-1].resolve().as_uri())
        edit(toss / "run.json", status="done")
        tutee.Run(toss).report(quick=True)
        tab.get_by_text("fresh episodes").wait_for(timeout=120_000)
        browser.close()
