"""One self-contained HTML page."""

import base64
from pathlib import Path

import jinja2

from tutee.figures import Page
from tutee.runs import storage
from tutee.views import charts, tables


def write_page(page: Page, path: Path) -> Path:
    """Everything is inline, and the page runs no script."""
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
    """Each of a page's tables as CSV, Markdown and LaTeX."""
    for table in page.tables:
        for name, content in tables.files(table).items():
            storage.write(folder / name, content)
