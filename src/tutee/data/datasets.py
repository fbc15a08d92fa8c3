"""Recorded episodes, read as data: Minari datasets, ``.npz`` files and arrays."""

import contextlib
import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tutee.data.episodes import FIELDS, Demonstrations, conform, naming
from tutee.data.layouts import episodes_of
from tutee.errors import InputError
from tutee.spaces import Spaces

METADATA = "metadata.json"


@dataclass(frozen=True)
class Dataset:
    """Episodes as their writer left them, and whatever it declares about them.

    Attributes:
        name: what messages call it.
        period: seconds between actions.
        frame_skip: physics steps between actions, in a Gymnasium MuJoCo environment.
        is_minari: whether its format promises an observation after each last action.
    """

    name: str
    episodes: Sequence[Any]
    observation_space: Any = None
    action_space: Any = None
    period: float | None = None
    frame_skip: float | None = None
    is_minari: bool = False

    def laid_out(self, spaces: Spaces | None = None) -> tuple[list[Any], tuple[str, ...]]:
        """Its episodes, each apart and in Minari's fields; and the names of the arrays that were not read."""
        if self.is_minari:
            return list(self.episodes), ()
        rank = len(min(spaces.observations.parts, key=lambda part: part.path).shape) if spaces else None
        episodes, unread = list[Any](), dict[str, None]()
        for index, given in enumerate(self.episodes):
            with naming(self.name, index):
                found, names = episodes_of(given, rank)
            episodes += found
            unread |= dict.fromkeys(names)
        return episodes, tuple(unread)

    def conform(self, spaces: Spaces, tick: float | None = None) -> Demonstrations:
        """The episodes, once they are known to fit a task whose physics step takes ``tick`` seconds."""
        period = self.period or (tick and self.frame_skip and tick * self.frame_skip)
        if period and spaces.period and not math.isclose(period, spaces.period, rel_tol=0.01):
            raise InputError(
                f"In {self.name}, every episode has a control_period of {period:g} s, but the task's is "
                f"{spaces.period:g} s, so its steps would mislead. Record at the task's period."
            )
        episodes, unread = self.laid_out(spaces)
        return replace(conform(episodes, spaces, self.name, self.is_minari), unread=unread)


def read_dataset(source: Any, name: str) -> Dataset:
    """From a path or a Minari id; an open Minari dataset; or one episode or many, which are then called ``name``."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return _read_npz(path) if path.suffix.lower() == ".npz" else _read_minari(os.fspath(source))
    if isinstance(source, Demonstrations):
        spaces = source.spaces
        return Dataset(name, list(source.raw()), spaces.observations.space, spaces.actions.space, spaces.period)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        return Dataset(name, [_fields(source)])
    episodes = [_fields(episode) for episode in source]
    if isinstance(source, list | tuple):
        return Dataset(name, episodes)
    import minari

    if not isinstance(source, minari.MinariDataset):
        return Dataset(name, episodes)
    # An open dataset may be a selection of its folder's episodes.
    return replace(_describe(source.storage.data_path, name)[0], episodes=episodes)


def _fields(episode: Any) -> Mapping[str, Any]:
    """From a dictionary, or an object such as Minari's ``EpisodeData``."""
    named = episode if isinstance(episode, Mapping) else {name: getattr(episode, name, None) for name in FIELDS}
    return {name: values for name, values in named.items() if values is not None}


def _read_npz(path: Path) -> Dataset:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return Dataset(str(path), [dict(arrays)])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is not a whole .npz file of numbers. Write it with numpy.savez, the episodes joined end to end."
        ) from None


class _Metadata(msgspec.Struct):
    """What tutee reads of a Minari dataset's metadata. ``control_period``, in seconds, is its own addition."""

    total_episodes: int
    observation_space: str | None = None
    action_space: str | None = None
    env_spec: str | None = None
    control_period: float | None = None


def minari_root() -> Path:
    """Where Minari keeps datasets by id. Its own function for this would create the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def _read_minari(name: str) -> Dataset:
    """A local dataset, named by its folder, its ``data`` folder, a file in that, or its id."""
    from minari.dataset.minari_storage import MinariStorage

    root, given = minari_root(), Path(name).expanduser()
    places = [given / "data", given.parent if given.is_file() else given, root / name / "data"]
    folder = next((place for place in places if (place / METADATA).is_file()), None)
    if folder is None:
        raise InputError(
            f"{name} is not a Minari dataset: neither a folder with data/{METADATA}, nor an id under {root}. "
            "Make one with `tutee record`, fetch one with `minari download`, or name an .npz file."
        )
    (dataset, count), episodes = _describe(folder, name), []
    with _reading(name, "its data"):
        # To learn a space that is not declared, Minari would build the environment that the dataset names.
        if dataset.observation_space is None or dataset.action_space is None:
            stored = _plain_episodes(folder, count)
        else:
            stored = iter(MinariStorage.read(folder).get_episodes(range(count)))
    for index in range(count):
        with _reading(name, f"episode {index}"):
            episodes.append(next(stored))
    return replace(dataset, episodes=episodes)


def _describe(folder: Path, name: str) -> tuple[Dataset, int]:
    """What a Minari dataset declares, and how many episodes it has."""
    from minari.serialization import deserialize_space

    with _reading(name, METADATA):
        metadata = msgspec.json.decode((folder / METADATA).read_text("utf-8-sig"), type=_Metadata)
        texts = metadata.observation_space, metadata.action_space
        seen, acted = (deserialize_space(text) if text else None for text in texts)
        skip = (msgspec.json.decode(metadata.env_spec or "{}").get("kwargs") or {}).get("frame_skip")
        skip = float(skip) if isinstance(skip, int) else None
    return Dataset(name, [], seen, acted, metadata.control_period, skip, is_minari=True), metadata.total_episodes


def _plain_episodes(folder: Path, count: int) -> Iterator[dict[str, Any]]:
    """The arrays of Minari's HDF5 layout, as they are stored."""
    import h5py

    def read(node: Any) -> Any:
        return {key: read(child) for key, child in node.items()} if isinstance(node, h5py.Group) else node[()]

    with h5py.File(folder / "main_data.hdf5") as file:
        yield from (read(file[f"episode_{index}"]) for index in range(count))


@contextlib.contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"Cannot read {name}: {error}") from None
    except (OSError, LookupError, ValueError, TypeError, AttributeError, AssertionError, RuntimeError) as error:
        raise InputError(
            f"In {name}, {what} is damaged or cut short ({str(error) or 'it is not of the declared form'}). "
            "Copy or record the dataset again."
        ) from None
