"""Flags from declared settings. Values stay text here; :class:`Settings` converts and checks them."""

import argparse
import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import msgspec

from tutee import catalog
from tutee.errors import InputError, unknown
from tutee.settings import Settings, as_flag, declared


class Parser(argparse.ArgumentParser):
    """A parser whose result holds only what the user typed, and whose errors are one line."""

    def __init__(self, command: str, usage: str):
        about = catalog.entries("command")[command].about
        super().__init__(
            prog=f"tutee {command}",
            usage=f"tutee {command} {usage}",
            description=about[0].upper() + about[1:] + ".",
            allow_abbrev=False,
            add_help=False,
            argument_default=argparse.SUPPRESS,
            conflict_handler="resolve",
        )
        self.add_argument("-h", "--help", action="store_true", help="show this help")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def add_settings(self, title: str, settings: Settings, task: Settings | None = None) -> None:
        """A flag for each setting, with the object's values shown as defaults. Names that a task has stay its own."""
        group = self.add_argument_group(title)
        taken = declared(type(task)) if task else {}
        for name, one in declared(type(settings)).items():
            if name in taken:
                continue
            value = getattr(settings, name)
            shown = ",".join(map(str, value)) if isinstance(value, tuple) else value
            shown = ",".join(f"{key}={x}" for key, x in value.items()) if isinstance(value, dict) else shown
            line = f"{one.help} (default: {shown})" if shown not in (None, "") else one.help
            line = line.replace("%", "%%").strip()
            if bool in one.alternatives:
                group.add_argument(one.flag, action=argparse.BooleanOptionalAction, help=line)
            else:
                kind = "PATH" if one.path else {int: "N", float: "X"}.get(one.alternatives[0], "VALUE")
                kind = "K=V,…" if one.is_table else "FILE.py:NAME" if one.code else kind
                flags = [one.flag, *(as_flag(alias) for alias in one.aliases if alias not in taken)]
                group.add_argument(*flags, metavar="|".join(one.choices) or kind, help=line)

    def peek(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The values of the flags declared so far, which decide what other flags there are."""
        return vars(self.parse_known_args(_with_negatives_attached(arguments))[0])

    def unknown_flags(self, arguments: Sequence[str]) -> list[str]:
        rest = self.parse_known_args(_with_negatives_attached(arguments))[1]
        return [word.partition("=")[0] for word in rest if word.startswith("-")]

    def read(self, arguments: Sequence[str], *required: str) -> dict[str, Any]:
        """What was typed, by name. Help is shown only now, once every flag is known."""
        found, rest = self.parse_known_args(_with_negatives_attached(arguments))
        given = {name: value for name, value in vars(found).items() if value is not argparse.SUPPRESS}
        if given.pop("help", False):
            self.print_help()
            self.exit()
        for flag in self.unknown_flags(arguments):
            remedy = f"See `{self.prog} --help`, after its first argument."
            raise unknown("flag", flag, re.findall(r"--[\w-]*\w", self.format_help()), remedy)
        if rest:
            self.error(f"unexpected argument {rest[0]!r}")
        for name in required:
            if name.lstrip("-") not in given:
                self.error(f"{name if name.startswith('-') else name.upper()} is missing")
        return given


def _with_negatives_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take a value such as -1e-3 or -1,2 for a flag, unless it follows an equals sign."""
    words: list[str] = []
    for word in arguments:
        if words and re.match(r"-\.?\d", word) and re.fullmatch(r"--[\w-]+", words[-1]):
            words[-1] += f"={word}"
        else:
            # Flags are spelled with hyphens, but habit from other tools writes underscores.
            flag, equals, value = word.partition("=")
            words.append(flag.replace("_", "-") + equals + value if word.startswith("--") else word)
    return words


def take(given: dict[str, Any], owner: type[Settings]) -> Mapping[str, Any]:
    """Remove and return the values that belong to one class of settings."""
    return {name: given.pop(name) for name in declared(owner) if name in given}


def clean_output(arguments: Sequence[str]) -> contextlib.AbstractContextManager[Any]:
    """With ``--json``, whatever the user's task prints goes to standard error."""
    return contextlib.redirect_stdout(sys.stderr if "--json" in arguments else sys.stdout)


def print_json(value: Any) -> None:
    print(msgspec.json.encode(value).decode())


def command_line(*words: Any) -> str:
    """A command to paste, quoted for this system's shell."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
