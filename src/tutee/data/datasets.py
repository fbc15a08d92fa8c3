"""Recorded episodes, read as data: which reader a source needs, and those for Minari and arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from tutee.data.archives import read_archives
from tutee.data.columns import Columns
from tutee.data.dataset import Dataset, files_in, reading
from tutee.data.episodes import FIELDS, Demonstrations
from tutee.data.lerobot import INFO, read_lerobot
from tutee.data.tables import SUFFIXES, read_tables
from tutee.errors import InputError
from tutee.settings import declared

METADATA = "metadata.json"
CHOICES = {
    "LeRobot": {"observations", "actions", "split_at_gaps"},
    "robomimic": {"observations", "actions", "subset"},
    "CSV": {"observations", "actions", "split_at_gaps", "episode_column", "fps"},
}
"""The settings that each format heeds."""


def read_dataset(source: Any, name: str, columns: Columns | None = None) -> Dataset:
    """From a path or a dataset's id; an open Minari dataset; or one episode or many, which are then called ``name``."""
    columns = columns or Columns()
    is_path = isinstance(source, str | os.PathLike)
    kind, path = _recognise(os.fspath(source)) if is_path else ("arrays", Path())
    for key, one in declared(Columns).items():
        if getattr(columns, key) != one.default and key not in CHOICES.get(kind, ()):
            formats = " and ".join(other for other, keys in CHOICES.items() if key in keys)
            raise InputError(f"{one.flag} is for {formats} data, unlike {source if is_path else name}. Leave it out.")
    match kind:
        case "LeRobot":
            return read_lerobot(path, columns)
        case "robomimic":
            # Only HDF5 files need h5py, which is slow to import.
            from tutee.data.robomimic import read_robomimic

            return read_robomimic(path, columns)
        case "CSV":
            return read_tables(files_in(path, SUFFIXES), str(path), columns)
        case "npz":
            return read_archives(path)
        case "Minari":
            return _read_minari(os.fspath(source), path)
    return _from_python(source, name)


def _recognise(name: str) -> tuple[str, Path]:
    """A local dataset's format, and its file or folder. A name that is no path may be Minari's or LeRobot's id."""
    given = Path(name).expanduser()
    if given.suffix.lower() == ".npz":
        return "npz", given
    for place in (given / "data", given.parent if given.is_file() else given, minari_root() / name / "data"):
        if (place / METADATA).is_file() and given.suffix.lower() not in SUFFIXES:
            return "Minari", place
    for place in (given, lerobot_root() / name):
        if (place / INFO).is_file():
            return "LeRobot", place
    for kind, suffixes in (("CSV", SUFFIXES), ("npz", [".npz"])):
        if files_in(given, suffixes):
            return kind, given
    if given.is_file() and given.suffix.lower() in (".hdf5", ".h5"):
        return "robomimic", given
    if not given.exists():
        raise InputError(
            f"{name} does not exist, and is not a Minari dataset's id under {minari_root()} or LeRobot's under "
            f"{lerobot_root()}. Nothing is downloaded, so fetch the dataset first, and name its folder."
        )
    raise InputError(
        f"{name} is not a Minari dataset, with data/{METADATA}, nor LeRobot's, with {INFO}. Name such a folder, a "
        "robomimic .hdf5 file, or an .npz or .csv file or a folder of them."
    )


def lerobot_root() -> Path:
    """Where LeRobot keeps the datasets that it records, by their ids."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    return Path(os.environ.get("HF_LEROBOT_HOME") or Path(home, "lerobot")).expanduser()


def _from_python(source: Any, name: str) -> Dataset:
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


def _read_minari(name: str, folder: Path) -> Dataset:
    from minari.dataset.minari_storage import MinariStorage

    (dataset, count), episodes = _describe(folder, name), []
    with reading(name, "its data"):
        # To learn a space that is not declared, Minari would build the environment that the dataset names.
        if dataset.observation_space is None or dataset.action_space is None:
            stored = _plain_episodes(folder, count)
        else:
            stored = iter(MinariStorage.read(folder).get_episodes(range(count)))
    for index in range(count):
        with reading(name, f"episode {index}"):
            episodes.append(next(stored))
    return replace(dataset, episodes=episodes)


def _describe(folder: Path, name: str) -> tuple[Dataset, int]:
    """What a Minari dataset declares, and how many episodes it has."""
    from minari.serialization import deserialize_space

    with reading(name, METADATA):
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
