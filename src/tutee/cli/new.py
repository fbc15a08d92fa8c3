"""``tutee new``."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutee import catalog
from tutee.cli.parsing import Parser, command_line
from tutee.errors import InputError
from tutee.runs import storage

CHOICES = ("stance", "feet", "tip", "gripper")


def run(arguments: Sequence[str]) -> None:
    parser = Parser("new", "KIND FILE.py [--robot FILE]")
    kinds = "; ".join(f"{name}: {entry.about}" for name, entry in catalog.entries("template").items())
    parser.add_argument("kind", nargs="?", metavar="KIND", help=kinds)
    parser.add_argument("file", nargs="?", metavar="FILE.py", help="the new file")
    parser.add_argument("--robot", "--mjcf", metavar="FILE", help="your URDF or MJCF, for the mujoco and walk kinds")
    for name in CHOICES:
        parser.add_argument(f"--{name}", metavar="…", help="overrules what is found in that file, as for `tutee train`")
    given = parser.read(arguments, "kind", "file")
    template, path = catalog.find("template", given["kind"]), Path(given["file"])
    if path.suffix != ".py":
        raise InputError(f"The file's name must end in .py, unlike {path}.")
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Choose another name.")
    own: dict[str, Any] = {name: given[name] for name in CHOICES if name in given}
    own |= {"robot": Path(given["robot"])} if "robot" in given else {}
    if own and "robot" not in inspect.signature(template).parameters:
        raise InputError(f"The {given['kind']} template takes no model. Leave out --{next(iter(own))}.")
    text, words, *findings = template(path, **own)
    storage.write(path, text.encode())
    print(*findings, f"Wrote {path}. It works as it is:\n  {command_line('tutee', *words)}", sep="\n")
