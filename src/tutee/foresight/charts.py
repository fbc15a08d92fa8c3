"""A foresight task's part of the report: executed paths, the prediction's tube, and the measured risk."""

from collections.abc import Mapping

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation
from tutee.figures import BLUE, GREEN, GREY, ORANGE, RED, Chart, Figure, Line
from tutee.foresight.definition import Definition, Shape
from tutee.foresight.plane import ellipses, plane

MOST_DRAWN_STATES = 6


def figures(task: Definition, evaluation: Evaluation) -> list[Figure]:
    details = evaluation.details
    charts: list[Figure] = [paths(task, details), tube(task, details), *risks(task, details)]
    if np.isfinite(details["margins"]).any():
        charts.append(margins(task, details))
    return charts + components(task, details)


def of_simulation(task: Definition, details: Mapping[str, Array]) -> list[Figure]:
    """For a MuJoCo task, whose replay shows the paths."""
    times, charts = _executed_times(task, details["states"])[1:], list[Figure]()
    for key in (key for key in details if key.startswith("h ")):
        layers = [Line(times, row, colour=GREEN, faint=index > 0) for index, row in enumerate(details[key])]
        layers.append(Line(times[[0, -1]], [0, 0], colour=RED, dashed=True))
        caption = f"The first {len(details[key])} episodes, each with its own physics. Below zero it is broken."
        charts.append(Chart(f"Constraint: {key.split(' ', 2)[2]}", "time", "margin h", layers, caption))
    return charts + risks(task, details) + components(task, details)


def components(task: Definition, details: Mapping[str, Array]) -> list[Figure]:
    return [component(task, details, index) for index in range(min(len(task.states), MOST_DRAWN_STATES))]


def paths(task: Definition, details: Mapping[str, Array]) -> Chart:
    """Where the first episodes went."""
    states = details["states"]
    points = plane(task.position).points(states, _executed_times(task, states))
    lines = [Line(path[:, 0], path[:, 1], colour=GREEN, faint=index > 0) for index, path in enumerate(points)]
    caption = f"The first {len(states)} episodes, on the plant."
    return Chart("Executed paths", *_axes(task), [*task.scenery(), *lines], caption, equal=states.shape[2] > 1)


def tube(task: Definition, details: Mapping[str, Array]) -> Chart:
    """The audited prediction in the task's plane, over some of its particles."""
    times, view = _predicted_times(task, details), plane(task.position)
    centres, covariances = view.tube(details["mean"], details["covariance"], times)
    particles = view.points(details["particles"].transpose(1, 0, 2), times)
    shown = slice(None, None, -max(len(times) // 10, 1))
    layers: list[Shape] = [*task.scenery(), *ellipses(centres[shown], covariances[shown], "predicted 95%")]
    layers += [Line(path[:, 0], path[:, 1], "particles", colour=GREY, faint=True) for path in particles[:20]]
    layers.append(Line(centres[:, 0], centres[:, 1], "predicted mean", colour=BLUE))
    caption = f"From time {times[0]:.3g} of episode {details['audited'][0]:.0f}: the audited prediction with most risk."
    return Chart("Prediction tube", *_axes(task), layers, caption, equal=len(task.states) > 1)


def component(task: Definition, details: Mapping[str, Array], index: int) -> Chart:
    """One state's predicted band against the particles'."""
    times, name = _predicted_times(task, details), task.states[index]
    mean, sampled = details["mean"][:, index], details["sampled mean"][:, index]
    half, true = (2 * np.sqrt(np.abs(details[key][:, index, index])) for key in ("covariance", "sampled covariance"))
    layers = [Line(times, mean, "predicted ± 2σ", mean - half, mean + half, BLUE)]
    layers += [Line(times, sampled + side * true, "Monte Carlo ± 2σ", colour=ORANGE, dashed=True) for side in (-1, 1)]
    return Chart(f"Predicted {name}", "time", name, layers)


def risks(task: Definition, details: Mapping[str, Array]) -> list[Figure]:
    """The share of particles that break each constraint at each step; for a promise over the path, by then."""
    times, layers = _predicted_times(task, details), []
    for key in (key for key in details if key.startswith("risk ")):
        _, index, name = key.split(" ", 2)
        layers.append(Line(times[-len(details[key]) :], details[key], name))
        if np.isfinite(allowed := details[f"allowed {index}"][0]):
            layers.append(Line(times[[0, -1]], [allowed] * 2, "allowed", colour=RED, dashed=True))
    caption = "Measured by Monte Carlo under the model. It holds for the plant only as far as the model is right."
    return [Chart("Risk under the model", "time", "chance of breaking a constraint", layers, caption)] if layers else []


def margins(task: Definition, details: Mapping[str, Array]) -> Chart:
    """The margin of the policy's QP along the first episodes."""
    times = _executed_times(task, details["states"])[:-1]
    layers = [Line(times, row, colour=GREEN, faint=index > 0) for index, row in enumerate(details["margins"][:4])]
    layers.append(Line(times[[0, -1]], [0, 0], colour=RED, dashed=True))
    caption = "Below zero, no action within the bounds meets every barrier."
    return Chart("Feasibility of the QP", "time", "margin", layers, caption)


def _axes(task: Definition) -> tuple[str, str]:
    """The states' names, unless the task has a plane of its own."""
    if type(task).position is not Definition.position:
        return "x", "y"
    return (task.states[0], task.states[1]) if len(task.states) > 1 else ("time", task.states[0])


def _executed_times(task: Definition, states: Array) -> Array:
    return task.built.period / task.substeps * np.arange(states.shape[1])


def _predicted_times(task: Definition, details: Mapping[str, Array]) -> Array:
    return np.asarray(task.built.period * (details["audited"][1] + np.arange(len(details["mean"]))))
