"""Proximal policy optimisation: its settings."""

from collections.abc import Mapping, Sequence

from tutee.errors import InputError
from tutee.policy.settings import ENVIRONMENTS, STEPS, PolicyMethod
from tutee.rl import curriculum as curricula
from tutee.settings import setting

LARGEST_ROLLOUT = 2**22


class PPOSettings(PolicyMethod):
    """Separate networks for actor and critic, with standardised observations and scaled rewards."""

    steps: int = setting(200_000, "environment steps, rounded up to whole rollouts", low=1, alias=STEPS)
    environments: int = setting(16, "environments stepped together", low=1, high=65_536, alias=ENVIRONMENTS)
    rollout: int = setting(32, "steps of each environment between updates", low=1, alias="n_steps")
    batch: int = setting(64, "minibatch size; it must divide environments × rollout", low=2, alias="batch_size")
    epochs: int = setting(10, "passes over each rollout", low=1, high=1000, alias="n_epochs")
    learning_rate: float = setting(1e-3, "Adam's first step size, which falls linearly to zero", above=0, alias="lr")
    discount: float = setting(0.99, "γ, the weight of the next step's value", low=0, high=1, alias="gamma")
    trace_decay: float = setting(0.95, "λ of generalised advantage estimation (GAE)", low=0, high=1, alias="gae_lambda")
    clip: float = setting(0.2, "ε, how far the probability ratio may move from 1", above=0, alias="clip_range")
    entropy: float = setting(0.0, "weight of the entropy bonus", low=0, alias="ent_coef")
    gradient_norm: float = setting(0.5, "largest norm of each network's gradient", above=0, alias="max_grad_norm")
    hidden: tuple[int, ...] = (64, 64)
    recurrent: int = setting(0, "width of a GRU that gives actor and critic a memory", low=0, high=2048, yields=True)
    exploration: float = setting(0.7, "first deviation of continuous actions, in half-ranges", above=0)
    deviation_floor: float = setting(0.01, "least deviation by which an observation is divided", above=0)
    curriculum: curricula.Curriculum | None = setting(
        None,
        "full difficulty; three fixed stages; harder with success; or all levels at once "
        "(default: none, or automatic with --randomize)",
    )
    first_level: float = setting(0.0, "a rising curriculum's start (with --init: that run's last level)", low=0, high=1)
    promotion: float = setting(0.5, "success rate above which the automatic curriculum advances", low=0, high=1)

    unit = "environment steps"

    @property
    def remembers(self) -> bool:
        return super().remembers or self.recurrent > 0

    def check(self) -> None:
        super().check()
        rows = self.environments * self.rollout
        if rows > LARGEST_ROLLOUT:
            raise InputError(f"environments × rollout is {rows:,}; the limit is {LARGEST_ROLLOUT:,}.")
        if rows % self.batch:
            raise InputError(
                f"batch {self.batch} does not divide a rollout of {self.environments} environments × "
                f"{self.rollout} steps = {rows}. Change batch, environments or rollout so that it does."
            )

    def resumed_from(self, rows: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
        return {"first_level": rows[-1]["level"]} if rows and "level" in rows[-1] else {}
