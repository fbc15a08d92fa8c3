"""Writing the page of a run, or a comparison of several."""

import contextlib
import os
from pathlib import Path

from tutee import catalog
from tutee.api.run import Run
from tutee.errors import InputError, TuteeError
from tutee.runs.folder import MANIFEST
from tutee.sweeps.comparison import Sweep
from tutee.sweeps.comparison_page import comparison_page

MOST_RUN_PAGES = 100


def report(*sources: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write one self-contained HTML page for a run, a sweep, or several runs to compare.

    By default it goes into the run's or sweep's folder, or to ``comparison.html``. A comparison's tables are
    written beside it as CSV, Markdown and LaTeX, and its runs get the pages that it links to.
    """
    from tutee.views.page import page_path, write_page, write_tables

    if not sources:
        raise InputError("Name at least one run or sweep to report on.")
    path = page_path(out or (Path(sources[0], "report.html") if len(sources) == 1 else "comparison.html"))
    # Folders that are not runs, such as lessons, are known by a file that the catalog lists.
    markers = [name for name in catalog.entries("page") if all(Path(one, name).exists() for one in sources)]
    if markers:
        page = catalog.find("page", markers[0])([Path(one) for one in sources])
    elif len(sources) > 1 or Path(sources[0], MANIFEST).exists():
        sweep = Sweep.gather(sources) if len(sources) > 1 else Sweep.open(sources[0])
        _write_run_pages(sweep)
        page = comparison_page(sweep)
    else:
        return Run(sources[0]).report(path)
    write_tables(page.tables, path)
    return write_page(page, path)


def _write_run_pages(sweep: Sweep) -> None:
    """Give the best runs a quick page each, unless they have one that is newer than their record."""
    runs = [Run(cell.path) for name in sweep.ranked for cell in sweep.groups[name] if cell.record]
    for run in runs[:MOST_RUN_PAGES]:
        page = run.folder.page
        if not page.exists() or page.stat().st_mtime_ns <= (run.path / "run.json").stat().st_mtime_ns:
            # The folder may be somebody else's. The comparison then links to the folder itself.
            with contextlib.suppress(TuteeError):
                run.report(quick=True)
