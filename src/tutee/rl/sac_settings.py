"""Soft actor-critic from demonstrations: its settings."""

from collections.abc import Mapping
from typing import Literal, Self

from tutee.contracts import Input, Task
from tutee.data.settings import DemonstrationSettings
from tutee.errors import InputError
from tutee.policy.dense import Activation
from tutee.policy.settings import ENVIRONMENTS, STEPS, PolicyMethod
from tutee.settings import setting

Sampling = Literal["half", "priority", "uniform"]

ROUND = 50
"""Environment steps between rounds of updates, unless there are more environments than that."""
LARGEST_ROUND = 2**22


class SACSettings(DemonstrationSettings, PolicyMethod):
    """Twin critics and a squashed Gaussian actor, which learn from replayed steps and demonstrations."""

    steps: int = setting(50_000, "environment steps, rounded up to whole rounds", low=1, alias=STEPS)
    environments: int = setting(10, "environments stepped together", low=1, high=4096, alias=ENVIRONMENTS)
    updates: float = setting(
        0.5, "critic updates for each environment step, the update-to-data ratio", above=0, high=100
    )
    delay: int = setting(2, "critic updates for each actor update", low=1, high=100, alias="policy_delay")
    batch: int = setting(128, "minibatch size", low=2, alias="batch_size")
    learning_rate: float = setting(2e-3, "Adam's step size", above=0, alias="lr")
    discount: float = setting(0.99, "γ, the weight of the next step's value", low=0, high=1, alias="gamma")
    tracking: float = setting(0.02, "τ, how far the target networks move at each update", above=0, high=1, alias="tau")
    lookahead: int = setting(1, "n of n-step returns: steps of reward in each target", low=1, high=100, alias="n_steps")
    temperature: float | None = setting(
        None, "the first α, the weight of entropy; left open, 0.01 with demonstrations and else 0.2", above=0
    )
    entropy_target: float = setting(-1.0, "the entropy, for each action, that α is tuned to keep")
    entropy_backup: bool | None = setting(None, "count entropy in values; left open, only without demonstrations")
    deviation_floor: float = setting(0.1, "least deviation by which an observation is divided", above=0)
    buffer: int = setting(
        100_000,
        "rows of replay; it grows if demonstrations would fill over half",
        low=2,
        high=10**8,
        alias="buffer_size",
    )
    cloning: float = setting(0.1, "lasting weight of the loss for straying from the demonstrations", low=0)
    guidance: float = setting(
        0.2, "share of the run over which that weight falls from 400 times as much", low=0, high=1
    )

    # The source's elements, each of which has a switch.
    sampling: Sampling = setting("half", "half of a batch from the demonstrations; by error; or all rows alike")
    q_filter: bool = setting(False, "clone only actions that the critics prefer to the policy's own")
    gate: bool = setting(False, "put a learned gate between the task's two action groups")
    activation: Activation = setting("relu", "of the hidden layers; with relu, the critics normalise theirs")
    value_network: bool = setting(False, "learn V with a network of its own, as the first SAC did")
    keep_demos: bool = setting(True, "never evict demonstrations from the buffer")

    unit = "environment steps"

    def check(self) -> None:
        super().check()
        rows = max(self.environments, ROUND)
        drawn = max(rows * self.updates, self.delay) * self.batch
        if drawn > LARGEST_ROUND:
            raise InputError(
                f"A round of {rows:,} steps would draw {drawn:,.0f} rows; the limit is {LARGEST_ROUND:,}. "
                "Lower batch, updates or environments."
            )
        if self.buffer < 4 * rows:
            raise InputError(f"buffer must hold four rounds of {rows:,} steps. Raise it.")

    def inputs(self, task: Task) -> Mapping[str, Input]:
        return {**super().inputs(task), **self.demonstrations(self.lens(task), privileged=True)}

    def settled(self, demonstrated: bool) -> Self:
        """With no open defaults. Demonstrations suggest a sparse reward, which a bonus for entropy would drown."""
        usual = {"temperature": 0.01 if demonstrated else 0.2, "entropy_backup": not demonstrated}
        return self.replace({name: value for name, value in usual.items() if getattr(self, name) is None})
