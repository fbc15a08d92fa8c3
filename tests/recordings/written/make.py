"""Writes the small datasets beside this file, each through its format's own library.

Those libraries need PyTorch, so run this in an environment of their own:

    python make.py lerobot-3.0    # with lerobot[dataset]==0.6.1
    python make.py lerobot-2.1    # with lerobot==0.3.3
    python make.py robomimic      # with robomimic==0.3.0

Every value is a function of its episode and its step, which the tests compute again.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np

HERE = Path(__file__).resolve().parent
LENGTHS, FPS = (12, 9, 14), 30
JOINTS = ["shoulder.pos", "gripper.pos"]


def state(episode, step):
    return np.array([episode + 0.1 * step, np.cos(step)], np.float32)


def action(episode, step):
    return state(episode, step + 1)


def frame(episode, step, height, width):
    """A grey that counts the steps, with a red left half in episode 0, a green one in 1 and a blue one in 2."""
    pixels = np.full((height, width, 3), 20 + 16 * step, np.uint8)
    pixels[:, : width // 2] = 200 * np.eye(3)[episode]
    return pixels


def lerobot(folder):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    axes = ["height", "width", "channels"]
    features = {
        "action": {"dtype": "float32", "shape": (2,), "names": JOINTS},
        "observation.state": {"dtype": "float32", "shape": (2,), "names": JOINTS},
        "observation.force": {"dtype": "float32", "shape": (1,), "names": None},
        "observation.images.top": {"dtype": "video", "shape": (96, 128, 3), "names": axes},
        "observation.images.wrist": {"dtype": "image", "shape": (16, 24, 3), "names": axes},
        "next.reward": {"dtype": "float32", "shape": (1,), "names": None},
        "next.done": {"dtype": "bool", "shape": (1,), "names": None},
        "temperature": {"dtype": "float32", "shape": (1,), "names": None},
    }
    dataset = LeRobotDataset.create("tutee/test", FPS, features, root=folder, video_backend="pyav")
    is_joined = hasattr(dataset, "finalize")
    for episode, length in enumerate(LENGTHS):
        for step in range(length):
            row = {
                "action": action(episode, step),
                "observation.state": state(episode, step),
                "observation.force": np.float32([step**2]),
                "observation.images.top": frame(episode, step, 96, 128),
                "observation.images.wrist": frame(episode, step, 16, 24),
                "next.reward": np.float32([step == length - 1]),
                "next.done": np.array([step == length - 1]),
                "temperature": np.float32([20]),
            }
            dataset.add_frame(row | {"task": "count"}) if is_joined else dataset.add_frame(row, "count")
        dataset.save_episode()
        if is_joined and episode == 1:
            # A recording that is resumed goes on in new files.
            dataset.finalize()
            dataset = LeRobotDataset.resume("tutee/test", root=folder, video_backend="pyav")
    if is_joined:
        dataset.finalize()
    shutil.rmtree(folder / "images", ignore_errors=True)


def robomimic(folder):
    """Its script dataset_states_to_obs writes the file, replaying states in a stand-in for the simulator."""
    import h5py

    # Only its learners need these.
    sys.modules.update({name: mock.Mock() for name in ("robomimic.algo", "robomimic.utils.log_utils")})
    from robomimic.envs.env_base import EnvBase
    from robomimic.scripts import dataset_states_to_obs as script
    from robomimic.utils.file_utils import create_hdf5_filter_key

    about = {"env_name": "Count", "type": 2, "env_kwargs": {"control_freq": FPS}}
    now = []

    def place(given):
        now[:] = episode, step = given["states"].tolist()
        return {"joints": state(episode, step), "top_image": frame(episode % 3, step, 16, 24)}

    simulator = mock.Mock(EnvBase, reset_to=place, serialize=lambda: about)
    simulator.step = lambda _: (place({"states": np.add(now, [0, 1])}), None, None, None)
    simulator.is_success = lambda: {"task": now[0] != 1 and now[1] >= 3}
    simulator.get_reward = lambda: float(simulator.is_success()["task"])
    states = HERE / "states.hdf5"
    with h5py.File(states, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps(about)
        # Eleven, since demo_10 comes before demo_2 in the alphabet.
        for episode in range(11):
            group = file.create_group(f"data/demo_{episode}")
            group["states"] = [[episode, step] for step in range(5)]
            group["actions"] = [action(episode, step) for step in range(5)]
            group.attrs["num_samples"] = 5
    create_hdf5_filter_key(states, ["demo_10", "demo_2"], "valid")
    options = dict.fromkeys(["n", "camera_names", "camera_height", "camera_width", "shaped", "copy_rewards"])
    options |= {"copy_dones": False, "exclude_next_obs": False, "done_mode": 0, "compress": False}
    with mock.patch.object(script.EnvUtils, "create_env_for_data_processing", return_value=simulator):
        script.dataset_states_to_obs(argparse.Namespace(dataset=states, output_name="robomimic.hdf5", **options))
    states.unlink()
    shutil.make_archive(folder, "zip", HERE, "robomimic.hdf5")
    (HERE / "robomimic.hdf5").unlink()


if __name__ == "__main__":
    shutil.rmtree(HERE / sys.argv[1], ignore_errors=True)
    (robomimic if sys.argv[1] == "robomimic" else lerobot)(HERE / sys.argv[1])
