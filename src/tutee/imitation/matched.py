"""A policy from recordings in a simulator, which has its own names for the same parts."""

import contextlib
import math
from collections.abc import Mapping

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Task
from tutee.data.dataset import action_order
from tutee.data.matching import Matching
from tutee.errors import InputError
from tutee.imitation.logs import LogsTask
from tutee.policy import Policy
from tutee.render.eye import Lens
from tutee.sim.control import ControlTask
from tutee.spaces import Observation, Spaces


class Matched:
    """An agent for a task with these ``spaces``, seen through ``lens``. Its actions are kept to the task's limits.

    Attributes:
        matches: what was matched with what, for the reader of an evaluation.
    """

    def __init__(self, policy: Policy, spaces: Spaces, lens: Lens | None, pairs: Mapping[str, str]):
        own, seen = policy.spaces, spaces.observations
        try:
            self._matching = Matching(seen, own.observations, pairs)
        except InputError as error:
            raise InputError(
                f"The policy does not fit this task. {error} Say where each of its parts comes from, as in --match "
                f"{own.observations.parts[0].name}={seen.parts[-1].name}[0:2]."
            ) from None
        self._order = action_order(own.actions.names, spaces.actions.names)
        kinds = [np.array(one.actions.choices) > 0 for one in (own, spaces)]
        if len(kinds[0]) != len(kinds[1]) or (kinds[1] & ~kinds[0][self._order]).any():
            raise InputError(
                f"The policy gives {own.actions}, but this task takes {spaces.actions}. "
                "Train it on that task's actions, with --discrete if they are choices."
            )
        self.policy, self.spaces, self.lens = policy, spaces, lens
        renamed = [f"{name} from {source}" for name, source in self._matching.sources.items() if name != source]
        self.matches = f"It takes {', '.join(renamed)}." if renamed else ""

    def initial(self, rows: int) -> Array:
        return self.policy.initial(rows)

    def act(self, state: Array, observation: Observation, /) -> tuple[Array, Array]:
        state, action = self.policy.act(state, self._matching(observation))
        limits = self.spaces.actions
        return state, np.clip(action[:, self._order], limits.low, limits.high).astype(np.float32)


def in_simulator(policy: object, task: Task, pairs: Mapping[str, str]) -> Matched:
    """The policy as the task can run it. If it needs images that the task does not observe, the cameras give them."""
    if not isinstance(policy, Policy) or not isinstance(task, ControlTask) or isinstance(task, LogsTask):
        raise InputError(
            "Only a policy can be tried in another task, and only in one that it can control. Give --task."
        )
    single, images = task.singles[0], policy.spaces.observations.images
    with contextlib.closing(single.environment(1)) as environment:
        spaces, metadata = environment.spaces, environment.attribute("metadata") or {}
    lens = Lens(max(images[0].shape)) if images and not spaces.observations.images else None
    if lens:
        with contextlib.closing(single.seen_through(lens, 1)) as environment:
            spaces = environment.spaces
    matched, period = Matched(policy, spaces, lens, pairs), policy.spaces.period
    # Some environments give their physics step as dt, and their control rate only as that of their videos.
    periods = [spaces.period, 1 / (metadata.get("render_fps") or math.inf)]
    if period and spaces.period and not any(math.isclose(period, one or 0, rel_tol=0.01) for one in periods):
        matched.matches += f" It learned from steps of {period:g} s, but this task's are {spaces.period:g} s."
    return matched
