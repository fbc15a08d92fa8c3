import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n+)?```python\n(.*?)```", re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_a_pages_python_runs(page):
    blocks = [code for skipped, code in BLOCK.findall(page.read_text("utf-8")) if not skipped]
    Path("page.py").write_text("\n".join([*blocks, "reached_the_end = True"]), "utf-8")
    assert runpy.run_path("page.py", run_name="__main__")["reached_the_end"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_name_real_things(page):
    from tutee import catalog

    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#\s]+\.\w+)", text):
        assert (page.parent / target).exists()
    for line in re.findall(
        r"^tutee [a-z]+ .*", "\n".join(re.findall(r"```\w*\n(.*?)```", text, re.DOTALL)), re.MULTILINE
    ):
        assert shlex.split(line.partition("#")[0].rstrip("\\ "))[1] in catalog.entries("command")
