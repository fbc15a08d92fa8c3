"""A real robot's logs as a task: there is nothing to simulate, so a policy is scored on episodes held out."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from tutee.contracts import Array, Evaluation
from tutee.errors import InputError
from tutee.figures import Chart, Figure, Line, Table
from tutee.policy import Policy
from tutee.settings import setting
from tutee.sim.control import ControlTask
from tutee.sim.datasets import read_dataset
from tutee.sim.demonstrations import Demonstrations, Episode, conform, naming, numbers, require_continuous
from tutee.sim.environment import Environment
from tutee.spaces import UNBOUNDED, Actions, Observations, Spaces

STRETCHES = 10
"""Into how many stretches a lone episode is cut, so that some can be held out."""
MOST_DRAWN_STEPS, MOST_DRAWN_ACTIONS = 400, 8


class Logs(ControlTask):
    """Where the data declares no finite limits for an action, the policy keeps to the range that was logged."""

    data: Any = setting(None, "a Minari dataset's folder or id, or an .npz file", path=True)
    held_out: float = setting(
        0.2, "the share of the episodes kept from training, to measure the error", above=0, high=0.9
    )

    default_method = "bc"
    default_episodes = 10**6

    def environment(self, size: int, threads: int = 0) -> Environment:
        raise InputError("Logs have no simulator. Clone them with: tutee train logs --data PATH (and no --demos)")

    @functools.cached_property
    def whole(self) -> Demonstrations:
        """Every episode."""
        if self.data is None:
            raise InputError("Name the logs: --data PATH, a Minari dataset or an .npz file (in Python, arrays too).")
        dataset = read_dataset(self.data, "the logs")
        (raw, unread), name, seen = dataset.laid_out(), dataset.name, dataset.observation_space
        if not raw:
            raise InputError(f"There are no episodes in {name}.")
        observations = Observations.of(_layout(raw[0].get("observations")) if seen is None else seen)
        spaces = Spaces(observations, _limits(dataset.action_space, raw, name), dataset.period)
        require_continuous(spaces, "Cloning")
        episodes = conform(raw, spaces, name, dataset.is_minari).episodes
        if len(episodes) == 1:
            stretches = zip(*(np.array_split(values, STRETCHES) for values in episodes[0].pairs), strict=True)
            episodes = [Episode(seen, actions) for seen, actions in stretches if len(actions)]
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

    def _unseen(self, learned: Any) -> list[Episode]:
        """Each episode's steps that a policy was not trained on, whatever the data and the share are now."""
        if not isinstance(learned, Policy):
            raise InputError(f"Logs score a policy, not a {type(learned).__name__}.")
        self.whole.spaces.require(learned.spaces, "The policy")
        episodes, extras = self.whole.episodes, learned.extras
        wholes = set(extras.get("episodes", np.zeros(0)).tolist())
        if "rows" in extras or not wholes:
            known = np.isin(np.concatenate([one.row_checksums() for one in episodes]), extras.get("rows", []))
        else:
            known = _stretches_among(episodes, wholes, float(extras["observations.samples"]))
        unseen = []
        ends = np.cumsum([len(episode.actions) for episode in episodes])
        for episode, is_known in zip(episodes, np.split(known, ends[:-1]), strict=True):
            if episode.checksum() not in wholes and not is_known.all():
                unseen.append(Episode(episode.pairs[0][~is_known], episode.actions[~is_known]))
        if not unseen:
            raise InputError(f"The policy was trained on every episode in {self.whole.name}, or on a copy of it.")
        return unseen

    def evaluate(self, learned: Any, episodes: int, seed: int) -> Evaluation:
        """Root mean square errors for each episode, with every action's range scaled to [−1, 1]."""
        unseen, limits = self._unseen(learned)[:episodes], learned.spaces.actions
        typical = learned.extras.get("mean_action", limits.physical(0.0))
        errors, plain = [], []
        for seen, actions in (episode.pairs for episode in unseen):
            errors.append(np.square(learned.act(seen) - actions).mean(axis=0))
            plain.append(np.square(typical - actions).mean(axis=0))
        halves = np.subtract(limits.high, limits.low) / 2
        error, baseline = (np.sqrt((np.array(squares) / halves**2).mean(axis=1)) for squares in (errors, plain))
        return Evaluation(
            len(unseen),
            {"held-out error": error, "error of the mean action": baseline},
            {"errors": np.sqrt(errors)},
            "Errors are root mean squares in half-ranges, on logged steps that training never saw. They do not "
            "show how the policy behaves once it is in control.",
        )

    def figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        limits, errors = learned.spaces.actions, evaluation.details["errors"].mean(axis=0)
        rows = list(zip(range(limits.size), limits.low, limits.high, errors.tolist(), strict=True))
        figures: list[Figure] = [
            Table("Held-out error in each action's own units", ["action", "low", "high", "error"], rows)
        ]
        seen, actions = (values[:MOST_DRAWN_STEPS] for values in self._unseen(learned)[0].pairs)
        steps, cloned = np.arange(len(actions)), learned.act(seen)
        for index in range(min(limits.size, MOST_DRAWN_ACTIONS)):
            lines = [Line(steps, actions[:, index], "logged"), Line(steps, cloned[:, index], "policy")]
            figures.append(Chart(f"Action {index} in a held-out episode", "step", "", lines))
        return figures


def _stretches_among(episodes: Sequence[Episode], checksums: set[int], rows: float) -> Array:
    """Which steps lie in the stretches of a lone episode that a policy knows only by their checksums and total rows."""
    seen, actions = map(np.concatenate, zip(*(episode.pairs for episode in episodes), strict=True))
    known, size = np.zeros(len(actions), bool), int(rows // len(checksums))
    # The stretches differed in length by at most one, and the longer came first.
    for count, longer, length in itertools.product(range(STRETCHES), range(STRETCHES), (size, size + 1)):
        stretch = slice(count * size + longer, count * size + longer + length)
        known[stretch] |= longer <= count and Episode(seen[stretch], actions[stretch]).checksum() in checksums
    return known


def _layout(observations: Any) -> Any:
    """The space of an episode's observations."""
    if isinstance(observations, Mapping):
        return gymnasium.spaces.Dict({key: _layout(values) for key, values in observations.items()})
    return gymnasium.spaces.Box(-np.inf, np.inf, np.asarray(observations, object).shape[1:])


def _limits(declared: Any, raw: Sequence[Mapping[str, Any]], name: str) -> Actions:
    """The declared limits where they are finite, and elsewhere the range that was logged."""
    if declared is not None and not isinstance(declared, gymnasium.spaces.Box):
        return Actions.of(declared)
    logged: list[Array] = []
    for index, episode in enumerate(raw):
        with naming(name, index):
            logged.append(numbers("actions", episode))
    shape = logged[0].shape[1:] if declared is None else declared.shape
    # Episodes of another shape, and empty ones, are refused later by name.
    values = np.concatenate([one for one in logged if one.shape[1:] == shape and len(one)] or [np.zeros((1, *shape))])
    # An action that never varies still needs a range.
    margin = (np.ptp(values, axis=0) == 0) * 1e-4 * (1 + np.abs(values[0]))
    low, high = values.min(axis=0) - margin, values.max(axis=0) + margin
    if declared is not None:
        low, high = (
            np.where(np.abs(x) < np.float64(UNBOUNDED), x, seen)
            for x, seen in ((declared.low, low), (declared.high, high))
        )
    return Actions.box(low, high)
