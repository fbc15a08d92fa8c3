"""Push-T from its human demonstrations: `flow` and `bc`, with default settings, scored in `gym-pusht`.

It needs `pip install gym-pusht`, and the demonstrations of Chi et al. (2023) as an .npz file of `state`, `action` and
`episode_ends`. They are written as a LeRobot dataset first, so the commands are those that a user would type.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gym_pusht.envs import PushTEnv

from tutee.data import lerobot_writer
from tutee.data.episodes import conform
from tutee.spaces import Actions, Observations, Spaces


def observed(simulator, state):
    """The simulator's own observation of a recorded state."""
    simulator.agent.position = state[:2].tolist()
    # An angle turns the block about its centre of mass, which moves it, so the angle comes first.
    simulator.block.angle, simulator.block.position = float(state[4]), state[2:4].tolist()
    for body in (simulator.agent, simulator.block):
        simulator.space.reindex_shapes_for_body(body)
    return simulator.get_obs()


def write_dataset(source, folder, kind):
    simulator, arrays = PushTEnv(obs_type=kind), np.load(source)
    simulator.reset(seed=0)
    episodes = []
    for states, actions in zip(
        *(np.split(arrays[x], arrays["episode_ends"][:-1]) for x in ("state", "action")), strict=True
    ):
        seen = [observed(simulator, state) for state in states]
        parts = {key: np.array([one[key] for one in seen]) for key in seen[0]}
        episodes.append({"observations": parts, "actions": actions, "rewards": np.zeros(len(actions))})
    actions = Actions.of(gymnasium.spaces.Box(0, 512, (2,)))
    spaces = Spaces(Observations.of(simulator.observation_space), actions, 1 / simulator.control_hz)
    folder.mkdir(parents=True)
    lerobot_writer.write(conform(episodes, spaces, str(source)), folder, "Push the T onto its target.")


def tutee(*words):
    """The command's JSON, its seconds, and its seconds of CPU."""
    began, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output([sys.executable, "-m", "tutee", *map(str, words), "--json"])
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return json.loads(printed), time.perf_counter() - began, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `tutee train`.")
    parser.add_argument("demonstrations", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/pusht"))
    parser.add_argument("--pixels", action="store_true", help="learn from 96 × 96 images, and not from keypoints")
    parser.add_argument("--methods", nargs="+", default=["flow", "bc"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=500)
    given, more = parser.parse_known_args()
    kind = "pixels_agent_pos" if given.pixels else "environment_state_agent_pos"
    if not (data := given.out / kind).exists():
        write_dataset(given.demonstrations, data, kind)
    for method in given.methods:
        for seed in given.seeds:
            run = given.out / f"{kind}-{method}-{seed}"
            _, seconds, cpu = tutee(
                "train", "logs", "--data", data, "--method", method, "--seed", seed, "--out", run, *more
            )
            task = "--task", "gym_pusht/PushT-v0", "--env-kwargs", f"obs_type={kind}"
            success = tutee("eval", run, *task, "--episodes", given.episodes)[0]["metrics"]["success"]["mean"]
            print(
                f"{method}, seed {seed}: {success:.1%} succeed, after {seconds:.0f} s ({cpu:.0f} s of CPU)", flush=True
            )


if __name__ == "__main__":
    main()
