"""``lift`` on an arm with real meshes, and its pictures beside the toss's: ``python benchmarks/meshes.py ARM``."""

import subprocess
import sys
import tempfile
import time

import tutee
from tutee.render.eye import Lens
from tutee.tasks.lift import Lift
from tutee.tasks.toss import Toss


def seconds(*words: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tutee", *words], check=True, capture_output=True)
    return time.perf_counter() - began


for task, more in (("toss", []), ("lift", ["--robot", sys.argv[1]])):
    with tempfile.TemporaryDirectory() as out:
        training = seconds("train", task, *more, "--seed", "200", "--out", out, "--no-report")
        success = tutee.Run(out).evaluation.metrics["success"].mean
        print(f"{task}: {success:.1%} after {training:.1f} s; its report takes {seconds('report', out):.1f} s")
for name, task in {"toss": Toss(), **{one: Lift(robot=sys.argv[1], cameras=one) for one in ("front", "wrist")}}.items():
    cameras = task.seen_through(Lens(64), 256)
    poses, began = cameras.reset(range(256)).pose, time.perf_counter()
    for _ in range(20):
        cameras.frames(poses, "canonical")
    print(f"{name}: {20 * len(poses) / (time.perf_counter() - began):,.0f} frames a second")
