"""One self-contained HTML page."""

import base64
import contextlib
import functools
import itertools
import os
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

import jinja2

from tutee.errors import InputError
from tutee.figures import Card, Marked, Page, Table
from tutee.runs import storage
from tutee.views import charts, tables

SECONDS_BETWEEN_RELOADS = 3
ROOMS = (300, 480, 700, 900, 1120, 9999)
"""The widths, in pixels, below which a table may be restacked. No page is as wide as the last."""
LONGEST_WORD, LETTER = 22, 8.5
"""The letters beyond which a word in a table may be broken, and the pixels that a wide font takes for each."""


def page_path(name: str | os.PathLike[str]) -> Path:
    """Where a report goes, once it is known that it may."""
    if Path(name).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name must end in .html, unlike {name}.")
    require_replaceable(Path(name))
    return Path(name)


def require_replaceable(path: Path) -> None:
    """A page of tutee's can always be drawn again. Any other file is somebody's work."""
    with storage.reading(path):
        if not path.exists():
            return
        with path.open("rb") as file:
            if " · tutee</title>".encode() not in file.read(100_000):
                raise InputError(f"{path} exists and is not a page of tutee's, so it is kept. Choose another name.")


def write_page(page: Page, path: Path) -> Path:
    """Everything is inline, and the page runs no script."""
    require_replaceable(path)
    html = _template().render(
        page=page,
        cards=[Card(*one) for one in page.headline],
        href=functools.partial(_href, path),
        reload=SECONDS_BETWEEN_RELOADS,
        rooms=ROOMS,
    )
    storage.write(path, html.encode())
    return path


def _href(page: Path, target: Path) -> str:
    """Relative where it can be, so that links still work when a folder is moved with its page."""
    # Windows has no relative path to another drive.
    with contextlib.suppress(ValueError):
        relative = Path(os.path.relpath(target.resolve(), page.parent.resolve())).as_posix()
        return urllib.parse.quote(os.fsencode(relative)) + "/" * target.is_dir()
    return target.resolve().as_uri()


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)


def _room(table: Table) -> int:
    """The width that a table needs. Text wraps, and numbers do not."""

    def letters(value: object, header: str) -> float:
        if isinstance(value, str):
            return 15 if _longest_word(value) > LONGEST_WORD else max(_longest_word(value), min(len(value), 12))
        text, interval = tables.parts(value, table.metrics.get(header))
        return max(len(text), 0.8 * len(interval))

    titles = [min(_longest_word(label), LONGEST_WORD) for label in tables.labels(table)]
    rows = (map(letters, row, table.header) for row in table.rows)
    needed = sum(LETTER * max(column) + 14 for column in itertools.zip_longest(titles, *rows, fillvalue=0))
    return next((room for room in ROOMS if needed <= room), ROOMS[-1])


@functools.cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("tutee.views", "."), autoescape=True)
    templates.tests["marked"] = lambda value: isinstance(value, Marked)
    templates.tests["long"] = lambda value: isinstance(value, str) and _longest_word(value) > LONGEST_WORD
    templates.filters |= {
        "room": _room,
        "draw": charts.draw,
        "parts": tables.parts,
        "labels": tables.labels,
        "kind": lambda figure: type(figure).__name__.lower(),
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    return templates.get_template("page.html")


def write_tables(listed: Sequence[Table], path: Path) -> None:
    """Tables as CSV, Markdown and LaTeX, beside the page at ``path``, in place of an earlier page's."""
    folder = path.with_name(f"{path.stem}-tables")
    files = {name: content for table in listed for name, content in tables.files(table).items()}
    for name, content in files.items():
        storage.write(folder / name, content)
    # The tables that tutee wrote come in threes. Other files stay.
    for latex in list(folder.glob("*.tex")):
        three = [latex.with_suffix(suffix) for suffix in (".csv", ".md", ".tex")]
        if latex.name not in files and all(one.is_file() for one in three):
            for one in three:
                one.unlink()
