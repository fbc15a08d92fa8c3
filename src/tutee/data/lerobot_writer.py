"""Episodes as a LeRobot 3.0 dataset."""

import functools
import json
import math
import warnings
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.data.dataset import at_the_end
from tutee.data.episodes import Demonstrations
from tutee.data.lerobot import DONE, INFO, REWARD, TERMINATED
from tutee.data.matching import lerobot_name, plain_name
from tutee.data.video import write_video
from tutee.errors import InputError, import_extra
from tutee.spaces import Observations, Part

DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEOS = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FIRST = {"chunk_index": 0, "file_index": 0}
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
UNKNOWN_FPS = 10
MOST_PIXELS_MEASURED = 1_000_000


def require_extra() -> None:
    """Find out before the recording, and not after it, whether it can be written."""
    for module in ("pyarrow", "av"):
        import_extra(module, "lerobot")


def write(demos: Demonstrations, folder: Path, task: str) -> None:
    """Fill an empty folder. ``task`` is the sentence that LeRobot keeps with each step."""
    if not demos.spaces.period:
        warnings.warn(f"The task declares no period, so the dataset says {UNKNOWN_FPS} frames a second.", stacklevel=1)
    fps = 1 / Fraction(demos.spaces.period or 1 / UNKNOWN_FPS).limit_denominator(10_000)
    keys, layout = _keys(demos.spaces.observations), demos.spaces.observations
    columns = _columns(demos, keys, float(fps))
    names = {"action": list(demos.spaces.actions.names) or None}
    features: dict[str, object] = {
        key: {"dtype": values.dtype.name, "shape": values.shape[1:], "names": names.get(key)}
        for key, values in columns.items()
    }
    statistics = {key: _statistics(values) for key, values in columns.items()}
    lengths = np.array([len(one.actions) for one in demos.episodes])
    stops, zeros = lengths.cumsum(), np.zeros_like(lengths)
    episodes = {"episode_index": np.arange(len(lengths)), "tasks": [[task]] * len(lengths), "length": lengths}
    episodes |= {"dataset_from_index": stops - lengths, "dataset_to_index": stops}
    for place, part in enumerate(layout.images):
        key, clips = keys[part], [one.pairs[0].images[place] for one in demos.episodes]
        frames = (frame for clip in clips for frame in clip)
        about = write_video(folder / VIDEOS.format(video_key=key, **FIRST), frames, fps)
        features[key] = {"dtype": "video", "shape": part.shape, "names": ["height", "width", "channels"], "info": about}
        stride = 1 + demos.steps * math.prod(part.shape[:2]) // MOST_PIXELS_MEASURED
        pixels = np.concatenate([clip.reshape(-1, 3)[::stride] for clip in clips])
        statistics[key] = _statistics(pixels[..., None, None] / 255) | {"count": [demos.steps]}
        episodes[f"videos/{key}/from_timestamp"] = (stops - lengths) / float(fps)
        episodes[f"videos/{key}/to_timestamp"] = stops / float(fps)
    for prefix in ("data", "meta/episodes", *(f"videos/{keys[part]}" for part in layout.images)):
        episodes |= {f"{prefix}/{name}": zeros for name in FIRST}

    _write_table(folder / DATA.format(**FIRST), columns)
    _write_table(folder / "meta/episodes/chunk-000/file-000.parquet", episodes)
    # LeRobot reads this table with pandas, and takes the sentence from its index.
    index = {"name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None}
    pandas = {"index_columns": ["task"], "columns": [index]}
    _write_table(folder / "meta/tasks.parquet", {"task_index": [0], "task": [task]}, {"pandas": json.dumps(pandas)})
    (folder / "meta/stats.json").write_text(json.dumps(statistics))
    info = {
        "codebase_version": "v3.0",
        "robot_type": None,
        "fps": int(fps) if fps.denominator == 1 else float(fps),
        "total_episodes": len(lengths),
        "total_frames": demos.steps,
        "total_tasks": 1,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "splits": {"train": f"0:{len(lengths)}"},
        "data_path": DATA,
        "video_path": VIDEOS if layout.images else None,
        "features": features,
    }
    (folder / INFO).write_text(json.dumps(info, indent=4))


def _keys(layout: Observations) -> dict[Part, str]:
    """Each part's feature. Where two would share one of LeRobot's usual names, both keep their own."""
    for part in layout.images:
        if len(part.shape) != 3 or part.shape[2] != 3:
            raise InputError(
                f"LeRobot's videos are height × width × 3, unlike {part.name}, which is {part.shape}. "
                "Convert it in a wrapper, or record in Minari's format."
            )
    usual = [lerobot_name(part) for part in layout.parts]
    pairs = zip(layout.parts, usual, strict=True)
    keys = {part: key if usual.count(key) == 1 else f"observation.{plain_name(part)}" for part, key in pairs}
    return {part: key.replace("/", ".") for part, key in keys.items()}


def _columns(demos: Demonstrations, keys: Mapping[Part, str], fps: float) -> dict[str, Array]:
    """Each feature that is no video, as (steps, size)."""
    rows = []
    for index, episode in enumerate(demos.episodes):
        (seen, actions), steps = episode.pairs, np.arange(len(episode.actions))
        last = functools.partial(at_the_end, steps=len(steps))
        row = {keys[part]: seen.vectors[:, span] for part, span in demos.spaces.observations.columns.items()}
        row["action"] = actions.astype(np.int64 if all(demos.spaces.actions.choices) else np.float32)
        row |= {REWARD: np.asarray(episode.rewards, np.float32), DONE: last(True)}
        row[TERMINATED] = last(bool(episode.terminated))
        if any(one.success is not None for one in demos.episodes):
            row["next.success"] = last(bool(episode.success))
        row |= {"timestamp": np.float32(steps / fps), "frame_index": steps, "episode_index": steps * 0 + index}
        rows.append(row)
    columns = {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}
    columns |= {"index": np.arange(demos.steps), "task_index": np.zeros(demos.steps, np.int64)}
    return {key: values.reshape(demos.steps, -1) for key, values in columns.items()}


def _statistics(values: Array) -> dict[str, object]:
    """What LeRobot's learners normalise with."""
    values = values.astype(float)
    found = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    found |= dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0), strict=True))
    return {name: one.tolist() for name, one in found.items()} | {"count": [len(values)]}


def _write_table(path: Path, columns: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    """A feature of one number is a plain column, and any other a column of lists."""
    arrow, parquet = (import_extra(name, "lerobot") for name in ("pyarrow", "pyarrow.parquet"))

    def column(values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            return values
        flat, size = values.ravel(), values.size // len(values)
        return flat if size == 1 else arrow.FixedSizeListArray.from_arrays(flat, size)

    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(arrow.table({key: column(one) for key, one in columns.items()}, metadata=metadata), path)
