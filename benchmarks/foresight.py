"""Foresight's speed, in CPU time on one core.

python benchmarks/foresight.py [gradient] [scaling] [control] [calls] [commands]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from drone import Drone

from tutee import foresight
from tutee.tasks.cartpole import CartPole
from tutee.tasks.follow import Follow


def milliseconds(function, *arguments, seconds=0.5):
    """For one call, once compiled."""
    jax.block_until_ready(function(*arguments))
    calls, began = 0, time.process_time()
    while (spent := time.process_time() - began) < seconds:
        jax.block_until_ready(function(*arguments))
        calls += 1
    return 1000 * spent / calls


def gradient():
    problem = CartPole().problem()
    parameters = foresight.Controller(problem).parameters

    def timed(predictor):
        cost = jax.value_and_grad(lambda at, x: foresight.predict(problem, x, at, predictor=predictor).cost)
        return milliseconds(jax.jit(cost), parameters, np.array([0, 0, 1.0, 0]), seconds=1)

    ours, particles = timed(None), timed(foresight.MonteCarlo(300))
    print(f"cart-pole gradient, horizon 30: {ours:.2f} ms; 300 particles {particles:.1f} ms; {particles / ours:.0f}×")


def scaling():
    for size, steps in ((4, 30), (4, 300), (12, 30), (12, 300), (48, 30)):
        coupling = np.random.default_rng(0).normal(size=(size, size)) / size**0.5

        def spread(weights, size=size, steps=steps):
            def transition(x):
                return 0.95 * x + 0.05 * jnp.tanh(weights @ x), 1e-4 * (1 + x**2)

            return jnp.trace(
                foresight.propagate(transition, jnp.ones(size), jnp.zeros((size, size)), steps).covariance[-1]
            )

        value, slope = (milliseconds(jax.jit(one), coupling) for one in (spread, jax.grad(spread)))
        print(f"{size} states, {steps} steps: prediction {value:.2f} ms, gradient {slope:.2f} ms")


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


def calls():
    for count in (500, 100_000):
        states = np.random.default_rng(0).normal(size=(count, 5))
        following = np.array(jax.vmap(CartPole().dynamics)(states[:, :4], states[:, 4:], states[:, 0])[0])
        data = foresight.Transitions(states[:, :4], states[:, 4:], following)
        fitting = milliseconds(foresight.GaussianProcess.fit, data, seconds=1e-3)
        print(f"a Gaussian process on {count:,} transitions: {fitting:.0f} ms")


def commands():
    """Each task's whole command, report included, with an empty cache and again."""
    for task in ("cartpole", "follow", "obstacle", "quadrotor", f"{Path(__file__).with_name('drone.py')}:Drone"):
        with tempfile.TemporaryDirectory() as folder:
            seconds = []
            for name in ("cold", "warm"):
                command = [sys.executable, "-m", "tutee", "train", task, "--seed", "1", "--out", f"{folder}/{name}"]
                began = sum(os.times()[2:4])
                subprocess.run(
                    command, env=os.environ | {"TUTEE_CACHE": f"{folder}/cache"}, capture_output=True, check=True
                )
                seconds.append(f"{sum(os.times()[2:4]) - began:.1f} s {name}")
        print(f"tutee train {Path(task).name}: {', '.join(seconds)}")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    parts = {part.__name__: part for part in (gradient, scaling, control, calls, commands)}
    for name in sys.argv[1:] or parts:
        parts[name]()
