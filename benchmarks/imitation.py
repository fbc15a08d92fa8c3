"""`flow` on `lift`, with default settings: from state, from two cameras, and after take-overs by a simulated person."""

import argparse
import tempfile
import time
from pathlib import Path

import tutee

EPISODES = 500


def trained(out, **settings):
    """The run, and the seconds of CPU that it took."""
    before = time.process_time()
    run = tutee.train("lift", "flow", out=out, episodes=1, report=False, progress=False, **settings)
    return run, time.process_time() - before


def success(run, episodes=EPISODES, **settings):
    return run.evaluate(episodes, **settings).metrics["success"].mean


def state(folder, **settings):
    run, cpu = trained(folder / "run", **settings)
    return f"{success(run):.1%} succeed, after {cpu:.0f} s of CPU"


def cameras(folder, **settings):
    run, cpu = trained(folder / "run", camera=True, **settings)
    blind = success(run, 100, scenery="blank")
    return f"{success(run):.1%} succeed, after {cpu:.0f} s of CPU; {blind:.1%} on blank frames"


def takeovers(folder, threads, **settings):
    """From fifteen demonstrations; then with ten take-overs, or else with ten more demonstrations."""
    first, more, corrected = (str(folder / name) for name in ("first", "more", "corrected"))
    person = {"scripted": True, "progress": False} | settings
    tutee.demonstrate("lift", out=first, episodes=15, **person)
    run, _ = trained(folder / "run", demos=first, threads=threads, **settings)
    person["seed"] += 1000
    tutee.demonstrate("lift", out=corrected, run=run, episodes=10, **person)
    tutee.demonstrate("lift", out=more, episodes=10, **person)
    later = [trained(f"{one}-run", demos=[first, one], threads=threads, **settings)[0] for one in (corrected, more)]
    failures = (1 - success(one) for one in (run, *later))
    return "{:.1%} fail; {:.1%} after ten take-overs; {:.1%} after ten more demonstrations".format(*failures)


def main():
    trials = {one.__name__: one for one in (state, cameras, takeovers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", nargs="+", choices=trials, default=list(trials))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--robot", help="an arm's URDF or MJCF, in place of the task's own")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    for name in given.trials:
        for seed in given.seeds:
            with tempfile.TemporaryDirectory() as folder:
                result = trials[name](Path(folder), seed=seed, robot=given.robot, threads=given.threads)
            print(f"{name}, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main()
