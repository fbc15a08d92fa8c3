"""A guard's QP in Numba, by Goldfarb and Idnani's dual method. It gives no gradients; for those see ``programs``.

XLA runs every small operation of a pivot as a kernel of its own, which makes it over ten times slower at this.
"""

import numpy as np

from tutee.arrays import Array
from tutee.compiling import compiled

TOLERANCE = 1e-11


def workspace(actions: int) -> tuple[Array, Array]:
    """The scratch arrays that :func:`nearest_action` needs for so many actions."""
    return np.zeros((3, actions + 2, actions + 2)), np.zeros(actions + 2, np.int64)


@compiled
def nearest_action(table: Array, action: Array, work: Array, active: Array) -> bool:
    """Write the QP's solution to ``action``, (m,), and say whether there is one.

    ``table`` is flat, with m + 2 numbers to a row. Its first rows are (a, b) with ‖a‖ of 1 or 0, and z is the shortest
    vector with a · z ≥ b for each. Its last three begin with the wanted action, to which z is added, and its bounds.
    """
    size, width = len(action) + 1, len(action) + 2
    count, held, is_entering = len(table) // width - 3, 0, False
    # The active rows, and after them the entering one, are triangle.T @ basis, whose rows are orthonormal.
    basis, triangle, point, multipliers, rates = work[0], work[1], work[2, 0], work[2, 1], work[2, 2]
    for i in range(size):
        point[i] = 0
    for _ in range(5 * count):
        if not is_entering:
            active[held], multipliers[held] = _most_broken(table, count, point, size), 0
            if active[held] < 0:
                return _bounded(table, count * width, point, action)
        _orthogonalise(table, active, held, basis, triangle, size)
        # The entering row's multiplier grows until that row holds, or until another's multiplier falls to zero.
        free, leaving = triangle[held, held], held
        is_independent = held < size and free**2 > TOLERANCE
        step = -_slack(table, active[held], point, size) / free**2 if is_independent else np.inf
        for j in range(held - 1, -1, -1):
            rates[j] = triangle[j, held]
            for later in range(j + 1, held):
                rates[j] -= triangle[j, later] * rates[later]
            rates[j] /= triangle[j, j]
            if rates[j] > TOLERANCE and multipliers[j] / rates[j] < step:
                step, leaving = multipliers[j] / rates[j], j
        if step == np.inf:
            return False
        for i in range(size):
            point[i] += step * free * basis[held, i]
        for j in range(held):
            multipliers[j] -= step * rates[j]
        multipliers[held] += step
        is_entering = leaving < held
        for j in range(leaving, held):
            active[j], multipliers[j] = active[j + 1], multipliers[j + 1]
            _orthogonalise(table, active, j, basis, triangle, size)
        held += -1 if is_entering else 1
    return False


@compiled
def _slack(table: Array, row: int, point: Array, size: int) -> float:
    start = row * (size + 1)
    slack: float = -table[start + size]
    for i in range(size):
        slack += table[start + i] * point[i]
    return slack


@compiled
def _most_broken(table: Array, count: int, point: Array, size: int) -> int:
    """The row, or −1 if all hold to rounding."""
    worst, least = -1, 0.0
    for row in range(count):
        slack = _slack(table, row, point, size) + TOLERANCE * (1 + abs(table[row * (size + 1) + size]))
        if slack < least:
            worst, least = row, slack
    return worst


@compiled
def _orthogonalise(table: Array, active: Array, j: int, basis: Array, triangle: Array, size: int) -> None:
    """One step of modified Gram-Schmidt, for the row in place j."""
    for i in range(size):
        basis[j, i] = table[active[j] * (size + 1) + i]
    for earlier in range(j + 1):
        along = 0.0
        for i in range(size):
            along += basis[earlier, i] * basis[j, i]
        triangle[earlier, j] = along if earlier < j else np.sqrt(along)
        for i in range(size):
            if earlier < j:
                basis[j, i] -= along * basis[earlier, i]
            elif along > 0:
                basis[j, i] /= triangle[j, j]


@compiled
def _bounded(table: Array, start: int, point: Array, action: Array) -> bool:
    """Write the action, and say whether it is finite."""
    width = len(action) + 2
    for i in range(len(action)):
        moved = table[start + i] + point[i]
        if not np.isfinite(moved):
            return False
        action[i] = min(max(moved, table[start + width + i]), table[start + 2 * width + i])
    return True
