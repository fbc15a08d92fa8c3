"""Minari datasets, read as data. Minari itself may build the environment that a dataset names; this never does."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import msgspec
import numpy as np

from tutee.errors import InputError
from tutee.spaces import Spaces

METADATA = "metadata.json"


class Metadata(msgspec.Struct):
    """What tutee reads of a dataset's metadata. ``control_period``, in seconds, is its own addition."""

    total_episodes: int
    data_format: str = "hdf5"
    observation_space: str | None = None
    action_space: str | None = None
    jpeg_encoding: bool = True
    env_spec: str | None = None
    control_period: float | None = None


class Dataset:
    """A local dataset, named by its folder, its ``data`` folder, a file in that, or its id."""

    def __init__(self, source: str | os.PathLike[str]):
        self.name = os.fspath(source)
        given = Path(source).expanduser()
        places = [given / "data", given, *[given.parent] * given.is_file(), _root() / self.name / "data"]
        folder = next((place for place in places if (place / METADATA).is_file()), None)
        if folder is None:
            raise InputError(
                f"{self.name} is not a Minari dataset: neither a folder with data/{METADATA}, nor an id under "
                f"{_root()}. Make one with `tutee record`, or fetch one with `minari download`."
            )
        self.folder: Path = folder
        with self._reading(METADATA):
            self.metadata = msgspec.json.decode((folder / METADATA).read_text("utf-8-sig"), type=Metadata)

    @functools.cached_property
    def declared(self) -> tuple[Any, Any]:
        """The observation and action spaces; None for one that the dataset leaves to its environment."""
        from minari.serialization import deserialize_space

        with self._reading(f"a space in {METADATA}"):
            texts = self.metadata.observation_space, self.metadata.action_space
            observations, actions = (deserialize_space(text) if text else None for text in texts)
        return observations, actions

    def raw(self, spaces: Spaces | None = None) -> Iterator[Mapping[str, Any]]:
        """Each episode as it is stored. ``spaces`` stands in for what the dataset does not declare."""
        from minari.dataset._storages import get_minari_storage

        anything = gymnasium.spaces.Box(-np.inf, np.inf)
        observations, actions = self.declared
        if observations is None:
            observations = spaces.observations.space if spaces else anything
        count = self.metadata.total_episodes
        if count < 1:
            return
        with self._reading("its data"):
            kind = get_minari_storage(self.metadata.data_format)
            storage = kind(
                self.folder, observations, anything if actions is None else actions, self.metadata.jpeg_encoding
            )
            episodes = iter(storage.get_episodes(range(count)))
        for index in range(count):
            with self._reading(f"episode {index}"):
                episode = next(episodes)
            yield episode

    def period(self, tick: float | None = None) -> float | None:
        """Seconds between actions. Given a physics step's seconds, another writer's ``frame_skip`` tells it too."""
        if self.metadata.control_period is not None or not (tick and self.metadata.env_spec):
            return self.metadata.control_period
        with self._reading(f"env_spec in {METADATA}"):
            skip = (msgspec.json.decode(self.metadata.env_spec).get("kwargs") or {}).get("frame_skip")
            return None if skip is None else float(tick * skip)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise InputError(f"Cannot read {self.name}: {error}") from None
        except (OSError, LookupError, ValueError, TypeError, AttributeError, AssertionError, RuntimeError) as error:
            raise InputError(
                f"In {self.name}, {what} is damaged or cut short ({str(error) or 'it is not of the declared form'}). "
                "Copy or record the dataset again."
            ) from None


def _root() -> Path:
    """Where Minari keeps datasets by id. Its own function for this would create the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
