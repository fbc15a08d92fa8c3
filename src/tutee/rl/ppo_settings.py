"""Proximal policy optimisation: its settings."""

import math
import types
from collections.abc import Mapping, Sequence
from typing import Any

from tutee.errors import InputError
from tutee.policy.dense import Activation, Dense
from tutee.policy.settings import ENVIRONMENTS, FLOOR_HELP, STEPS, PolicyMethod
from tutee.rl import curriculum as curricula
from tutee.settings import setting
from tutee.spaces import Actions

LARGEST_ROLLOUT = 2**22
LONG_RUN = 400_000
"""Steps from which a larger network and a steered step size pay."""
FEWEST_LONG_ROWS, MANY_ACTIONS = 2048, 8
FEWEST_UPDATES, FEWEST_ROWS, MOST_ROWS, SHORTEST_ROLLOUT, MINIBATCHES = 300, 512, 16_384, 16, 8


class PPOSettings(PolicyMethod):
    """Separate networks for actor and critic, with standardised observations and scaled rewards.

    A run of 400,000 steps or more is a long one, which changes some defaults.
    """

    steps: int = setting(200_000, "environment steps, rounded up to whole rollouts", low=1, alias=STEPS)
    environments: int = setting(16, "environments stepped together", low=1, high=65_536, alias=ENVIRONMENTS)
    rollout: int | None = setting(
        None,
        "steps of each environment between updates (default: 32, and more for a large budget)",
        low=1,
        alias="n_steps",
    )
    batch: int | None = setting(
        None,
        "minibatch size, which must divide environments × rollout (default: an eighth of that)",
        low=2,
        alias="batch_size",
    )
    epochs: int | None = setting(
        None, "passes over each rollout (default: 10, or 5 in a long run)", low=1, high=1000, alias="n_epochs"
    )
    learning_rate: float | None = setting(
        None,
        "Adam's first step size, which falls linearly to zero (default: 0.001, or steered in a long run)",
        above=0,
        alias="lr",
    )
    target_kl: float | None = setting(
        None,
        "steer the actor's step size, so that an update's KL divergence is this at first, and falls to zero "
        "(default: 0.04 in a long run with no learning_rate)",
        above=0,
        yields=True,
    )
    activation: Activation | None = setting(
        None, "of the hidden layers (default: tanh, or relu in a long run)", yields=True
    )
    discount: float = setting(0.99, "γ, the weight of the next step's value", low=0, high=1, alias="gamma")
    trace_decay: float | None = setting(
        None,
        "λ of generalised advantage estimation, GAE (default: 0.95, or in a long run less for many actions)",
        low=0,
        high=1,
        alias="gae_lambda",
    )
    clip: float = setting(0.2, "ε, how far the probability ratio may move from 1", above=0, alias="clip_range")
    entropy: float = setting(0.0, "weight of the entropy bonus", low=0, alias="ent_coef")
    gradient_norm: float = setting(0.5, "largest norm of each network's gradient", above=0, alias="max_grad_norm")
    hidden: tuple[int, ...] | None = setting(
        None,
        "widths of the hidden layers (default: 64,64, or 128,128 in a long run)",
        low=1,
        high=4096,
        alias="net_arch",
    )  # type: ignore[assignment]
    recurrent: int = setting(0, "width of a GRU that gives actor and critic a memory", low=0, high=2048, yields=True)
    exploration: float | None = setting(
        None,
        "first deviation of continuous actions, in half-ranges (default: 0.7, or in a long run less for many actions)",
        above=0,
    )
    final_exploration: float | None = setting(
        None, "the last deviation, to which it falls geometrically (default: it is learned)", above=0, yields=True
    )
    mirror: bool = setting(True, "treat left and right alike, if the task does and the network is dense", yields=True)
    deviation_floor: float | None = setting(None, FLOOR_HELP.format(""), above=0)
    curriculum: curricula.Curriculum | None = setting(
        None,
        "full difficulty; three fixed stages; harder with success; or all levels at once "
        "(default: none, or with --randomize one that suits the task)",
    )
    first_level: float = setting(0.0, "a rising curriculum's start (with --init: that run's last level)", low=0, high=1)
    promotion: float = setting(0.5, "success rate above which the automatic curriculum advances", low=0, high=1)

    unit = "environment steps"

    @property
    def remembers(self) -> bool:
        return super().remembers or self.recurrent > 0

    def check(self) -> None:
        super().check()
        rows = self.environments * (self.rollout or 1)
        if rows > LARGEST_ROLLOUT:
            raise InputError(f"environments × rollout is {rows:,}; the limit is {LARGEST_ROLLOUT:,}.")
        if self.rollout and rows < 2:
            raise InputError("A rollout of one row makes no batch. Raise environments or rollout.")
        if self.rollout and self.batch and rows % self.batch:
            raise InputError(
                f"batch {self.batch} does not divide a rollout of {self.environments} environments × "
                f"{self.rollout} steps = {rows}. Change batch, environments or rollout so that it does."
            )

    def with_defaults(self, environments: int, actions: Actions, start: object = None) -> Any:
        """With a value for each setting that was not given, but for a steered step size and the deviation's floor.

        A ready-made VectorEnv has its own number of ``environments``, so the number of rows is what is kept.
        """
        # Longer rollouts give better gradients, but a run needs some hundreds of updates.
        fewest = FEWEST_LONG_ROWS if self.steps >= LONG_RUN else FEWEST_ROWS
        wanted = min(max(2 ** math.floor(math.log2(self.steps / FEWEST_UPDATES)), fewest), MOST_ROWS)
        rows = max(wanted, self.batch or 0, SHORTEST_ROLLOUT * environments)
        length = max((self.environments * self.rollout if self.rollout else rows) // environments, 1)
        usual: dict[str, Any] = {"hidden": (64, 64), "activation": "tanh", "epochs": 10}
        usual |= {"exploration": 0.7, "trace_decay": 0.95}
        if self.steps >= LONG_RUN:
            usual |= {"hidden": (128, 128), "activation": "relu", "epochs": 5}
            # The noise of all the actions together has a deviation of about 1.
            usual["exploration"] = min(actions.size**-0.5, 0.7)
            if actions.width >= MANY_ACTIONS:
                # Each action adds its noise to all later rewards, so many need less noise and a shorter trace.
                usual["exploration"] = max(3**0.5 / actions.width, 0.2)
                usual["trace_decay"] = max(1 - actions.width / 60, 0.85)
            usual |= {"target_kl": 0.04} if self.learning_rate is None else {}
        elif self.target_kl is None:
            usual["learning_rate"] = 1e-3
        earlier = getattr(start, "network", None)
        while earlier and not isinstance(earlier, Dense):
            earlier = getattr(earlier, "then", None)
        usual |= {"hidden": earlier.hidden, "activation": earlier.activation} if earlier else {}
        usual |= {"batch": max(length * environments // MINIBATCHES, 2)}
        chosen = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return types.SimpleNamespace(**self.values() | chosen | {"rollout": length})

    def resumed_from(self, rows: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
        return {"first_level": rows[-1]["level"]} if rows and "level" in rows[-1] else {}
