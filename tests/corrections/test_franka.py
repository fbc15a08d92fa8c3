import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.mark.slow
def test_the_driver_moves_and_stops_a_simulated_franka():
    if not all(map(importlib.util.find_spec, ("franky", "franky_sim"))):
        pytest.skip("franky-control and franky-sim are not installed")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    script = Path(__file__).with_name("franka_in_namespace.py")
    outcome = subprocess.run([*ISOLATED, sys.executable, script], capture_output=True, text=True, timeout=600)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert "stopped at Ctrl-C" in outcome.stdout and "watchdog stopped the arm" in outcome.stdout
