"""What a correction task declares: its features, its dynamics, and what people are expected to want."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Tensor
from tutee.contracts import Task
from tutee.corrections.habits import FALLIBLE, Habits
from tutee.corrections.person import Person
from tutee.corrections.prior import Prior
from tutee.errors import InputError
from tutee.settings import setting

Named = Mapping[str, Tensor]


class Definition(Task):
    """The members of a ``CorrectionTask`` that its author writes, and the settings of its simulated human."""

    noise: float = setting(0.25, "deviation of the simulated human's pushes, in action limits", low=0, high=10)
    bias: tuple[float, ...] = setting(
        (0.0,), "added to every push, in action limits: one number, or one for each axis", low=-10, high=10
    )
    prior: Literal["task", "uniform"] = setting("task", "where the human's wish comes from")
    human: Literal["greedy", "teaching", "softmax", "fallible"] = setting(
        "greedy",
        "takes the best push; the one that best teaches the gradient rule; a good one at random; "
        "or a good one at random after planning ahead, with mistakes and silences",
    )
    temperature: float = setting(0.13, "of a softmax or fallible human, as a share of the best push's gain", low=0)
    plan_ahead: int | None = setting(
        None, "how many pushes the human looks ahead (default: 4 if fallible, else 0)", low=0, high=100
    )
    wrong: float | None = setting(
        None, "share of pushes that are reversed or random (default: 0.15 if fallible, else 0)", low=0, high=1
    )
    silent: float | None = setting(
        None, "share of corrections that the human leaves out (default: 0.3 if fallible, else 0)", low=0, high=1
    )
    strength: float = setting(1.0, "scales the push that the human intends", above=0, high=10)
    corrections: int = setting(5, "in each episode", low=1, high=1000)
    change_after: int | None = setting(None, "the human's wish changes after so many corrections", low=1)

    default_method = "recurrent"
    default_episodes = 2000

    if TYPE_CHECKING:

        @property
        def limit(self) -> Sequence[float]:
            """The largest correction on each axis."""

        @property
        def expected(self) -> Prior:
            """What people are expected to want."""

    waypoints: ClassVar[int] = 10
    """In a plan, counting the state that it starts from."""
    stride: ClassVar[float] = 0.5
    """The largest step of a plan, in action limits."""
    candidates: ClassVar[int] = 500
    """How many random pushes a simulated human chooses among."""

    def __post_init__(self) -> None:
        if np.ndim(self.bias) == 0 and not isinstance(self.bias, str):
            object.__setattr__(self, "bias", (self.bias,))
        super().__post_init__()
        if self.change_after is not None and self.change_after >= self.corrections:
            raise InputError(f"change_after must be less than the {self.corrections} corrections of an episode.")

    def features(self, state: jax.Array) -> Named:
        """φ: one number for each feature, by name. The person values a state by θ*·φ."""
        return {}

    @abstractmethod
    def start(self, key: jax.Array) -> Tensor:
        """The state in which an episode begins."""

    def anywhere(self, key: jax.Array) -> Tensor:
        """A state from the whole region in which corrections may come, for training."""
        return self.start(key)

    def dynamics(self, state: jax.Array, action: jax.Array) -> Tensor:
        """Where a correction, or a step of a plan, leads."""
        if state.shape != action.shape:
            raise InputError(
                f"A state has {len(state)} numbers and `limit` has {len(action)}. Make them equal, or define dynamics."
            )
        return state + action

    def confine(self, state: jax.Array) -> Tensor:
        """The nearest allowed state. Plans keep to it, and the robot returns to it after a push."""
        return state

    def gains(self, state: jax.Array, action: jax.Array) -> Named:
        """How much a correction improves each feature. Define it instead of ``features`` if they read the action."""
        before, after = self.features(state), self.features(jnp.asarray(self.dynamics(state, action)))
        if not isinstance(before, Mapping):
            raise InputError(f"{type(self).__name__}.features must give a dictionary from names to numbers.")
        return {name: after[name] - before[name] for name in before}

    def gradient(self, state: jax.Array, action: jax.Array) -> Named:
        """g, the hand-written learning rule."""
        return self.gains(state, action)

    def observe(self, state: jax.Array) -> Tensor:
        """The state as networks read it."""
        return state

    def choices(self, state: jax.Array, menu: jax.Array) -> tuple[jax.Array, Named]:
        """The pushes that a simulated human considers, given a menu of random ones, and each feature's gains."""
        # JAX would sort a plain dictionary's names.
        return menu, jax.vmap(lambda action: OrderedDict(self.gains(state, action)))(menu)

    def disturbance(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """A simulated human's noise, before it is scaled."""
        return rng.standard_normal(shape)

    def wishes(self, rng: np.random.Generator, count: int) -> Array:
        """θ* of so many simulated humans in an evaluation."""
        return self.expected.sample(rng, count)

    def first_guesses(self, rng: np.random.Generator, count: int) -> Array:
        """The robot's estimates before any correction."""
        return np.zeros((count, self.expected.modes.shape[1]))

    def any_guesses(self, rng: np.random.Generator, count: int) -> Array:
        """Estimates that the robot might hold, for StROL's training."""
        return self.expected.uniform(rng, count)

    def person(self) -> Person:
        """The simulated human that the settings describe."""
        axes = len(np.atleast_1d(self.limit))
        if len(self.bias) not in (1, axes):
            raise InputError(f"bias needs one number, or one for each of the {axes} axes, not {len(self.bias)}.")
        bias, strength = (np.broadcast_to(trait, axes) for trait in (self.bias, self.strength))
        temperature = self.temperature * (self.human in ("softmax", "fallible"))
        return Person(*map(np.float32, Person(self.noise, bias, strength, self.human == "teaching", temperature)))

    def habits(self) -> Habits:
        """The habits of that human."""
        usual = FALLIBLE if self.human == "fallible" else Habits()
        given = {name: value for name in Habits._fields if (value := getattr(self, name)) is not None}
        return usual._replace(**given)

    def landmarks(self) -> Mapping[str, Sequence[float]]:
        """Named points to draw, in the state's first coordinates."""
        return {}
