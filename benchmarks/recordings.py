"""What large recordings cost: the time to read them, the memory to train on them, and the policy's slowest call.

Each episode has 30 s at 30 Hz of six joints and two 640 × 480 cameras, in AV1 with LeRobot's encoder settings. One
clip stands for all the videos, under many names, and each is decoded in full. On an idle machine.
"""

import argparse
import json
import os
import resource
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pyarrow as arrow
import pyarrow.parquet as parquet

import tutee
from tutee.imitation.flow import FlowMatching
from tutee.imitation.steps import Steps
from tutee.tasks.logs import Logs

STEPS, FPS, FRAME = 900, 30, (480, 640, 3)
CAMERAS = ("observation.images.top", "observation.images.wrist")
CODECS = {"av1": ("libsvtav1", "12"), "h264": ("libx264", "ultrafast")}


def write_clip(path, codec, rng):
    """A textured scene that pans."""
    scene = rng.integers(256, size=(30, 100, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    with av.open(path, "w") as file:
        encoder, preset = CODECS[codec]
        options = {"g": "2", "crf": "30", "preset": preset}
        stream = file.add_stream(encoder, FPS, options, height=FRAME[0], width=FRAME[1], pix_fmt="yuv420p")
        for step in range(STEPS):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, step : step + FRAME[1]].copy(), "rgb24")))
        file.mux(stream.encode())


def write_dataset(folder, episodes, clip, rng):
    (folder / "meta").mkdir(parents=True)
    features = {key: {"dtype": "float32", "shape": [6]} for key in ("action", "observation.state")}
    features |= {key: {"dtype": "video", "shape": FRAME} for key in CAMERAS}
    paths = {"data_path": "{episode_index}.parquet", "video_path": "{video_key}-{episode_index}.mp4"}
    info = {"codebase_version": "v2.1", "fps": FPS, "total_episodes": episodes, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info | paths))
    lines = [json.dumps({"episode_index": index, "length": STEPS}) for index in range(episodes)]
    (folder / "meta/episodes.jsonl").write_text("\n".join(lines))
    for index in range(episodes):
        angles = rng.standard_normal((STEPS + 1, 6), np.float32).cumsum(axis=0)
        rows = {"observation.state": list(angles[:-1]), "action": list(angles[1:]), "timestamp": np.arange(STEPS) / FPS}
        parquet.write_table(arrow.table(rows | {"episode_index": [index] * STEPS}), folder / f"{index}.parquet")
        for key in CAMERAS:
            os.link(clip, folder / f"{key}-{index}.mp4")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200, help="to train on")
    parser.add_argument("--read", nargs="*", type=int, default=[2, 20], help="how many episodes to time the reading of")
    parser.add_argument("--codec", choices=CODECS, default="av1", help="h264 is decoded several times as fast")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    given, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        write_clip(clip := Path(scratch, "clip.mp4"), given.codec, rng)
        for episodes in given.read:
            write_dataset(data := Path(scratch, str(episodes)), episodes, clip, rng)
            began, before = time.perf_counter(), time.process_time()
            demos = Logs(data=data).whole
            Steps(demos, FlowMatching().actor_reader(demos.spaces.observations), given.threads).close()
            seconds, cpu = time.perf_counter() - began, time.process_time() - before
            print(f"{episodes} episodes are read in {seconds:.1f} s ({cpu:.1f} s of CPU)", flush=True)
        write_dataset(data := Path(scratch, "large"), given.episodes, clip, rng)
        run = tutee.train("logs", data=data, steps=200, episodes=2, threads=given.threads, out=Path(scratch, "run"))
        # Linux counts kilobytes.
        print(f"Training took at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
        policy, times = run.learned(), []
    for _ in range(300):
        seen = {key: rng.integers(256, size=FRAME, dtype=np.uint8) for key in CAMERAS}
        began = time.perf_counter(), time.thread_time()
        policy(seen | {"observation.state": rng.standard_normal(6)})
        times.append(np.subtract((time.perf_counter(), time.thread_time()), began))
    (wall, cpu), median = 1000 * np.max(times, axis=0), 1000 * np.median(times, axis=0)[1]
    print(f"The slowest call takes {wall:.1f} ms ({cpu:.1f} ms of CPU), and the median {median:.1f} ms of CPU")


if __name__ == "__main__":
    main()
