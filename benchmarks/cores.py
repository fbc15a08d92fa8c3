"""How training gains from more cores, on Linux: ``python benchmarks/cores.py [NAME...]``.

Each run is a fresh process that is held to so many cores. Times are seconds of training, without compiling.
"""

import functools
import os
import subprocess
import sys
import tempfile

import tutee

RUNS = {
    "toss": "toss",
    "walk": "walk --steps 400000",
    "Ant": "Ant-v5 --steps 100000 --rollout 128 --epochs 5 --hidden 128,128",
    "HalfCheetah, sac": "HalfCheetah-v5 --method sac --steps 10000",
}

cores = sorted(os.sched_getaffinity(0))
for name in sys.argv[1:] or RUNS:
    times = {}
    for count in (1 << power for power in range(len(cores).bit_length())):
        with tempfile.TemporaryDirectory() as out:
            words = [sys.executable, "-m", "tutee", "train", *RUNS[name].split(), "--out", out, "--no-report"]
            hold = functools.partial(os.sched_setaffinity, 0, cores[:count])
            subprocess.run([*words, "--episodes", "1"], check=True, capture_output=True, preexec_fn=hold)
            times[count] = tutee.Run(out).record.seconds["training"]
    print(f"{name:17}", "; ".join(f"{count}: {seconds:.1f}" for count, seconds in times.items()), flush=True)
