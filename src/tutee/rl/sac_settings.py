"""Soft actor-critic from demonstrations: its settings."""

from collections.abc import Mapping
from typing import Any, Literal

from tutee.contracts import Input, Task
from tutee.data.settings import DemonstrationSettings
from tutee.errors import InputError
from tutee.policy.dense import Activation
from tutee.policy.settings import ENVIRONMENTS, FLOOR_HELP, STEPS, PolicyMethod
from tutee.settings import setting

Sampling = Literal["half", "priority", "uniform"]

ROUND = 50
"""Environment steps between rounds of updates, unless there are more environments than that."""
LARGEST_ROUND = 2**22
USUAL = {
    "crossq": {"environments": 5, "updates": 1.0, "delay": 3, "learning_rate": 3e-3, "entropy_target": -0.5},
    "targets": {"updates": 0.5, "delay": 2, "learning_rate": 2e-3, "lookahead": 1, "entropy_target": -1.0}
    | {"environments": 10, "tracking": 0.02, "deviation_floor": 0.1},
}


class SACSettings(DemonstrationSettings, PolicyMethod):
    """Twin critics and a squashed Gaussian actor, which learn from replayed steps and demonstrations."""

    steps: int = setting(50_000, "environment steps, rounded up to whole rounds", low=1, alias=STEPS)
    environments: int | None = setting(
        None,
        "environments stepped together (default: 5 with crossq, 10 with targets)",
        low=1,
        high=4096,
        alias=ENVIRONMENTS,
    )
    critics: Literal["crossq", "targets"] | None = setting(
        None,
        "batch-normalised critics over value bins; or plain ones with target networks, which is the default with "
        "demonstrations, or with a setting that only they have.",
        yields=True,
    )
    updates: float | None = setting(
        None, "critic updates for each environment step (default: 1 with crossq, 0.5 with targets)", above=0, high=100
    )
    delay: int | None = setting(
        None,
        "critic updates for each actor update (default: 3 with crossq, 2 with targets)",
        low=1,
        high=100,
        alias="policy_delay",
    )
    batch: int | None = setting(None, "minibatch size (default: 128, or 256 with hindsight)", low=2, alias="batch_size")
    learning_rate: float | None = setting(
        None,
        "Adam's first step size (default: 0.003 with crossq, where it falls; 0.002 with targets)",
        above=0,
        alias="lr",
    )
    discount: float | None = setting(
        None,
        "γ, the weight of the next step's value (default: 0.99, or with hindsight less for short episodes)",
        low=0,
        high=1,
        alias="gamma",
    )
    tracking: float | None = setting(
        None, "τ, how far target networks move at each update (default: 0.02)", above=0, high=1, alias="tau"
    )
    lookahead: int | None = setting(
        None,
        "n of n-step returns (default: 1; with crossq, 3 if episodes can end and the mean reward is positive)",
        low=1,
        high=100,
        alias="n_steps",
    )
    temperature: float | None = setting(
        None,
        "the first α, the weight of entropy (default: 0.01, or 0.2 with targets and no demonstrations)",
        above=0,
        alias="ent_coef",
    )
    entropy_target: float | None = setting(
        None, "the entropy, for each action, that α is tuned to keep (default: −0.5 with crossq, −1 with targets)"
    )
    entropy_backup: bool | None = setting(None, "count entropy in values (default: only without demonstrations)")
    hindsight: float | None = setting(
        None,
        "share of each batch whose goal is replaced by one that was reached later (HER; default: 0.8 if the "
        "environment has goals and compute_reward)",
        low=0,
        high=1,
        yields=True,
    )
    deviation_floor: float | None = setting(None, FLOOR_HELP.format("; 0.1 with targets"), above=0)
    buffer: int | None = setting(
        None,
        "rows of replay; it grows if demonstrations would fill over half (default: a million, or what fits in 1 GB)",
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
        rows = max(self.environments or 1, ROUND)
        drawn = max(rows * (self.updates or 1), self.delay or 3) * (self.batch or 256)
        if drawn > LARGEST_ROUND:
            raise InputError(
                f"A round of {rows:,} steps would draw {drawn:,.0f} rows; the limit is {LARGEST_ROUND:,}. "
                "Lower batch, updates or environments."
            )
        if self.critics == "crossq" and self._needs_targets:
            raise InputError("tracking, value_network and a tanh activation need --critics targets.")
        if self.buffer is not None and self.buffer < 4 * rows:
            raise InputError(f"buffer must hold four rounds of {rows:,} steps. Raise it.")

    def inputs(self, task: Task) -> Mapping[str, Input]:
        return {**super().inputs(task), **self.demonstrations(self.lens(task), privileged=True)}

    @property
    def _needs_targets(self) -> bool:
        return self.tracking is not None or self.value_network or self.activation == "tanh"

    def with_defaults(self, demonstrated: bool, has_goals: bool, horizon: int | None = None) -> Any:
        """With a value for each setting that was not given, but for those that follow the data.

        Demonstrations suggest a sparse reward, which a bonus for entropy would drown.
        """
        critics = self.critics or ("targets" if demonstrated or self._needs_targets else "crossq")
        usual: dict[str, Any] = USUAL[critics] | {"critics": critics, "entropy_backup": not demonstrated}
        usual |= {"batch": 128, "discount": 0.99}
        usual["temperature"] = 0.2 if critics == "targets" and not demonstrated else 0.01
        usual["hindsight"] = 0.8 * has_goals
        if has_goals and self.hindsight != 0:
            # The steps that followed were aimed at another goal, so they say little about the new one.
            usual["lookahead"] = 1
            # Hindsight learns only from what the robot happens to move, so it must go on exploring widely.
            usual |= {"entropy_target": 0.3, "batch": 256, "updates": 0.3} if critics == "crossq" else {}
            usual["discount"] = min(max(1 - 2.5 / (horizon or 250), 0.9), 0.99)
        return self.replace({name: value for name, value in usual.items() if getattr(self, name) is None})
