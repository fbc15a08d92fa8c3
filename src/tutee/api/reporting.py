"""Writing the page of a run, or a comparison of several."""

import contextlib
import os
from pathlib import Path

from tutee import catalog
from tutee.api.comparison import MANIFEST, Sweep
from tutee.api.run import Run
from tutee.errors import InputError, RunError
from tutee.figures import Figure, Page, Text

REPLAY_EPISODES, REPLAY_WIDTH = 4, 560


def report(*sources: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write one self-contained HTML page for a run, a sweep, or several runs to compare.

    By default it goes into the run's or sweep's folder, or to ``comparison.html``. A comparison's tables are
    written beside it as CSV, Markdown and LaTeX.
    """
    from tutee.views.page import clear_tables, require_replaceable, write_page, write_tables

    if not sources:
        raise InputError("Name at least one run or sweep to report on.")
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name must end in .html, unlike {out}.")
    path = Path(out or (Path(sources[0], "report.html") if len(sources) == 1 else "comparison.html"))
    require_replaceable(path)
    tables = path.with_name(f"{path.stem}-tables")
    # Folders that are not runs, such as lessons, are known by a file that the catalog lists.
    markers = [name for name in catalog.entries("page") if all(Path(one, name).exists() for one in sources)]
    if markers:
        page = catalog.find("page", markers[0])([Path(one) for one in sources])
    elif len(sources) > 1:
        page = Sweep.gather(sources).page()
    elif Path(sources[0], MANIFEST).exists():
        page = Sweep.open(sources[0]).page()
    else:
        page = _run_page(Run(sources[0]))
        clear_tables(tables)
        return write_page(page, path)
    write_tables(page, tables)
    return write_page(page, path)


def _run_page(run: Run) -> Page:
    from tutee.views.run_page import run_page

    figures = run.folder.figures()
    return run_page(run.record, run.metrics, run.evaluation, _draw_figures(run) if figures is None else figures)


def _draw_figures(run: Run) -> list[Figure]:
    """The task's figures and replay, which are then kept in the run's folder."""
    from tutee.views.video import moving_picture

    if run.evaluation is None:
        return []
    try:
        task = run.task()
    except InputError as error:
        return [Text("No pictures", str(error))]
    learned = run.learned(task)
    figures = list(task.all_figures(learned, run.evaluation))
    try:
        replay = task.replay(learned, REPLAY_EPISODES, run.record.seed, REPLAY_WIDTH)
        figures.insert(0, moving_picture("Replay", replay, "The evaluation's first episodes."))
    except InputError as error:
        figures.append(Text("No replay", str(error)))
    # The folder may be somebody else's, with the page going elsewhere.
    with contextlib.suppress(RunError):
        run.folder.write_figures(figures)
    return figures
