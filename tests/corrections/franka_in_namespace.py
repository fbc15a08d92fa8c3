"""Drives franky-sim with the Franka driver. test_franka.py runs it in a network namespace with only loopback."""

import socket
import subprocess
import sys
import time

import numpy as np

from tutee import InputError, RunError
from tutee.corrections import Franka, Limits
from tutee.corrections.arms.guard import Guard

ADDRESS = "127.0.0.1"
# franky-sim binds UDP on every interface.
assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run where there is only loopback"


def connect(server):
    for _ in range(240):
        assert server.poll() is None
        try:
            return Franka(ADDRESS, realtime=False)
        except InputError:
            time.sleep(0.5)
    raise TimeoutError


def follow(guard, target):
    for _ in range(3000):
        guard.arm.wait(0.02)
        error = np.abs(guard.read().pose - target)
        # The simulator's joints have friction, which a soft spring does not wholly overcome.
        if error[:3].max() < 0.025 and error[3:].max() < 0.15:
            return
        guard.command(target)
    raise AssertionError(f"still {error} from the target")


def main():
    try:
        Franka(ADDRESS, realtime=False)
    except InputError as error:
        assert "No Franka answers" in str(error)
    else:
        raise AssertionError("nothing was listening")

    server = subprocess.Popen([sys.executable, "-m", "franky_sim.run_server", "-s", "mujoco", "--hostname", ADDRESS])
    try:
        # A busy test machine may stall this process, which the usual limits would rightly take for a fault.
        arm, patient = connect(server), Limits(watchdog=20, runaway=100)
        try:
            with Guard(arm, patient) as guard:
                start = guard.read().pose
                print("start", start.round(3))
                assert not arm._robot.is_in_control and np.abs(start[3:5]).max() < 0.5
                follow(guard, start + np.array([0.06, 0.1, -0.08, 0.3, 0.0, 0.0]))
                assert arm._robot.is_in_control
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            assert not arm._robot.is_in_control
        print("moved, and stopped at Ctrl-C")

        del guard, arm
        arm = connect(server)
        with Guard(arm, patient) as guard:
            guard.command(guard.read().pose)
            guard.limits = Limits()
            for _ in range(600):
                time.sleep(0.1)
                if not arm._robot.is_in_control:
                    break
            assert not arm._robot.is_in_control
            try:
                guard.read()
            except RunError as error:
                print(error)
    finally:
        server.kill()
        server.wait()


main()
