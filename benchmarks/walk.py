"""``walk`` beside rsl_rl, and beside the robot's stock physics: ``python benchmarks/walk.py ROBOT``.

Both learners get the same environment, network, batches and discount, and both use the robot's symmetry. Times run from
the start of a fresh process until a policy exists. ``judge_walk.py`` judges each policy in the robot's own file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mujoco.batch
import peers
from judge_walk import judge

import tutee

PACKAGES = ["torch==2.13.0", "rsl-rl-lib", "tensordict", "tensorboard", "--editable", str(peers.HERE.parent)]
STOCK_STEPS = 1_500_000


def command(*words) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tutee", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - began


def stock_seconds(robot: str) -> float:
    """For 1.5 million control steps of the standing robot in its own physics, on all cores. A thirtieth are run."""
    model, rows = tutee.Robot(robot).model, 250
    batch, steps = mujoco.batch.Batch(model, rows), STOCK_STEPS // 30 // rows
    batch.reset(None, 0)
    began = time.perf_counter()
    for _ in range(steps):
        batch.step(None, round(0.02 / model.opt.timestep))
    return 30 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--budgets", type=int, nargs="*", default=[500_000], help="tutee's, beside its default")
    parser.add_argument("--peer-steps", type=int, default=3_000_000)
    parser.add_argument("--peer-kl", type=float, default=0.02)
    parser.add_argument("--peer-learns-noise", action="store_true", help="instead of following tutee's falling noise")
    options = parser.parse_args()
    python = peers.interpreter("walk", PACKAGES)
    print(f"{STOCK_STEPS:,} stock control steps: {stock_seconds(options.robot):.0f} s", flush=True)
    with tempfile.TemporaryDirectory() as out:
        os.environ["TUTEE_CACHE"] = "off"
        for steps in [*options.budgets, None]:
            run, brief = Path(out, str(steps)), ["--steps", steps, "--no-report", "--episodes", 1] if steps else []
            seconds = command("train", "walk", "--robot", options.robot, "--seed", options.seed, "--out", run, *brief)
            scores = judge(options.robot, tutee.Run(run).export(run / "policy.onnx"))
            print(
                f"tutee, {f'{steps:,} steps' if steps else 'the whole command'}: {seconds:.0f} s; {scores}", flush=True
            )
        request = {"robot": options.robot, "seed": options.seed, "steps": options.peer_steps, "marks": 6, "out": out}
        request |= {"desired_kl": options.peer_kl, "learns_noise": options.peer_learns_noise}
        for mark, seconds in enumerate(peers.ask(python, "walk_peer.py", **request)["seconds"]):
            steps = options.peer_steps * (mark + 1) // 6
            print(
                f"rsl_rl, {steps:,} steps: {seconds:.0f} s; {judge(options.robot, Path(out, f'{mark}.onnx'))}",
                flush=True,
            )


if __name__ == "__main__":
    main()
