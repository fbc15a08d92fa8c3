"""Short, working files for ``tutee new``.

A template is a function from the new file's path to its text and the words of the command that runs it.
"""

from pathlib import Path

Template = tuple[str, list[str]]


def text_of(name: str) -> str:
    """One of the files in this folder."""
    return Path(__file__).with_name(name).read_text("utf-8")


def jax(path: Path) -> Template:
    return text_of("jax_pendulum.py.txt"), ["train", f"{path}:SwingUp"]
