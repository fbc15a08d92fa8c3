"""Writing the page of a run, or a comparison of several."""

import os
from pathlib import Path

from tutee import catalog
from tutee.api.run import Run
from tutee.errors import InputError
from tutee.sweeps.comparison import MANIFEST, Sweep


def report(*sources: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write one self-contained HTML page for a run, a sweep, or several runs to compare.

    By default it goes into the run's or sweep's folder, or to ``comparison.html``. A comparison's tables are
    written beside it as CSV, Markdown and LaTeX.
    """
    from tutee.views.page import page_path, write_page, write_tables

    if not sources:
        raise InputError("Name at least one run or sweep to report on.")
    path = page_path(out or (Path(sources[0], "report.html") if len(sources) == 1 else "comparison.html"))
    # Folders that are not runs, such as lessons, are known by a file that the catalog lists.
    markers = [name for name in catalog.entries("page") if all(Path(one, name).exists() for one in sources)]
    if markers:
        page = catalog.find("page", markers[0])([Path(one) for one in sources])
    elif len(sources) > 1:
        page = Sweep.gather(sources).page()
    elif Path(sources[0], MANIFEST).exists():
        page = Sweep.open(sources[0]).page()
    else:
        return Run(sources[0]).report(path)
    write_tables(page.tables, path)
    return write_page(page, path)
