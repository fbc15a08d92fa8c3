"""What a policy would have done along a logged episode, and charts of that beside what was done."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.data.episodes import Episode
from tutee.data.frames import blocks
from tutee.figures import BLUE, ORANGE, Chart, Line, Metric, Points
from tutee.policy import Policy
from tutee.policy.flow import Flow
from tutee.spaces import Observation

MOST_STEPS, MOST_CHUNKS, MOST_ACTIONS, MOST_CHARTS = 400, 16, 8, 12
CAPTION = (
    "Each chunk starts at a dot, from the logged observation there. One that leaves the log may be another good way, "
    "and one that follows it does not show that the policy succeeds."
)


class Predictions(NamedTuple):
    """Physical actions: one for each step, and each chunk that was drawn, by the step at which it begins."""

    actions: Array
    chunks: dict[int, Array]


def along(policy: Policy, seen: Observation) -> Predictions:
    if not policy.state_size:
        actions = [policy.act(policy.initial(len(block.vectors)), block)[1] for block in blocks(seen)]
        return Predictions(np.concatenate(actions), {})
    networks = policy.network, getattr(policy.network, "then", None)
    flow, limits = next((one for one in networks if isinstance(one, Flow)), None), policy.spaces.actions
    state, actions, chunks = policy.initial(1), [], {}
    for block in blocks(seen):
        for row in range(len(block.vectors)):
            state, action = policy.act(state, block.at(slice(row, row + 1)))
            if flow and (outputs := flow.fresh_chunk(state[0])) is not None:
                chunks[len(actions)] = limits.physical(policy.actor(outputs, limits))
            actions.append(action[0])
    return Predictions(np.array(actions), chunks)


def charts(policy: Policy, unseen: Sequence[tuple[Episode, Array]]) -> list[Chart]:
    """Each action in the first few episodes, which come with the masks of their steps that training never saw."""
    limits, drawn = policy.spaces.actions, list[Chart]()
    columns = range(min(limits.width, MOST_ACTIONS))
    for number, (episode, is_unseen) in enumerate(unseen[: min(MOST_CHARTS // len(columns), 3)]):
        steps = np.flatnonzero(is_unseen)[:MOST_STEPS]
        actions, chunks = along(policy, episode.pairs[0].at(slice(steps[-1] + 1)))
        starts = [start for start in chunks if is_unseen[start]]
        starts = starts[:: 1 + len(starts) // MOST_CHUNKS]
        for index in columns:
            layers: list[Line | Points] = [Line(steps, episode.actions[steps, index], "logged", colour=BLUE)]
            for start in starts:
                own = chunks[start][:, index]
                layers.append(Line(start + np.arange(len(own)), own, "predicted chunks", colour=ORANGE))
            if starts:
                layers.append(Points(starts, [chunks[start][0, index] for start in starts], colour=ORANGE))
            else:
                layers.append(Line(steps, actions[steps, index], "policy", colour=ORANGE))
            name = limits.names[index] if limits.names else f"Action {index}"
            title = f"{name} in {('a', 'a second', 'a third')[number]} held-out episode"
            label = Metric(unit=limits.units[index] if limits.units else "").label("action")
            drawn.append(Chart(title, "step", label, layers, CAPTION if starts and not drawn else ""))
    return drawn
