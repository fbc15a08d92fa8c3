"""Writes the stored runs beside this file: ``python tests/core/stored/make.py [NAME...]``.

They stand for the runs that users keep. So once a version is released, its runs are never made again: a failing
test means that the change has broken theirs too. Add a line below for each new task or method, and make only that.
"""

import contextlib
import json
import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import tutee
from tutee.runs.display import Display

HERE = Path(__file__).resolve().parent
DATASET = "demonstrations"
CAMERA = {"resolution": 16, "channels": (4,), "keypoints": 3, "hidden": (8,)}
ROLLOUTS = {"steps": 192, "environments": 4, "rollout": 16, "batch": 32, "epochs": 1}
TRAINED = "toss-ppo"
"""Trained in full, with its figures. Every other run is stopped after its first step, if it has a second."""

# A run is named TASK-METHOD. Between them they cover every task and every method.
RUNS = {
    TRAINED: {},
    "reach-ppo": ROLLOUTS | {"hidden": (8,), "randomize": True},
    "reach-sac": {"steps": 1500, "hidden": (8,), "batch": 16, "demo_episodes": 2, "buffer": 600},
    "logs-bc": {"data": DATASET, "steps": 150, "hidden": (8,), "batch": 16},
    "logs-flow": {"data": DATASET, "steps": 150, "hidden": (8,), "width": 8, "chunk": 4, "execute": 2, "batch": 16},
    "walk-ppo": ROLLOUTS | {"hidden": (8,)},
    "lift-sac": {"steps": 1500, "hidden": (8,), "batch": 16, "demo_episodes": 2, "buffer": 600},
    "tabletop-recurrent": {"steps": 60, "batch": 8, "hidden": (8,), "memory": 4},
    "tabletop-strol": {"steps": 150, "batch": 8, "hidden": (8,), "candidates": 8},
    "tabletop-e2e": {"steps": 150, "batch": 8, "hidden": (8,), "candidates": 8},
    "panda-gradient": {},
    "highway-one": {},
    "tabletop-mof": {},
    "tabletop-bayes": {},
    "quadrotor-foresee": {"particles": 100},
    "follow-fixed": {"particles": 100},
    "cartpole-fixed": {"learn_model": True, "steps": 3, "particles": 100},
    "obstacle-plan": {},
    "navigate-replay": {"steps": 3, "horizon": 2000},
    "navigate-qlearning": {"steps": 3, "horizon": 2000},
    "navigate-random-persist": {"steps": 3, "horizon": 2000},
    "navigate-random": {"steps": 3, "horizon": 2000},
    "navigate-alone": {"steps": 3, "horizon": 2000},
    "toss-distill": CAMERA | {"teacher": TRAINED, "steps": 96, "environments": 4, "reuse": 1},
    "toss-ppo-camera": CAMERA | ROLLOUTS,
    "toss-rcan": {"policy": "toss-distill", "steps": 768, "channels": (3, 4, 4)},
}


def arguments(name):
    """The task, the method and the settings of a run, for ``tutee.train`` in this folder."""
    task, _, method = name.partition("-")
    brief = {} if name == TRAINED else {"episodes": 2, "save_every": 1, "report": False}
    return {"task": task, "method": method} | brief | RUNS[name]


def outputs(run, onnx_file):
    """What a run's model does: its scores on two episodes and, for a policy, an action."""
    found = {name: estimate.mean for name, estimate in run.evaluate(episodes=2).metrics.items()}
    if run.exports:
        model = onnx.load(run.export(onnx_file))
        probe = np.linspace(0, 1, model.graph.input[0].type.tensor_type.shape.dim[1].dim_value, dtype=np.float32)
        given = {"observation": probe[None], "state": np.zeros((1, run.learned().state_size), np.float32)}
        found["action"] = ReferenceEvaluator(model).run(None, given)[0][0].tolist()
    return found


def check(name):
    """That a run in the working folder does what it did when it was stored, to within another machine's rounding."""
    found = outputs(tutee.Run(name), f"{name}.onnx")
    for metric, values in json.loads(Path(name, "outputs.json").read_text()).items():
        # This gate was stopped before it had a plan, so it searches at random, and today's search draws differently.
        if name == "navigate-replay" and metric != "success":
            continue
        # Over a whole episode, rounding grows: another version of JAX moves some scores by a thousandth.
        tolerance = {"rtol": 1e-4, "atol": 1e-5} if metric == "action" else {"rtol": 0.02, "atol": 1e-3}
        np.testing.assert_allclose(found[metric], values, **tolerance, err_msg=f"{metric} of {name}")


@contextlib.contextmanager
def whatever_its_audit(name):
    """With budgets this small, a controller may well fail its audit, which is no fault."""
    try:
        yield
    except tutee.RunError:
        if tutee.Run(name).record.status != "done":
            raise


def stop_at_once(display, done, total, *_):
    if done < total:
        signal.raise_signal(signal.SIGINT)


def make(name):
    shutil.rmtree(name, ignore_errors=True)
    stopping = contextlib.nullcontext() if name == TRAINED else mock.patch.object(Display, "advance", stop_at_once)
    with stopping, whatever_its_audit(name), contextlib.suppress(KeyboardInterrupt):
        tutee.train(**arguments(name), out=name, progress=False)
    record = Path(name, "run.json")
    record.write_text(record.read_text().replace(f"{HERE}/", ""))
    run = tutee.Run(name)
    Path(name, "outputs.json").write_text(json.dumps(outputs(run, f"{name}/policy.onnx")) + "\n")
    for extra in (".lock", "report.html", "policy.onnx", *["checkpoint.safetensors"] * (name == TRAINED)):
        Path(name, extra).unlink(missing_ok=True)
    print(f"{name}: {run.record.status} at {run.record.done:,} of {run.record.total:,}")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.chdir(HERE):
        if not Path(DATASET).exists():
            tutee.record("reach", episodes=5, out=DATASET)
        for name in sys.argv[1:] or RUNS:
            make(name)
