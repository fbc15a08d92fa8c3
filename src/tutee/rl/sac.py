"""Soft actor-critic from demonstrations: its settings."""

from collections.abc import Mapping
from typing import Any, Literal

from tutee.contracts import Input, Job, Method, Task, Trainer
from tutee.errors import InputError
from tutee.settings import setting
from tutee.sim.control import ControlTask

LARGEST_ROUND = 2**22


class FromDemonstrations(Method):
    """The settings that say where demonstrations come from."""

    demos: Any = setting(
        None, "a Minari dataset's folder or id, a trained run, or none (default: the task's demonstrator)", path=True
    )
    demo_episodes: int = setting(50, "episodes to ask of a demonstrator or a run", low=1, high=100_000)

    task_type = ControlTask

    def inputs(self, task: Task) -> Mapping[str, Input]:
        if isinstance(self.demos, str) and self.demos == "none":
            return {}
        return {"demonstrations": Input("demonstrations", self.demos, {"episodes": self.demo_episodes})}


class SAC(FromDemonstrations):
    """Twin critics and a squashed Gaussian actor, which learn from replayed steps and demonstrations."""

    steps: int = setting(50_000, "environment steps, rounded up to whole rollouts", low=1)
    environments: int = setting(10, "environments stepped together", low=1, high=4096)
    rollout: int = setting(5, "steps of each environment between rounds of updates", low=1)
    updates: float = setting(0.5, "critic updates for each environment step", above=0, high=100)
    delay: int = setting(2, "critic updates for each actor update", low=1, high=100)
    batch: int = setting(128, "rows in each update", low=2)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)
    activation: Literal["relu", "tanh"] = setting("relu", "of the hidden layers")
    layer_norm: bool = setting(True, "normalise the critics' hidden layers")
    learning_rate: float = setting(2e-3, "Adam's rate", above=0)
    discount: float = setting(0.99, "γ, the weight of the next step's value", low=0, high=1)
    tracking: float = setting(0.02, "τ, how far the target networks move at each update", above=0, high=1)
    lookahead: int = setting(1, "steps of reward in each target", low=1, high=100)
    temperature: float | None = setting(
        None, "the first α, the weight of entropy (default: 0.01 with demonstrations, else 0.2)", above=0
    )
    entropy_target: float = setting(-1.0, "the entropy, for each action, that α is tuned to keep")
    entropy_backup: float | None = setting(
        None, "κ, the entropy's share in values (default: 0 with demonstrations, else 1)", low=0, high=1
    )
    value_network: bool = setting(False, "learn V with a network of its own, as the first SAC did")
    warmup: int = setting(500, "wide random steps before learning, if there are no demonstrations", low=0)
    deviation_floor: float = setting(0.1, "least deviation by which an observation is divided", above=0)

    buffer: int = setting(100_000, "rows of replay; it grows if demonstrations would fill over half", low=2, high=10**8)
    keep_demos: bool = setting(True, "never evict demonstrations from the buffer")
    sampling: Literal["priority", "half", "uniform"] = setting(
        "half", "by error with a bonus for demonstrations; half demonstrations; or all rows alike"
    )
    priority_exponent: float = setting(0.3, "how sharply priorities follow errors", low=0, high=1)
    priority_correction: float = setting(1.0, "β, how fully importance weights undo the priorities", low=0, high=1)
    demo_bonus: float = setting(0.1, "added to a demonstration's error in its priority", low=0)
    cloning: float = setting(0.4, "weight of the cloning loss; 0 turns it off", low=0)
    anneal: bool = setting(True, "multiply that weight by the demonstrations' share of each batch")
    q_filter: bool = setting(True, "clone only actions that the critics prefer to the policy's own")
    gate: Literal["means", "source", "none"] = setting(
        "means", "a gate between the task's action groups: on their means, on their log deviations too, or none"
    )

    unit = "environment steps"

    def check(self) -> None:
        rows = self.environments * self.rollout
        drawn = max(rows * self.updates, self.delay) * self.batch
        if drawn > LARGEST_ROUND:
            raise InputError(
                f"environments × rollout × updates × batch is {drawn:,.0f}; the limit is {LARGEST_ROUND:,}."
            )
        if self.buffer < 4 * rows:
            raise InputError(f"buffer must hold four rollouts of environments × rollout = {rows:,} rows. Raise it.")

    def settled(self, demonstrated: bool) -> "SAC":
        """With no open defaults. Demonstrations suggest a sparse reward, which a bonus for entropy would drown."""
        usual = (
            {"temperature": 0.01, "entropy_backup": 0} if demonstrated else {"temperature": 0.2, "entropy_backup": 1}
        )
        return self.replace({name: value for name, value in usual.items() if getattr(self, name) is None})

    def trainer(self, job: Job) -> Trainer[Any]:
        from tutee.rl.sac_trainer import SACTrainer

        return SACTrainer(self.settled(bool(job.inputs.get("demonstrations"))), job)
