"""Regret before and after a simulated person teaches each of some arms, by pushing it in MuJoCo.

python benchmarks/teaching.py so101.urdf ur5.urdf [--lessons 20] [--goal 2] [--push-force 3]
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np

import tutee

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("robots", nargs="+", type=lambda name: Path(name).resolve())
parser.add_argument("--lessons", type=int, default=20)
parser.add_argument("--first-seed", type=int, default=100)
parser.add_argument("--method", default="recurrent")
parser.add_argument("--goal", type=int, default=2)
parser.add_argument("--push-force", type=float)
options = parser.parse_args()

print("| Arm | Threshold, N | Hardest push, N | Regret before | Regret after | Median after | Pushing, s | CPU-s |")
for robot in options.robots:
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run = tutee.train(
            "panda", options.method, robot=robot, goal=options.goal, episodes=1, report=False, progress=False
        )
        rule, seeds = run.learned(), range(options.first_seed, options.first_seed + options.lessons)
        lessons = [
            tutee.teach(run=rule, scripted=True, seed=seed, push_force=options.push_force, progress=False)
            for seed in seeds
        ]
    before, after, seconds = np.transpose([(one.first_regret, one.regret, one.correction_time) for one in lessons])
    hardest = max(np.linalg.norm(push.wrench[:3]) for one in lessons for push in one.corrections)
    figures = rule.task.arm_touch.threshold, hardest, before.mean(), after.mean(), np.median(after), seconds.mean()
    print("|", robot.name, *(f"| {x:.3g}" for x in figures), f"| {time.process_time() - began:.0f} |", flush=True)
