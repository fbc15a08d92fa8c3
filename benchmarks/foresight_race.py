"""Foresight by the clock: against cbfpy, CasADi and do-mpc, and against a deadline. Run it on an idle machine.

python benchmarks/foresight_race.py [guard] [plan] [control] [deadline]
"""

import os
import sys
import time
import warnings

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

import foresight_problems as problems
import jax.numpy as jnp
import numpy as np
import peers

from tutee import foresight
from tutee.tasks.obstacle import Obstacle


def peer(race, **request):
    return peers.ask(
        peers.interpreter("control", ["casadi", "do-mpc", "cbfpy[elastiqp]"]), "foresight_peer.py", race=race, **request
    )


def shown(seconds, unit="ms"):
    clock, cpu = np.multiply(seconds, {"ms": 1e3, "µs": 1e6}[unit])
    return f"{clock:.3g} {unit} ({cpu:.3g} of CPU)"


def guard():
    """One safe action, from NumPy to NumPy."""
    for name, robot in problems.GUARDS.items():
        seconds, actions = guarded(robot)
        print(f"guard, {name}: tutee {shown(seconds, 'µs')}")
        for solver, (theirs, found) in peer("guard", robot=name).items():
            gap = np.abs(actions - found).max()
            print(f"  cbfpy ({solver}) {shown(theirs, 'µs')}; actions within {gap:.0e}")


def guarded(robot):
    barrier = foresight.BarrierQP(
        lambda x, t: robot.drift(x),
        lambda x, t: robot.gain(x),
        lambda x, t: robot.barriers(x),
        bounds=(-robot.limit, robot.limit),
        rates=robot.rate,
        relative_degree=robot.degree,
    )
    safe = barrier.guard(lambda nominal: nominal)
    return problems.median_seconds(lambda x, u: safe(u, x), problems.guard_cases(robot))


def plan():
    """The obstacle's plan from three starts. Plain Monte Carlo scores both sides."""
    problem, starts = Obstacle().problem(), problems.CAR_STARTS
    seconds, plans = problems.median_seconds(
        lambda start: foresight.optimise_trajectory(problem, start).parameters, [(one,) for one in starts], 3
    )
    ours = np.array(list(map(problems.car_outcome, starts, plans)))
    found = peer("plan", risks=ours[:, 1].tolist())
    theirs = np.array(list(map(problems.car_outcome, starts, found["plans"])))
    for name, took, (cost, risk) in (
        ("tutee, again, with its audit", seconds, ours.mean(0)),
        ("CasADi, given its back-off", found["seconds"], theirs.mean(0)),
    ):
        print(f"plan, {name}: {shown(took)}, cost {cost:.1f}, risk {risk:.4f} at the worst step")


def crane_problem(crane, probability=0.95):
    """The policy chooses how far the load should lean, and holds it there."""

    def policy(gains, x, t):
        angle = -gains["lean"] * jnp.tanh(gains["pull"] * (crane.target(t) - x[0]) - gains["brake"] * x[1])
        push = -9.8 * angle + gains["stiff"] * (x[2] - angle) + gains["steady"] * x[3]
        return jnp.clip(push, -crane.limit, crane.limit)

    ranges = {"lean": (0.05, 0, 0.2), "pull": (2, 0.3, 20), "brake": (4, 0.5, 40), "stiff": (10, 1, 40)}
    return foresight.Problem(
        lambda x, u, t: (jnp.array(crane.mean(x, u, jnp)), jnp.array(crane.variances(x, u))),
        policy,
        lambda x, u, t: (x[0] - crane.target(t)) ** 2,
        [foresight.Constraint(lambda x, t: jnp.array([crane.swing - x[2], crane.swing + x[2]]), probability)],
        horizon=crane.horizon,
        period=crane.period,
        parameters={name: foresight.Positive(*one) for name, one in (ranges | {"steady": (4, 1, 10)}).items()},
    )


def control():
    """The crane in the same gusts. The risk is the share of steps that swing too far."""
    crane, seeds, backoffs = problems.Crane(), list(range(100, 120)), [0.003, 0.006, 0.009, 0.012]
    for probability in (0.95, 0.8, 0.6):
        controller = foresight.Controller(crane_problem(crane, probability))
        controller.prepare(np.zeros(4))
        cost, risk, calls = crane.carry(controller.reset, controller, seeds)
        print(f"control, tutee at {probability}: cost {cost:.3f}, risk {risk:.4f}, {shown(calls.mean(0))} a call")
    results = peer("control", backoffs=backoffs, seeds=seeds)["results"]
    for backoff, (cost, risk, seconds) in zip(backoffs, results, strict=True):
        print(f"  do-mpc, {backoff} rad back: cost {cost:.3f}, risk {risk:.4f}, {shown(seconds)} a call")


class Shuttle(problems.Crane):
    """A small crane at 100 Hz, whose goal changes sides every three seconds."""

    rope, goal, period, horizon, steps = 0.5, 0.6, 0.01, 100, 900

    def target(self, t):
        return self.goal * (1 - 2 * (t // 3 % 2))


def deadline():
    """Two episodes of 9 s in real time, and the same gusts with no deadline and no clock."""
    crane, seeds = Shuttle(), [100, 101]
    problem, tick, calls, delays, ages = crane_problem(crane), 0.0, [], [], []
    timed, free = foresight.Controller(problem, foresight.Tuning(deadline=crane.period)), foresight.Controller(problem)
    for controller in (free, timed):
        controller.prepare(np.zeros(4))

    def on_the_tick(state):
        nonlocal tick
        tick = max(tick + crane.period, time.perf_counter())
        time.sleep(max(tick - time.perf_counter(), 0))
        began, action = time.perf_counter(), timed(state)
        calls.append(time.perf_counter() - began)
        delays.append(time.perf_counter() - tick)
        ages.append(timed.info.age)
        return action

    cost, risk, _ = crane.carry(timed.reset, on_the_tick, seeds)
    free_cost, free_risk, free_calls = crane.carry(free.reset, free, seeds)
    for name, (spent, share, took) in {
        "10 ms": (cost, risk, calls),
        "none": (free_cost, free_risk, free_calls[:, 0]),
    }.items():
        print(
            f"deadline {name}: {np.mean(np.array(took) > crane.period):.2%} of {len(took)} calls outlast 10 ms; median "
            f"{1000 * np.median(took):.2f} ms, slowest {1000 * max(took):.1f} ms; cost {spent:.4f}, risk {share:.4f}"
        )
    print(f"  counted from the tick, with the time to wake: {np.mean(np.array(delays) > crane.period):.2%}")
    print(f"  the parameters' age: mean {1000 * np.mean(ages):.0f} ms, most {1000 * max(ages):.0f} ms")


if __name__ == "__main__":
    # A gust can leave no feasible gains for a moment. The measured risk tells what came of it.
    warnings.filterwarnings("ignore", "The best parameters")
    parts = {part.__name__: part for part in (guard, plan, control, deadline)}
    for name in sys.argv[1:] or parts:
        parts[name]()
