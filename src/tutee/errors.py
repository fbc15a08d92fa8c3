"""Errors whose message is all that a user needs: the cause and the remedy."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class TuteeError(Exception):
    """The base of tutee's own errors."""


class InputError(TuteeError, ValueError):
    """Something the user supplied cannot be used. The command line exits with status 2."""


class RunError(TuteeError, RuntimeError):
    """A run could not go on. The command line exits with status 1."""


def unknown(what: str, name: str, choices: Iterable[str], otherwise: str = "") -> InputError:
    """Answer a wrong name with the nearest valid one, or with all of them."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(name, valid, n=1, cutoff=0.7)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else otherwise or f"Choose from: {', '.join(valid)}."
    return InputError(f"Unknown {what} {name!r}. {remedy}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of tutee's extras provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs tutee's {extra!r} extra ({error.name} is missing). "
            f'In your clone of tutee, run: pip install ".[{extra}]"'
        ) from error
