"""``tutee new``."""

import inspect
from collections.abc import Sequence
from pathlib import Path

from tutee import catalog
from tutee.cli.parsing import Parser, command_line
from tutee.errors import InputError
from tutee.runs import storage


def run(arguments: Sequence[str]) -> None:
    parser = Parser("new", "KIND FILE.py [--robot FILE]")
    kinds = "; ".join(f"{name}: {entry.about}" for name, entry in catalog.entries("template").items())
    parser.add_argument("kind", nargs="?", metavar="KIND", help=kinds)
    parser.add_argument("file", nargs="?", metavar="FILE.py", help="the new file")
    parser.add_argument("--robot", "--mjcf", metavar="FILE", help="your URDF or MJCF, for the mujoco and walk kinds")
    given = parser.read(arguments, "kind", "file")
    template, path = catalog.find("template", given["kind"]), Path(given["file"])
    if path.suffix != ".py":
        raise InputError(f"The file's name must end in .py, unlike {path}.")
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Choose another name.")
    if "robot" in given and "robot" not in inspect.signature(template).parameters:
        raise InputError(f"The {given['kind']} template takes no model. Leave out --robot.")
    text, words, *findings = template(path, Path(given["robot"])) if "robot" in given else template(path)
    storage.write(path, text.encode())
    print(*findings, f"Wrote {path}. It works as it is:\n  {command_line('tutee', *words)}", sep="\n")
