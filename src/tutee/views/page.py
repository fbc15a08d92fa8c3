"""One self-contained HTML page."""

import base64
from collections.abc import Container
from pathlib import Path

import jinja2

from tutee.errors import InputError
from tutee.figures import Page
from tutee.runs import storage
from tutee.views import charts, tables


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
    templates = jinja2.Environment(loader=jinja2.PackageLoader("tutee.views", "."), autoescape=True)
    templates.filters |= {
        "svg": charts.svg,
        "cell": tables.cell,
        "kind": lambda figure: type(figure).__name__.lower(),
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    storage.write(path, templates.get_template("page.html").render(page=page).encode())
    return path


def write_tables(page: Page, folder: Path) -> None:
    """Each of a page's tables as CSV, Markdown and LaTeX, in place of an earlier page's."""
    files = {name: content for table in page.tables for name, content in tables.files(table).items()}
    for name, content in files.items():
        storage.write(folder / name, content)
    clear_tables(folder, keep=files)


def clear_tables(folder: Path, keep: Container[str] = ()) -> None:
    """Remove the tables that tutee wrote, which come in threes. Other files stay."""
    for latex in list(folder.glob("*.tex")):
        three = [latex.with_suffix(suffix) for suffix in (".csv", ".md", ".tex")]
        if latex.name not in keep and all(one.is_file() for one in three):
            for one in three:
                one.unlink()
