"""``tutee list``."""

from collections.abc import Sequence

from tutee import catalog
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    Parser("list", "").read(arguments)
    print(lines("task", "Tasks (or a Gymnasium id, or your own as file.py:name)"))
    print(lines("method", "\nMethods (--method)"))
    print(lines("study", "\nStudies (tutee reproduce)"))
    print(lines("template", "\nTemplates (tutee new)"))


def lines(section: catalog.Section, title: str) -> str:
    return "\n".join([title, *(f"  {name:15} {entry.about}" for name, entry in catalog.entries(section).items())])
