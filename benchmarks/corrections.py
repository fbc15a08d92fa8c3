"""Learning from corrections: python benchmarks/corrections.py [loop | untuned | people [TASK…]]

``loop`` times a learner's calls. ``untuned`` gives the regret on two problems that no default was chosen on. ``people``
gives the regret against three kinds of simulated people, on the table-top and on the task of `tutee new corrections`,
which was kept out of all tuning.
"""

import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import tutee
from tutee.corrections import Bayes, CorrectionTask, Learner, Prior
from tutee.statistics import estimate

HERE = Path(__file__).resolve()
UNTUNED = (f"{HERE.parents[1]}/examples/from_corrections.py:Filming", f"{HERE}:Wide")
CONDITIONS = ({}, {"noise": 0.5, "bias": 0.5}, {"prior": "uniform"}, {"change_after": 2})
LANDMARKS, WISHES = np.random.default_rng(0).uniform(-1, 1, (20, 10)), np.random.default_rng(1).uniform(-1, 1, (4, 20))


class Wide(CorrectionTask):
    """Ten times the table-top's features, in ten dimensions."""

    limit = (0.1,) * 10
    expected = Prior(WISHES)

    def features(self, state):
        return {f"near {number}": -jnp.linalg.norm(state - point) for number, point in enumerate(LANDMARKS)}

    def start(self, key):
        return jax.random.uniform(key, (10,), minval=-1)


def trained(task: str, method: str, **settings):
    with tempfile.TemporaryDirectory() as folder:
        return tutee.load(tutee.train(task, method, out=folder, episodes=1, report=False, progress=False, **settings))


def microseconds(call, rows) -> str:
    times = []
    for row in rows:
        began = time.perf_counter()
        call(*row)
        times.append(1e6 * (time.perf_counter() - began))
    return "{:6.0f} µs (99%: {:5.0f})".format(*np.percentile(times, [50, 99]))


def loop(*chosen: str) -> None:
    for name in chosen or ("tabletop", "highway", "panda"):
        for method in ("recurrent", "strol", "mof", "bayes"):
            # A call costs the same however well the network is trained.
            learner = trained(name, method, **({"steps": 1} if method in ("recurrent", "strol") else {}))
            episodes = learner.task.episodes(200, seed=0)
            rows = list(zip(episodes.states[:, 0], episodes.actions[:, 0], strict=True)) * 2
            line = f"{name:9} {method:10} update {microseconds(learner.update, rows)}"
            if "regret" in learner.task.evaluate(learner, 1, 0).samples:

                def both(state, correction, learner=learner):
                    learner.update(state, correction)
                    learner.plan(state + correction)

                both(*rows[0])
                line += f"   with a new plan {microseconds(both, rows)}"
            print(line, flush=True)


def untuned(*chosen: str) -> None:
    for name in chosen or UNTUNED:
        learners = {method: trained(name, method) for method in ("gradient", "strol", "recurrent")}
        task = learners["gradient"].task
        for condition in CONDITIONS:
            episodes = task.episodes(500, 1000, **condition)
            regrets = {method: task.score(one, episodes).metrics["regret"] for method, one in learners.items()}
            print(type(task).__name__, condition, *(f"  {method} {x}" for method, x in regrets.items()), flush=True)


def people(*chosen: str, seeds=(0, 1, 2), count=2000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tutee", "new", "corrections", f"{folder}/mine.py"]
        subprocess.run(command, check=True, capture_output=True)
        for name in chosen or ("tabletop", f"{folder}/mine.py:Handover"):
            rules = {
                "gradient": [trained(name, "gradient")],
                "--fallible 0": [trained(name, "recurrent", fallible=0)],
                "recurrent": [trained(name, "recurrent", seed=seed) for seed in seeds],
            }
            against_people(rules, count)


def filtered(task, person, episodes, off_prior):
    """The estimates of a filter that knows the people, and gives that chance to a wish off the prior."""
    if person is None:
        return Learner(task, Bayes(off_prior=off_prior).informed(task.problem)).estimates(episodes)
    rng, size = np.random.default_rng(0), 60 * len(task.problem.names)
    is_uniform = np.arange(size)[:, None] < off_prior * size
    wishes = np.where(is_uniform, task.expected.uniform(rng, size), task.expected.sample(rng, size))
    return person.posterior_means(episodes, wishes)


def against_people(rules, count):
    task = rules["gradient"][0].task
    learners = {name: [Learner(task, one.rule) for one in each] for name, each in rules.items()}
    kinds = {"greedy": None, "fallible": None}
    if task.problem.plans and task.problem.size == len(task.limit) == 3:
        kinds["lattice"] = runpy.run_path(str(HERE.with_name("lattice_person.py")))["LatticePerson"](task)
    for kind, person in kinds.items():
        for prior, truth in (("task", 0.0), ("uniform", 1.0)):
            if person:
                episodes = person.episodes(count, 1000, prior=prior)
            else:
                episodes = task.episodes(count, 1000, human=kind, prior=prior)
            found = {name: [one.estimates(episodes) for one in each] for name, each in learners.items()}
            if kind != "greedy" and len(task.problem.names) <= 4:
                for name, share in (("bayes", 0.5), ("bayes, told which prior", truth)):
                    found[name] = [filtered(task, person, episodes, share)]
            print(f"{type(task).__name__}, {kind} people, --prior {prior}")
            for name, each in found.items():
                scores = np.array([next(iter(task.metrics(episodes, thetas).values())) for thetas in each])
                print(f"  {name:26} {estimate(scores.mean(axis=0))}   by seed {scores.mean(axis=1)}", flush=True)


if __name__ == "__main__":
    for part in (loop, untuned, people):
        if sys.argv[1:2] in ([], [part.__name__]):
            part(*sys.argv[2:])
