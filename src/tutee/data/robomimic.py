"""robomimic's HDF5 files: ``data/demo_N`` holds ``obs/KEY``, ``actions``, ``rewards`` and ``dones``."""

import functools
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from tutee.arrays import Array, Raw
from tutee.data.columns import Columns, chosen
from tutee.data.dataset import Dataset, at_the_end, named_parts, reading
from tutee.data.frames import StoredFrames
from tutee.errors import InputError, unknown
from tutee.spaces import Part

FRAMES_AT_ONCE = 64


def read_robomimic(path: Path, columns: Columns) -> Dataset:
    name = str(path)
    with reading(name, "the file"), h5py.File(path) as file:
        if not isinstance(file.get("data"), h5py.Group) or not len(file["data"]):
            raise InputError(f"{name} has no episodes where robomimic keeps them, as data/demo_0 and so on.")
        masks = {key: [one.decode() for one in values[()]] for key, values in file.get("mask", {}).items()}
        if columns.subset is not None and not masks.get(columns.subset):
            raise unknown("subset", columns.subset, filter(masks.get, masks), "" if masks else f"{name} has no masks.")
        demos = sorted(masks[columns.subset] if columns.subset else file["data"], key=lambda key: (len(key), key))
        first = file["data"][demos[0]]
        seen = {key: one for key, one in first.get("obs", {}).items() if isinstance(one, h5py.Dataset)}
        if not seen:
            raise InputError(f"{name} has no observations. Add them with robomimic's dataset_states_to_obs.py.")
        # A depth map would count as a vector of thousands of numbers.
        usual = sorted(key for key, one in seen.items() if one.ndim < 4 or _is_image(one))
        inputs = chosen(columns.observations, list(seen), "key in observations:") or usual
        arrays = [key for key, one in first.items() if isinstance(one, h5py.Dataset)]
        actions = chosen(columns.actions or "actions", arrays, "key in actions:")
        episodes = []
        for demo in demos:
            with reading(name, demo):
                episodes.append(_episode(path, file["data"][demo], inputs, actions))
        unread = [key for key in first if key not in ("obs", "rewards", "dones", *actions)]
        unread += [f"obs/{key}" for key in first["obs"] if key not in inputs]
        rate = json.loads(file["data"].attrs.get("env_args", "{}")).get("env_kwargs", {}).get("control_freq")
        period = 1 / rate if rate else None
    return Dataset(
        name,
        episodes,
        period=period,
        parts=named_parts(episodes[0]["observations"]),
        is_ordered=columns.observations is not None,
        unread=(*unread, *(f"mask/{key}" for key in masks if key != columns.subset)),
    )


def _is_image(stored: h5py.Dataset) -> bool:
    return Part.holding((), stored.shape[1:], stored.dtype).image


def _episode(path: Path, group: h5py.Group, inputs: list[str], actions: list[str]) -> dict[str, Raw]:
    observations = {}
    for key in inputs:
        stored = group["obs"][key]
        if _is_image(stored):
            read, rows = functools.partial(_frames, path, stored.name), np.arange(len(stored))
            checksums = np.array([zlib.crc32(one.data) for one in read(rows)], np.uint32)
            observations[key] = StoredFrames(read, rows, checksums, stored.shape[1:])
        else:
            observations[key] = stored[()]
    taken = np.column_stack([group[key][()] for key in actions])
    episode = {"observations": observations, "actions": taken}
    # robomimic marks every step of success as done, and an operator goes on for a few of those.
    episode |= {"terminations": at_the_end(bool(group["dones"][-1]), len(taken))} if "dones" in group else {}
    return episode | ({"rewards": group["rewards"][()]} if "rewards" in group else {})


def _frames(path: Path, key: str, rows: Array) -> Iterator[Array]:
    with reading(str(path), key), h5py.File(path) as file:
        for start in range(0, len(rows), FRAMES_AT_ONCE):
            own = rows[start : start + FRAMES_AT_ONCE]
            yield from file[key][own.min() : own.max() + 1][own - own.min()]
