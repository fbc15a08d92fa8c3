"""LeRobot's datasets. Version 3.0 joins many episodes in each Parquet file and video; 2.1 has files for each."""

import collections
import functools
import io
import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from PIL import Image

from tutee.arrays import Array, Raw
from tutee.data.columns import Columns, chosen
from tutee.data.dataset import Dataset, at_the_end, named_parts, reading
from tutee.data.frames import StoredFrames
from tutee.data.video import Video
from tutee.errors import InputError, import_extra
from tutee.spaces.parts import PRIVILEGED

INFO = "meta/info.json"
VERSIONS = ("v2.0", "v2.1", "v3.0")
INDICES = ("timestamp", "frame_index", "episode_index", "index", "task_index")
"""Every dataset has these columns, and none is ever an input."""
REWARD, DONE, TERMINATED = "next.reward", "next.done", "next.terminated"
INTERVENTION = "intervention"
"""LeRobot's DAgger recorder sets this while a person has taken over."""
IMAGES_AT_ONCE = 32


class _Feature(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    names: object = None
    info: dict[str, object] | None = None

    @property
    def is_usable(self) -> bool:
        """Text and depth maps are not."""
        is_depth = any(value for key, value in (self.info or {}).items() if key.endswith("is_depth_map"))
        return self.dtype.startswith(("float", "int", "uint", "bool", "image", "video")) and not is_depth

    @property
    def is_picture(self) -> bool:
        return self.dtype in ("image", "video")

    def labels(self) -> list[str]:
        """A name for each number, if it has them. Older datasets keep them under a key, such as ``motors``."""
        names = next(iter(self.names.values()), None) if isinstance(self.names, dict) else self.names
        return [str(name) for name in names] if isinstance(names, list) and (len(names),) == self.shape else []


class _Info(msgspec.Struct):
    codebase_version: str
    fps: Annotated[float, msgspec.Meta(gt=0)]
    features: dict[str, _Feature]
    total_episodes: int
    data_path: str
    video_path: str | None = None
    chunks_size: Annotated[int, msgspec.Meta(gt=0)] = 1000


class _Entry(NamedTuple):
    """Where one episode lies. ``videos`` gives each camera's file, and the time in it at which the episode begins."""

    number: int
    length: int
    data: str
    videos: Mapping[str, tuple[str, float]]


def read_lerobot(folder: Path, columns: Columns) -> Dataset:
    """Every file is checked, but no frame is decoded yet."""
    name, info = str(folder), _read_info(folder)
    features, period = info.features, 1 / info.fps
    inputs, actions = _choose(features, columns, name)
    cameras = [key for key in inputs if features[key].dtype == "video"]
    outcomes = [key for key in (REWARD, DONE, TERMINATED, INTERVENTION) if key in features]
    entries = _entries(folder, info, cameras)
    stored = {key: features[key] for key in (*inputs, *actions, *outcomes) if key not in cameras}
    tables = functools.cache(lambda path: _Table(folder, path, stored))
    videos = functools.cache(lambda path: Video(folder, path))
    lengths = collections.Counter(entry.length for entry in entries)
    limit = max(lengths) if lengths[max(lengths)] > 1 else None
    episodes = []
    for entry in entries:
        own = tables(entry.data).episode(entry)
        stretches = columns.stretches(own["timestamp"], period, f"In {name}, episode {entry.number}")
        for key, (path, start) in entry.videos.items():
            own[key] = videos(path).at(start + own["timestamp"], period, entry.number)
        # Alone, done does not say why an episode ended. Several that share the greatest length met a time limit.
        ended = own[TERMINATED] if TERMINATED in own else own.get(DONE, np.zeros(1)) * (entry.length != limit)
        for rows in stretches:
            episode: dict[str, Raw] = {
                "observations": {_part_name(key): own[key][rows] for key in inputs},
                "actions": np.hstack([own[key].reshape(entry.length, -1)[rows] for key in actions]),
                "terminations": at_the_end(rows.stop == entry.length and ended[-1].item() != 0, rows.stop - rows.start),
            }
            optional = {"rewards": REWARD, "interventions": INTERVENTION}
            episodes.append(episode | {field: own[key][rows] for field, key in optional.items() if key in own})
    labels = [features[key].labels() for key in actions]
    return Dataset(
        name,
        episodes,
        period=period,
        parts=named_parts(episodes[0]["observations"]),
        is_ordered=columns.observations is not None,
        action_names=tuple(itertools.chain(*labels)) if all(labels) else (),
        unread=tuple(key for key in features if key not in (*inputs, *actions, *outcomes, *INDICES)),
    )


def _part_name(key: str) -> str:
    """A privileged part is known by the start of its name."""
    return key.removeprefix("observation.") if key.startswith(f"observation.{PRIVILEGED}") else key


def _read_info(folder: Path) -> _Info:
    with reading(str(folder), INFO):
        content = msgspec.json.decode((folder / INFO).read_text("utf-8-sig"))
        if (version := content.get("codebase_version")) not in VERSIONS:
            raise InputError(
                f"{folder} is a LeRobot dataset of the unknown version {version}; tutee reads {', '.join(VERSIONS)}. "
                "Convert it with LeRobot's scripts, or upgrade tutee."
            )
        return msgspec.convert(content, _Info)


def _choose(features: Mapping[str, _Feature], columns: Columns, name: str) -> tuple[list[str], list[str]]:
    """The keys of the inputs, and of the actions."""
    usable = [key for key, one in features.items() if one.is_usable and key not in INDICES]
    numbers = [key for key in usable if not features[key].is_picture]
    actions = chosen(columns.actions, numbers, "feature in actions:") or [key for key in numbers if key == "action"]
    others = [key for key in usable if key not in actions]
    inputs = chosen(columns.observations, others, "feature in observations:")
    inputs = inputs or sorted(key for key in others if key.partition(".")[0] == "observation")
    for found, what, flag in ((actions, "action", "actions"), (inputs, "observation.*", "observations")):
        if not found:
            raise InputError(f"{name} has no feature named {what}. Choose with --{flag}, from: {', '.join(others)}.")
    return inputs, actions


def _entries(folder: Path, info: _Info, cameras: Sequence[str]) -> list[_Entry]:
    """The episodes that the dataset lists, once all their files are known to be there."""
    if not info.total_episodes:
        raise InputError(f"There are no episodes in {folder}.")
    entries = sorted((_joined if info.codebase_version == "v3.0" else _separate)(folder, info, cameras))
    if len({entry.number for entry in entries}) != info.total_episodes or len(entries) != info.total_episodes:
        raise InputError(
            f"In {folder}, {INFO} counts {info.total_episodes} episodes, but meta/episodes lists {len(entries)}. "
            "Copy the dataset again, or finalize its recording."
        )
    for entry in entries:
        for path in (entry.data, *(path for path, _ in entry.videos.values())):
            if Path(path).is_absolute() or ".." in Path(path).parts:
                raise InputError(f"In {folder}, {INFO} names {path}, which lies outside the dataset. Correct it.")
            if not (folder / path).is_file():
                remedy = "Copy the dataset again" + ", or choose other --observations" * (path != entry.data)
                raise InputError(f"In {folder}, {path} is missing, which episode {entry.number} needs. {remedy}.")
    return entries


def _joined(folder: Path, info: _Info, cameras: Sequence[str]) -> Iterator[_Entry]:
    parquet = import_extra("pyarrow.parquet", "lerobot")

    def place(row: Mapping[str, int], template: str | None, prefix: str, **more: str) -> str:
        return (template or "").format(**{key: row[f"{prefix}/{key}"] for key in ("chunk_index", "file_index")}, **more)

    for path in sorted(folder.glob("meta/episodes/*/[!.]*.parquet")):
        with reading(str(folder), path.relative_to(folder).as_posix()), parquet.ParquetFile(path) as file:
            for row in file.read([key for key in file.schema_arrow.names if not key.startswith("stats/")]).to_pylist():
                paths = {key: place(row, info.video_path, f"videos/{key}", video_key=key) for key in cameras}
                videos = {key: (paths[key], float(row[f"videos/{key}/from_timestamp"])) for key in cameras}
                yield _Entry(int(row["episode_index"]), int(row["length"]), place(row, info.data_path, "data"), videos)


def _separate(folder: Path, info: _Info, cameras: Sequence[str]) -> Iterator[_Entry]:
    with reading(str(folder), "meta/episodes.jsonl"):
        for row in msgspec.json.Decoder().decode_lines((folder / "meta/episodes.jsonl").read_text("utf-8-sig")):
            place = {"episode_index": row["episode_index"], "episode_chunk": row["episode_index"] // info.chunks_size}
            videos = {key: ((info.video_path or "").format(video_key=key, **place), 0.0) for key in cameras}
            yield _Entry(int(row["episode_index"]), int(row["length"]), info.data_path.format(**place), videos)


class _Table:
    """One Parquet file of steps. Its numbers are read at once, and its images stay in it."""

    def __init__(self, folder: Path, path: str, features: Mapping[str, _Feature]):
        self._parquet, self._folder, self._path = import_extra("pyarrow.parquet", "lerobot"), folder, path
        shapes = {key: one.shape for key, one in features.items() if not one.is_picture}
        shapes |= {"timestamp": (), "episode_index": ()}
        with reading(str(folder), path), self._parquet.ParquetFile(folder / path) as file:
            for key in {*shapes, *features} - set(file.schema_arrow.names):
                raise ValueError(f"it has no column {key}")
            table, groups = file.read(list(shapes)), map(file.metadata.row_group, range(file.num_row_groups))
            self._columns: dict[str, Raw] = {key: _numbers(table[key], shape) for key, shape in shapes.items()}
            self._columns["timestamp"] = self._columns["timestamp"].astype(float).round(6)
            self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
            for key in features.keys() - shapes.keys():
                read, rows = functools.partial(self._images, key), np.arange(len(table))
                checksums = np.array([zlib.crc32(one) for one in self._encoded(key, rows)], np.uint32)
                self._columns[key] = StoredFrames(read, rows, checksums, next(read(rows[:1])).shape)
        self._order = np.argsort(self._columns["episode_index"], stable=True)
        self._numbers = self._columns["episode_index"][self._order]

    def episode(self, entry: _Entry) -> dict[str, Raw]:
        rows = self._order[slice(*np.searchsorted(self._numbers, [entry.number, entry.number + 1]))]
        if len(rows) != entry.length or not len(rows):
            raise InputError(
                f"In {self._folder}, {self._path} has {len(rows)} rows of episode {entry.number}, which should have "
                f"{entry.length or 'some'}: it is cut short, or has a gap in its timestamps. Copy or record it again."
            )
        return {key: values[rows] for key, values in self._columns.items()}

    def _encoded(self, key: str, rows: Array) -> Iterator[bytes]:
        with self._parquet.ParquetFile(self._folder / self._path, buffer_size=2**20) as file:
            for group, own in itertools.groupby(rows, lambda row: np.searchsorted(self._starts, row, "right") - 1):
                batch, first = list[Any](), self._starts[group + 1]
                for row in own:
                    if row < first:
                        batches = file.iter_batches(IMAGES_AT_ONCE, [group], [key])
                        batch, first = [], self._starts[group]
                    while row >= first + len(batch):
                        first, batch = first + len(batch), next(batches)[key]
                    yield batch[int(row - first)]["bytes"].as_py()

    def _images(self, key: str, rows: Array) -> Iterator[Array]:
        with reading(str(self._folder), f"{key} in {self._path}"):
            yield from (np.asarray(Image.open(io.BytesIO(one)).convert("RGB")) for one in self._encoded(key, rows))


def _numbers(column: Any, shape: tuple[int, ...]) -> Array:
    """An Arrow column of numbers, or of nested lists of them, as (rows, *shape)."""
    values = column.combine_chunks()
    values = getattr(values, "storage", values)
    while hasattr(values.type, "value_type"):
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(len(column), *shape)
