"""The peers' side of ``foresight_race.py``, in their own interpreter."""

import json
import os
import sys
import warnings

# As cbfpy recommends.
os.environ.update(JAX_ENABLE_X64="1", XLA_FLAGS="--xla_cpu_multi_thread_eigen=false", OPENBLAS_NUM_THREADS="1")
warnings.simplefilter("ignore")

import foresight_problems as problems  # noqa: E402
import numpy as np  # noqa: E402

QUIET = {"ipopt.print_level": 0, "ipopt.sb": "yes", "print_time": False}


def guard(robot):
    """cbfpy's seconds and actions with each of its solvers, from NumPy to NumPy."""
    import cbfpy

    robot = problems.GUARDS[robot]
    members = {"f": lambda _, x: robot.drift(x), "g": lambda _, x: robot.gain(x)}
    members |= {f"h_{robot.degree}": lambda _, x: robot.barriers(x)}
    members |= dict.fromkeys(("alpha", "alpha_2"), lambda _, h: robot.rate * h)
    config, limits = type("Config", (cbfpy.CBFConfig,), members), np.full(robot.actions, robot.limit)
    solvers = {
        "default": {},
        "qpax, hard": {"relax_qp": False},
        "elastiqp": {"backend": "elastiqp", "solver_tol": 1e-5},
    }

    def timed(options):
        barrier = cbfpy.CBF.from_config(config(robot.states, robot.actions, -limits, limits, **options))
        cases = problems.guard_cases(robot)
        seconds, actions = problems.median_seconds(lambda x, u: np.asarray(barrier.safety_filter(x, u)), cases)
        return seconds, actions.tolist()

    return {name: timed(options) for name, options in solvers.items()}


def plan(risks):
    """CasADi with IPOPT plans for the mean, around an obstacle that is widened until the risk is the one given.

    The time is that of building and solving once. Finding the width is left out of it.
    """
    import casadi

    def solved(start, backoff):
        opti = casadi.Opti()
        x, u = opti.variable(4, problems.STEPS + 1), opti.variable(2, problems.STEPS)
        rates = casadi.vertcat(x[3, :-1] * casadi.cos(x[2, :-1]), x[3, :-1] * casadi.sin(x[2, :-1]), u[1, :], u[0, :])
        opti.subject_to([x[:, 0] == start, x[:, 1:] == x[:, :-1] + 1.5 * problems.PERIOD * rates])
        opti.subject_to(casadi.sum1((x[:2, 1:] - problems.CENTRE) ** 2) >= (problems.RADIUS + backoff) ** 2)
        opti.subject_to(opti.bounded(-problems.LIMIT, u, problems.LIMIT))
        opti.minimize(100 * casadi.sumsqr(x[:2, :] - problems.GOAL) + casadi.sumsqr(u))
        opti.solver("ipopt", QUIET)
        return opti.solve().value(u).T

    cases = []
    for start, risk in zip(problems.CAR_STARTS, risks, strict=True):
        low, high = 0.0, 0.4
        for _ in range(8):
            middle = (low + high) / 2
            is_safer = problems.car_outcome(start, solved(start, middle), 20_000)[1] < risk
            low, high = (low, middle) if is_safer else (middle, high)
        cases.append((start, (low + high) / 2))
    seconds, plans = problems.median_seconds(solved, cases, 3)
    return {"seconds": seconds, "plans": plans.tolist()}


def control(backoffs, seeds):
    """do-mpc controls the crane's mean, inside a swing that is narrowed by each back-off."""
    import casadi
    import do_mpc

    crane, model = problems.Crane(), do_mpc.model.Model("discrete")
    x, u = model.set_variable("_x", "x", (4, 1)), model.set_variable("_u", "u")
    model.set_rhs("x", casadi.vertcat(*crane.mean(x, u, casadi)))
    model.setup()

    def carried(backoff):
        mpc, x = do_mpc.controller.MPC(model), model.x["x"]
        mpc.set_param(n_horizon=crane.horizon, t_step=crane.period, store_full_solution=False, nlpsol_opts=QUIET)
        mpc.set_objective(mterm=casadi.DM(0), lterm=(x[0] - crane.goal) ** 2)
        mpc.set_rterm(u=1e-4)
        mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = -crane.limit, crane.limit
        # The limit is soft, since a gust can put it out of reach.
        for side in (-1, 1):
            mpc.set_nl_cons(f"swing{side + 1}", side * x[2], crane.swing - backoff, True, penalty_term_cons=1e4)
        mpc.setup()

        def begin(seed):
            mpc.reset_history()
            mpc.x0, mpc.u0 = np.zeros(4), np.zeros(1)
            mpc.set_initial_guess()

        cost, risk, calls = crane.carry(begin, mpc.make_step, seeds)
        return cost, risk, calls.mean(0).tolist()

    return {"results": [carried(backoff) for backoff in backoffs]}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    print(json.dumps({"guard": guard, "plan": plan, "control": control}[request.pop("race")](**request)))
