"""A real robot's logs as a task: there is nothing to simulate, so a policy is scored on episodes held out."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from msgspec import structs

from tutee.arrays import Array, Raw
from tutee.contracts import Evaluation
from tutee.data.columns import Columns
from tutee.data.dataset import action_order
from tutee.data.datasets import read_dataset
from tutee.data.episodes import Demonstrations, Episode, conform, naming, numbers
from tutee.errors import InputError
from tutee.figures import Figure, Metric, Table
from tutee.imitation.predictions import along, charts
from tutee.policy import Policy
from tutee.settings import setting
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment, Space
from tutee.spaces import Actions, Observation, Observations, Part, Spaces
from tutee.spaces.actions import UNBOUNDED

MOST_CHOICES = 16
"""Logged whole numbers that span more values than this are a quantity, such as a motor's command."""
STRETCHES = 10
"""Into how many stretches a lone episode is cut, so that some can be held out."""


class LogsTask(Columns, ControlTask):
    """Where the data declares no finite limits for an action, the policy keeps to the range that was logged."""

    data: Any = setting(None, "a LeRobot or Minari dataset, or robomimic, CSV or .npz files", path=True)
    held_out: float = setting(
        0.2, "the share of the episodes kept from training, to measure the error", above=0, high=0.9
    )

    discrete: bool | None = setting(
        None,
        f"whether actions are choices (default: if they are declared so, or are integers of at most {MOST_CHOICES} "
        f"values)",
    )

    default_method = "flow"
    default_episodes = 10**6
    meanings = {
        "held-out error": Metric(
            "from the logged actions; 1 is half of an action's range",
            "half-ranges",
            "lower",
            "error of the mean action",
            (0, None),
        ),
        "error of the mean action": Metric(
            "a baseline that always gives the mean action", "half-ranges", limits=(0, None)
        ),
        "wrong choices": Metric(
            "steps at which the policy differs from the log", "", "lower", "wrong with the commonest choice", share=True
        ),
        "wrong with the commonest choice": Metric("a baseline that always makes that choice", share=True),
    }

    def environment(self, size: int, threads: int = 0) -> Environment:
        raise InputError("Logs have no simulator. Clone them with: tutee train logs --data PATH (and no --demos)")

    @functools.cached_property
    def whole(self) -> Demonstrations:
        """Every episode."""
        if self.data is None:
            raise InputError("Name the logs: --data PATH, a dataset's folder or file (in Python, arrays too).")
        dataset = read_dataset(self.data, "the logs", self)
        (raw, unread), name, seen = dataset.laid_out(), dataset.name, dataset.observation_space
        if not raw:
            raise InputError(f"There are no episodes in {name}.")
        observations = dataset.parts or Observations.of(_layout(raw[0].get("observations")) if seen is None else seen)
        limits = _limits(dataset.action_space, raw, name, self.discrete)
        spaces = Spaces(observations, structs.replace(limits, names=dataset.action_names), dataset.period)
        episodes = conform(raw, spaces, name, dataset.is_minari).episodes
        if len(episodes) == 1:
            (lone, actions), marks = episodes[0].pairs, episodes[0].interventions
            stretches = np.array_split(np.arange(len(actions)), STRETCHES)
            episodes = [
                Episode(lone.at(rows), actions[rows], interventions=None if marks is None else marks[rows])
                for rows in stretches
                if len(rows)
            ]
        if len(episodes) == 1:
            raise InputError(f"There is only one step in {name}, so nothing can be held out.")
        return Demonstrations(spaces, episodes, name, unread)

    def demonstrations(self) -> Demonstrations:
        """The episodes to train on. Those held out are evenly spread, and the same for every seed."""
        episodes = self.whole.episodes
        count = min(max(round(self.held_out * len(episodes)), 1), len(episodes) - 1)
        held = {len(episodes) - 1 - index * len(episodes) // count for index in range(count)}
        kept = [episode for index, episode in enumerate(episodes) if index not in held]
        return dataclasses.replace(self.whole, episodes=kept)

    def fingerprints(self) -> Mapping[str, str]:
        return {"dataset": self.whole.digest()}

    def _unseen(self, learned: object) -> list[tuple[Episode, Array]]:
        """The episodes that have steps which the policy was not trained on, each with the mask of those.

        That holds whatever the data and the share are now.
        """
        if not isinstance(learned, Policy):
            raise InputError(f"Logs score a policy, not a {type(learned).__name__}.")
        spaces, extras = self.whole.spaces, learned.extras
        # Another table may have the same columns in another order.
        order = action_order(spaces.actions.names, learned.spaces.actions.names)
        spaces.require(learned.spaces, "The policy")
        episodes = self.whole.selected(learned.spaces.observations).episodes
        episodes = [one._replace(actions=one.actions[:, order]) for one in episodes]
        wholes = set(extras.get("episodes", np.zeros(0)).tolist())
        if "rows" in extras or not wholes:
            known = np.isin(np.concatenate([one.row_checksums() for one in episodes]), extras.get("rows", []))
        else:
            known = _stretches_among(episodes, wholes, float(extras["observations.samples"]))
        pairs = zip(episodes, np.split(known, np.cumsum([len(one.actions) for one in episodes])[:-1]), strict=True)
        masks = [(one, ~is_known & one.imitated) for one, is_known in pairs if one.checksum() not in wholes]
        if not (unseen := [(one, rows) for one, rows in masks if rows.any()]):
            raise InputError(f"The policy was trained on every episode in {self.whole.name}, or on a copy of it.")
        return unseen

    def evaluate(self, learned: Any, episodes: int, seed: int) -> Evaluation:
        """For each episode, the root mean square error of its numbers in half-ranges, and the share of wrong
        choices.
        """
        scored = self._unseen(learned)[:episodes]
        unseen = [(one.actions[rows], along(learned, one.pairs[0]).actions[rows]) for one, rows in scored]
        limits = learned.spaces.actions
        typical, is_choice = learned.extras.get("mean_action", limits.physical(0.0)), np.array(limits.choices) > 0

        def misses(logged: Array, given: Array) -> Array:
            return np.asarray(np.where(is_choice, logged != given, np.square(logged - given)).mean(axis=0))

        own, plain = np.array([(misses(logged, given), misses(logged, typical)) for logged, given in unseen]).swapaxes(
            0, 1
        )
        samples, halves = dict[str, Array](), np.subtract(limits.high, limits.low)[~is_choice] / 2
        if not is_choice.all():
            errors = (np.sqrt((squares[:, ~is_choice] / halves**2).mean(axis=1)) for squares in (own, plain))
            samples |= dict(zip(("held-out error", "error of the mean action"), errors, strict=True))
        if is_choice.any():
            shares = (wrong[:, is_choice].mean(axis=1) for wrong in (own, plain))
            samples |= dict(zip(("wrong choices", "wrong with the commonest choice"), shares, strict=True))
        note = (
            "Errors are root mean squares in half-ranges" if limits.is_continuous else "Choices are counted as shares"
        )
        return Evaluation(
            len(unseen),
            samples,
            {"errors": np.asarray(np.where(is_choice, own, np.sqrt(own)))},
            f"{note}, on logged steps that training never saw. They do not show how the policy behaves once it is "
            f"in control.",
        )

    def figures(self, learned: Policy, evaluation: Evaluation) -> Sequence[Figure]:
        limits, errors = learned.spaces.actions, evaluation.details["errors"].mean(axis=0)
        rows = list(zip(limits.names or range(limits.width), limits.low, limits.high, errors.tolist(), strict=True))
        caption = "" if limits.is_continuous else "The error of a choice is the share of steps at which it is wrong."
        table = Table("Held-out error in each action's own units", ["action", "low", "high", "error"], rows, caption)
        return [table, *charts(learned, self._unseen(learned))]


def _stretches_among(episodes: Sequence[Episode], checksums: set[int], rows: float) -> Array:
    """Which steps lie in the stretches of a lone episode that a policy knows only by their checksums and total rows."""
    seen = Observation.combine(np.concatenate, [episode.pairs[0] for episode in episodes])
    actions = np.concatenate([episode.actions for episode in episodes])
    known, size = np.zeros(len(actions), bool), int(rows // len(checksums))
    # The stretches differed in length by at most one, and the longer came first.
    for count, longer, length in itertools.product(range(STRETCHES), range(STRETCHES), (size, size + 1)):
        stretch = slice(count * size + longer, count * size + longer + length)
        known[stretch] |= longer <= count and Episode(seen.at(stretch), actions[stretch]).checksum() in checksums
    return known


def _layout(observations: Raw) -> Space:
    """The space of an episode's observations."""
    if isinstance(observations, Mapping):
        return gymnasium.spaces.Dict({key: _layout(values) for key, values in observations.items()})
    first = np.asarray(observations[0] if isinstance(observations, list | tuple) and observations else observations)
    shape = first.shape if isinstance(observations, list | tuple) else first.shape[1:]
    is_image = Part.holding((), shape, first.dtype).image
    return gymnasium.spaces.Box(0, 255, shape, np.uint8) if is_image else gymnasium.spaces.Box(-np.inf, np.inf, shape)


def _limits(declared: Any, raw: Sequence[Mapping[str, Raw]], name: str, discrete: bool | None) -> Actions:
    """The declared limits where they are finite, and elsewhere the range that was logged."""
    if declared is not None and not isinstance(declared, gymnasium.spaces.Box):
        return Actions.of(declared)
    if declared is None and isinstance(first := raw[0].get("actions"), Mapping):
        own = {key: _limits(None, [{"actions": x["actions"][key]} for x in raw], name, discrete).space for key in first}
        return Actions.of(gymnasium.spaces.Dict(own))
    logged: list[Array] = []
    for index, episode in enumerate(raw):
        with naming(name, index):
            logged.append(numbers("actions", episode))
    shape = logged[0].shape[1:] if declared is None else declared.shape
    # Episodes of another shape, and empty ones, are refused later by name.
    values = np.concatenate([one for one in logged if one.shape[1:] == shape and len(one)] or [np.zeros((1, *shape))])
    low, counts = values.min(axis=0), np.ptp(values, axis=0) + 1
    is_whole = declared is None and all(np.asarray(one["actions"]).dtype.kind in "iub" for one in raw)
    if discrete or (discrete is None and is_whole and counts.max() <= MOST_CHOICES):
        if (values != values.round()).any() or counts.max() > 1000:
            raise InputError(f"The actions in {name} are not choices: whole numbers of at most 1,000 values.")
        kind = gymnasium.spaces.MultiDiscrete if shape else gymnasium.spaces.Discrete
        return Actions.of(kind(counts.astype(int)[()], start=low.astype(int)[()]))
    # An action that never varies still needs a range.
    margin = (np.ptp(values, axis=0) == 0) * 1e-4 * (1 + np.abs(values[0]))
    low, high = values.min(axis=0) - margin, values.max(axis=0) + margin
    if declared is not None:
        low, high = (
            np.where(np.abs(x) < np.float64(UNBOUNDED), x, seen)
            for x, seen in ((declared.low, low), (declared.high, high))
        )
    return Actions.box(low, high)
