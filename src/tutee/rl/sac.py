"""Soft actor-critic from demonstrations: its settings."""

from collections.abc import Mapping
from typing import Any, Literal

from tutee.contracts import Input, Job, Method, Task, Trainer
from tutee.errors import InputError
from tutee.policy.network import Activation, require_size
from tutee.settings import setting
from tutee.sim.control import ControlTask

Sampling = Literal["half", "priority", "uniform"]

ROUND = 50
"""Environment steps between rounds of updates, unless there are more environments than that."""
LARGEST_ROUND = 2**22


class FromDemonstrations(Method):
    """The settings that say where demonstrations come from."""

    demos: Any = setting(
        None, "a Minari dataset, an .npz file, a trained run, or none (default: the task's demonstrator)", path=True
    )
    demo_episodes: int = setting(50, "episodes to ask of a demonstrator or a run", low=1, high=100_000)

    task_type = ControlTask

    def inputs(self, task: Task) -> Mapping[str, Input]:
        if isinstance(self.demos, str) and self.demos == "none":
            return {}
        return {"demonstrations": Input("demonstrations", self.demos, {"episodes": self.demo_episodes})}


class SAC(FromDemonstrations):
    """Twin critics and a squashed Gaussian actor, which learn from replayed steps and demonstrations."""

    steps: int = setting(50_000, "environment steps, rounded up to whole rounds", low=1)
    environments: int = setting(10, "environments stepped together", low=1, high=4096)
    updates: float = setting(0.5, "critic updates for each environment step", above=0, high=100)
    delay: int = setting(2, "critic updates for each actor update", low=1, high=100)
    batch: int = setting(128, "rows in each gradient step", low=2)
    hidden: tuple[int, ...] = setting((128, 128), "widths of the hidden layers", low=1, high=4096)
    learning_rate: float = setting(2e-3, "Adam's step size", above=0)
    discount: float = setting(0.99, "γ, the weight of the next step's value", low=0, high=1)
    tracking: float = setting(0.02, "τ, how far the target networks move at each update", above=0, high=1)
    lookahead: int = setting(1, "steps of reward in each target", low=1, high=100)
    temperature: float | None = setting(
        None, "the first α, the weight of entropy; left open, 0.01 with demonstrations and else 0.2", above=0
    )
    entropy_target: float = setting(-1.0, "the entropy, for each action, that α is tuned to keep")
    entropy_backup: bool | None = setting(None, "count entropy in values; left open, only without demonstrations")
    deviation_floor: float = setting(0.1, "least deviation by which an observation is divided", above=0)
    buffer: int = setting(100_000, "rows of replay; it grows if demonstrations would fill over half", low=2, high=10**8)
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
        require_size(self.hidden)
        rows = max(self.environments, ROUND)
        drawn = max(rows * self.updates, self.delay) * self.batch
        if drawn > LARGEST_ROUND:
            raise InputError(
                f"A round of {rows:,} steps would draw {drawn:,.0f} rows; the limit is {LARGEST_ROUND:,}. "
                "Lower batch, updates or environments."
            )
        if self.buffer < 4 * rows:
            raise InputError(f"buffer must hold four rounds of {rows:,} steps. Raise it.")

    def settled(self, demonstrated: bool) -> "SAC":
        """With no open defaults. Demonstrations suggest a sparse reward, which a bonus for entropy would drown."""
        usual = {"temperature": 0.01 if demonstrated else 0.2, "entropy_backup": not demonstrated}
        return self.replace({name: value for name, value in usual.items() if getattr(self, name) is None})

    def trainer(self, job: Job) -> Trainer[Any]:
        from tutee.rl.sac_trainer import SACTrainer

        return SACTrainer(self.settled(bool(job.inputs.get("demonstrations"))), job)
