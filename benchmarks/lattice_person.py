"""A simulated person, and their exact Bayes filter, which share no code with those that rules are trained on.

The person plans exactly, by dynamic programming on a lattice whose spacing is half an action limit. They value each
push of up to two cells by the best path of STEPS single cells that can follow it, and choose by a softmax. A wrong
push is any push at all. The task's push must be added to its state, and have three axes.
"""

import jax
import numpy as np
from scipy.special import softmax

from tutee.corrections import Episodes

STEPS, WRONG, SILENT = 4, 0.15, 0.3
TEMPERATURE = 0.25
"""As a share of the deviation of the pushes' values."""
NOISE = 0.2
"""In action limits."""


def lattice(cells):
    side = np.arange(-cells, cells + 1) / 2
    return np.stack(np.meshgrid(side, side, side, indexing="ij"), axis=-1).reshape(-1, 3).astype(np.float32)


class LatticePerson:
    def __init__(self, task):
        self.task, self.limit = task, np.array(task.limit, np.float32)
        self.pushes, reach = lattice(2) * self.limit, lattice(2 + STEPS) * self.limit
        features = jax.vmap(lambda state: list(task.features(task.confine(state)).values()))
        self.around = jax.jit(lambda state: features(state + reach))

    def chances(self, state, wishes):
        """The chance that they intend each push, for each wish: (pushes, wishes)."""
        side = 2 * (2 + STEPS) + 1
        rewards = (np.transpose(self.around(state)) @ np.float32(wishes.T)).reshape(side, side, side, -1)
        values = rewards
        for step in range(1, STEPS + 1):
            # The best of 27 neighbours, taken one axis at a time.
            for _ in range(3):
                values = np.maximum(np.maximum(values[:-2], values[1:-1]), values[2:]).transpose(1, 2, 0, 3)
            values = values + rewards[step:-step, step:-step, step:-step]
        values = values.reshape(len(self.pushes), -1)
        chosen = softmax(values / (TEMPERATURE * values.std(axis=0) + 1e-9), axis=0)
        return (1 - WRONG) * chosen + WRONG / len(self.pushes)

    def episodes(self, count, seed, **condition):
        """The task's own starts and wishes, with this person's pushes."""
        drawn, rng = self.task.episodes(count, seed, **condition), np.random.default_rng(seed)
        states, actions, confine = drawn.states.copy(), np.zeros_like(drawn.actions), jax.jit(self.task.confine)
        for who, when in np.ndindex(actions.shape[:2]):
            if rng.random() >= SILENT:
                chances = self.chances(states[who, when], drawn.wishes[who, when, None])[:, 0]
                intended = self.pushes[np.argmax(np.log(chances) + rng.gumbel(size=len(chances)))]
                actions[who, when] = rng.normal(intended, NOISE * self.limit)
            states[who, when + 1] = confine(states[who, when] + actions[who, when])
        return Episodes(states, actions, drawn.wishes, drawn.guesses)

    def posterior_means(self, episodes, wishes):
        """The filter's estimate after each correction, if the rows of ``wishes`` are equally likely at first."""
        evidence = np.zeros((*episodes.actions.shape[:2], len(wishes)))
        for who, when in np.argwhere(episodes.actions.any(axis=2)):
            slips = (episodes.actions[who, when] - self.pushes) / (NOISE * self.limit)
            chances = self.chances(episodes.states[who, when], wishes)
            evidence[who, when] = np.log(np.exp(-np.square(slips).sum(axis=1) / 2) @ chances)
        return softmax(evidence.cumsum(axis=1), axis=2) @ wishes
