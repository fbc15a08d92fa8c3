"""``tutee new``."""

import inspect
from collections.abc import Sequence
from pathlib import Path

from tutee import catalog
from tutee.cli.parsing import Parser, command_line
from tutee.errors import InputError
from tutee.runs import storage


def run(arguments: Sequence[str]) -> None:
    parser = Parser("new", "KIND FILE.py [--mjcf MODEL]")
    kinds = "; ".join(f"{name}: {entry.about}" for name, entry in catalog.entries("template").items())
    parser.add_argument("kind", nargs="?", metavar="KIND", help=kinds)
    parser.add_argument("file", nargs="?", metavar="FILE.py", help="the new file")
    parser.add_argument("--mjcf", metavar="MODEL", help="your robot's model, for the mujoco kind")
    given = parser.read(arguments, "kind", "file")
    template, path = catalog.find("template", given["kind"]), Path(given["file"])
    if path.suffix != ".py":
        raise InputError(f"The file's name must end in .py, unlike {path}.")
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Choose another name.")
    if "mjcf" in given and "mjcf" not in inspect.signature(template).parameters:
        raise InputError(f"The {given['kind']} template takes no model. Leave out --mjcf.")
    text, words = template(path, Path(given["mjcf"])) if "mjcf" in given else template(path)
    storage.write(path, text.encode())
    print(f"Wrote {path}. It works as it is:\n  {command_line('tutee', *words)}")
