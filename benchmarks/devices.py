"""Each way of teaching on the CPU and on a GPU: ``python benchmarks/devices.py [NAME...]``."""

import sys
import tempfile

import tutee

RUNS = {
    "toss": ("toss", {}),
    "toss, wide": ("toss", {"hidden": (512, 512), "learning_rate": 5e-4}),
    "reach": ("reach", {}),
    "walk": ("walk", {}),
    "lift": ("lift", {}),
    "tabletop": ("tabletop", {}),
    "obstacle": ("obstacle", {}),
    "navigate": ("navigate", {}),
    "distill": ("toss", {"method": "distill"}),
}

for name in sys.argv[1:] or RUNS:
    task, settings = RUNS[name]
    for device in ("cpu", "gpu"):
        with tempfile.TemporaryDirectory() as out:
            run = tutee.train(task, device=device, out=out, report=False, progress=False, **settings)
            metric, score = next(iter(run.evaluation.metrics.items()))
            times = ", ".join(f"{phase} {seconds:.1f} s" for phase, seconds in run.record.seconds.items())
            print(f"{name:12} {device}  {times}; {metric} {score}", flush=True)
