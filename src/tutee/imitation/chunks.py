"""Demonstrated actions as chunks, and the coordinates in which a flow learns them best."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.imitation.steps import Steps
from tutee.policy import Layer
from tutee.spaces import Actions

LEAST_CORRELATION = 0.9
"""An input that follows an action this closely is taken for its own position, as a joint's angle follows its target."""
LEAST_VARIANCE = 0.02
"""Whitening does not magnify directions that vary less than this, which may hold only noise."""
LEAST_SCALE = 1e-3


class Anchors(NamedTuple):
    """Which outputs are positions: output ``outputs[i]`` is about ``gains[i]`` times the input ``columns[i]``."""

    outputs: Array
    columns: Array
    gains: Array


def as_outputs(actions: Actions, physical: Array) -> Array:
    """The outputs that give these actions: each number in [−1, 1], and each choice as a row of −1 with one 1."""
    columns = [
        np.where(own[:, None] == np.arange(count), 1, -1) if count else own[:, None]
        for count, own in zip(actions.choices, actions.unit(physical).T, strict=True)
    ]
    return np.hstack(columns).astype(np.float32)


def find_anchors(actions: Actions, outputs: Array, inputs: Array) -> Anchors:
    """For each continuous output, the input that follows it most closely, if any does. No unit matters."""
    spreads = [np.maximum(one.std(axis=0, dtype=float), 1e-9) for one in (outputs, inputs)]
    covariances = (outputs - outputs.mean(axis=0, dtype=float)).T @ (inputs - inputs.mean(axis=0, dtype=float))
    correlations = covariances / len(inputs) / np.outer(*spreads)
    (found,) = np.nonzero(actions.is_number & (np.abs(correlations).max(axis=1, initial=0) > LEAST_CORRELATION))
    columns = np.array([np.abs(correlations[index]).argmax() for index in found], int)
    return Anchors(found, columns, np.sign(correlations[found, columns]) * spreads[0][found] / spreads[1][columns])


def origin(anchors: Anchors, outputs: Array, inputs: Array) -> Layer:
    """From standardised inputs to the outputs that would hold the robot still; for other actions, to their mean."""
    weight = np.zeros((inputs.shape[1], outputs.shape[1]), np.float32)
    weight[anchors.columns, anchors.outputs] = anchors.gains
    return Layer(weight, (outputs - inputs @ weight).mean(axis=0, dtype=float).astype(np.float32))


def chunk_rows(steps: Steps, rows: Array, horizon: int) -> Array:
    """The rows of the chunk that begins at each of ``rows``. An episode's last action stands in for those after it."""
    return np.asarray(np.minimum(rows[..., None] + np.arange(horizon), steps.last[rows][..., None]))


def scales(steps: Steps, outputs: Array, origins: Array, horizon: int) -> Array:
    """How far each output lies from its origin, at each place in a chunk; (horizon, size).

    The first actions lie nearest, so dividing by this has them learned most finely.
    """
    rows = chunk_rows(steps, np.arange(len(outputs)), horizon)
    squares = [np.square(outputs[own] - origins).mean(axis=0, dtype=float) for own in rows.T]
    return np.asarray(np.maximum(np.sqrt(squares), LEAST_SCALE), np.float32)


def whitening(inputs: Array) -> Array:
    """The symmetric matrix that decorrelates standardised inputs. It brings out differences, such as hand − object."""
    variances, axes = np.linalg.eigh(inputs.T.astype(float) @ inputs / len(inputs))
    return np.asarray(1.5 * (axes / np.sqrt(np.maximum(variances, 0) + LEAST_VARIANCE)) @ axes.T, np.float32)
