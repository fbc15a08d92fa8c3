"""NumPy's ``.npz`` files: one, or a folder of them, to which an episode can be added without touching the others."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from tutee.arrays import Array, Raw
from tutee.data.dataset import Dataset, files_in
from tutee.data.episodes import Demonstrations, Episode
from tutee.errors import InputError
from tutee.spaces import Spaces

PERIOD = "control_period"


def read_archives(path: Path) -> Dataset:
    contents = {file: _arrays(file) for file in files_in(path, [".npz"])}
    periods: dict[float, str] = {}
    for file, arrays in contents.items():
        given = arrays.get(PERIOD, np.zeros(0))
        if given.size == 1 and given.dtype.kind in "fiu" and given.item() > 0:
            periods[round(arrays.pop(PERIOD).item(), 7)] = file.name
    if len(periods) > 1:
        listed = ", ".join(f"{period:g} s in {name}" for period, name in periods.items())
        raise InputError(f"In {path}, the files differ in their {PERIOD}: {listed}. Give each rate its own folder.")
    return Dataset(str(path), list(contents.values()), period=next(iter(periods), None))


def _arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is not a whole .npz file of numbers. Write it with numpy.savez, the episodes joined end to end."
        ) from None


def archived(episode: Episode, spaces: Spaces) -> bytes:
    """The content of one episode's file."""

    def leaves(name: str, value: Raw) -> Iterator[tuple[str, Raw]]:
        if isinstance(value, Mapping):
            yield from (leaf for key, part in value.items() for leaf in leaves(f"{name}/{key}", part))
        elif value is not None:
            yield name, value

    fields, content = next(Demonstrations(spaces, [episode]).raw()) | {PERIOD: spaces.period}, io.BytesIO()
    np.savez_compressed(content, **dict(leaf for name, value in fields.items() for leaf in leaves(name, value)))
    return content.getvalue()
