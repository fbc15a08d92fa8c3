"""``tutee reproduce``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tutee import catalog
from tutee.cli.opening import show_page
from tutee.cli.parsing import Parser, take
from tutee.studies import Study


def run(arguments: Sequence[str]) -> None:
    parser = Parser("reproduce", "NAME [--out DIR] [--quick]")
    parser.add_argument("name", nargs="?", metavar="NAME", help=", ".join(catalog.entries("study")))
    parser.add_argument("--open", action="store_true", help="open the report in a browser at the end")
    parser.add_settings("study", Study())
    given = parser.read(arguments, "name")
    study, settings = catalog.find("study", given["name"]), Study(**take(given, Study))
    folder = Path(settings.out or f"runs/{given['name']}-study{'-quick' * settings.quick}")
    page = study(settings.replace({"out": folder}))
    if settings.quick:
        page = replace(page, lead=f"{page.lead} This is the quick form: its figures say nothing about the methods.")

    from tutee.views.page import write_page, write_tables
    from tutee.views.tables import as_text

    write_tables(page.tables, folder / "report.html")
    print(*(as_text(table) for table in page.tables if not table.folded), sep="\n\n")
    show_page(write_page(page, folder / "report.html"), given.get("open", False))
