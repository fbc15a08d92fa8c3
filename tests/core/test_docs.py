"""Every code block of the manual runs, page by page, in order, in an empty folder.

A comment on the line before a block changes that: ``file: NAME`` writes the block to a file, and ``not run: REASON``
skips it. Of a shell block, the lines that call tutee run, with their budgets cut.
"""

import importlib
import re
import runpy
import shlex
import textwrap
from pathlib import Path

import pytest

from tutee import catalog
from tutee.runs.loop import Loop

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (file|not run): ([^\n]+) -->\s+)?```(\w*)\n(.*?)```", re.DOTALL)
CUTS = {
    "train": ["--episodes", "3"],
    "eval": ["--episodes", "3"],
    # Its workers are other processes, whose loops the test cannot reach.
    "sweep": ["--episodes", "3", "--steps", "1"],
    # Each study has a test of its own.
    "reproduce": ["--help"],
}


def blocks(page):
    found = BLOCK.findall(page.read_text("utf-8"))
    return [(mark, name, language, textwrap.dedent(code)) for mark, name, language, code in found]


def commands(code):
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines()]
    return [words[1:] for words in lines if words[:1] == ["tutee"]]


@pytest.fixture
def briefly(cli):
    """Run a command with one step of each training loop."""
    whole = Loop.run

    def one_step(loop, *arguments):
        loop.record.total = min(loop.record.total, 1)
        return whole(loop, *arguments)

    def run(words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Loop, "run", one_step)
            patch.setattr("webbrowser.open", lambda *_: True)
            return cli(*words, *CUTS.get(words[0], []))

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_code_runs(page, briefly, monkeypatch):
    names = {}
    monkeypatch.syspath_prepend(Path.cwd())
    for index, (mark, name, language, code) in enumerate(blocks(page)):
        if mark == "file":
            Path(name).write_text(code, "utf-8")
        elif language == "python" and not mark:
            Path(f"block{index}.py").write_text(code, "utf-8")
            names = runpy.run_path(f"block{index}.py", names, "__main__")
        for words in commands(code) if language == "sh" and not mark else ():
            outcome = briefly(words)
            assert outcome.status == 0, f"tutee {shlex.join(words)}\n{outcome.err}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_name_real_things(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for file, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#\s"]*)(?:#([^)]+))?', prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for _, _, language, code in blocks(page):
        assert language != "sh" or {words[0] for words in commands(code)} <= catalog.entries("command").keys()


@pytest.mark.parametrize(
    "package", re.findall(r"^## `(.*)`", (ROOT / "docs/python.md").read_text("utf-8"), re.MULTILINE)
)
def test_every_public_name_is_listed(package):
    module, page = importlib.import_module(package), (ROOT / "docs/python.md").read_text("utf-8")
    section = page.split(f"## `{package}`\n")[1].split("\n## ")[0]
    listed = {
        name for row in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE) for name in re.findall(r"`(\w+)`", row)
    }
    assert listed == set(module.__all__) and all(getattr(module, name) for name in listed)
