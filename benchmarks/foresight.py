"""A controller's calls, in CPU time on one core: ``python benchmarks/foresight.py``."""

import os
import time

os.environ.update(dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

import jax
import numpy as np
import psutil
from drone import Drone

from tutee import foresight
from tutee.tasks.cartpole import CartPole
from tutee.tasks.follow import Follow


def control():
    """A user's own loop around a controller, with the plant's time left out."""
    for task in (Follow(), CartPole(), Drone()):
        problem, plant = task.problem(), jax.jit(task.plant)
        interval = problem.period / task.substeps
        controller = foresight.Controller(problem, foresight.Tuning(**task.tuned_for("foresee")), interval=interval)
        began = time.process_time()
        controller(task.start(None))
        first, calls = time.process_time() - began, []
        for seed in range(5):
            controller.reset(seed)
            state = np.asarray(task.start(None), float)
            for step in range(task.length * task.substeps):
                began = time.process_time()
                action = controller(state)
                calls.append(time.process_time() - began)
                key = jax.random.key(1000 * seed + step // task.substeps)
                state = np.asarray(plant(state, action, step * interval, key))
        print(
            f"{type(task).__name__}: {interval / np.mean(calls):.1f}× real time; "
            f"first call {first:.1f} s, mean {1000 * np.mean(calls):.2f} ms, slowest {1000 * max(calls):.0f} ms, "
            f"99% within {1000 * np.quantile(calls, 0.99):.1f} ms; {psutil.Process().memory_info().rss / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    control()
