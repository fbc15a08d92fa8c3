"""Small environments whose right answers are known."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

SMALL = {"environments": 4, "rollout": 16, "batch": 32, "epochs": 4, "episodes": 8}
QUIET = {"report": False, "progress": False}
SMALL_TOSS = {"environments": 16, "rollout": 16, "batch": 128, "epochs": 2, "episodes": 8}


def flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", str(value))]


class Toy(gymnasium.Env):
    """Subclasses say what is seen, paid and when it ends, from the step count."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float32)
    action_space = Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        self.begin()
        return self.see(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.count += 1
        return self.see(), self.pay(action), *self.end(), {}

    def begin(self):
        pass

    def see(self):
        return np.zeros(1, np.float32)

    def pay(self, action):
        return 1.0

    def end(self):
        return True, False


class Counter(Toy):
    """Shows 0, 1, 2, 3 in an array that it reuses, and then ends."""

    def __init__(self):
        self.shown = np.zeros(1, np.float32)

    def see(self):
        self.shown[0] = self.count
        return self.shown

    def end(self):
        return self.count == 3, False


class Endless(Toy):
    """Pays 1 for ever, but is cut off after five steps."""

    def end(self):
        return False, self.count == 5


class OddBounds(Toy):
    """The best action is (0.8, −30)."""

    action_space = Box(np.float32([0, -50]), np.float32([1, 10]))

    def pay(self, action):
        return -float(((action[0] - 0.8) / 0.5) ** 2 + ((action[1] + 30) / 30) ** 2)


class FarFromZero(Toy):
    """Observations lie near 1,000, and the best action is their offset from it."""

    def begin(self):
        self.offset = self.np_random.uniform(-0.5, 0.5)

    def see(self):
        return np.float32([1000 + self.offset])

    def pay(self, action):
        return -(float(action[0] - self.offset) ** 2)


class Nested(Toy):
    """Pays for repeating the cue, which counts from 5, as an action that counts from 1."""

    action_space = Discrete(3, start=1)

    def __init__(self, reverse=False):
        inner = Dict({"ticks": Box(0, 9, (), np.int64)})
        entries = [("noise", Box(-9, 9, (2, 2), np.float64)), ("cue", Discrete(3, start=5)), ("clock", inner)]
        self.observation_space = Dict(entries[::-1] if reverse else entries)

    def begin(self):
        self.cue = int(self.np_random.integers(5, 8))

    def see(self):
        return {"cue": self.cue, "noise": self.np_random.normal(size=(2, 2)), "clock": {"ticks": np.array(self.count)}}

    def pay(self, action):
        return float(action == self.cue - 4)


class Uneven(Toy):
    """The seed decides whether an episode lasts 1 step or 100."""

    def begin(self):
        self.length = int(self.np_random.choice([1, 100]))

    def end(self):
        return self.count == self.length, False


def spoiled(field, at_step, in_copy):
    """A factory of environments, one of which gives NaN at one step."""
    made = []

    class Spoiled(Endless):
        def __init__(self):
            self.number, self.total = len(made), 0
            made.append(self)

        def step(self, action):
            observation, reward, *rest = super().step(action)
            self.total += 1
            if (self.number, self.total) != (in_copy, at_step):
                return observation, reward, *rest
            return (observation, np.nan, *rest) if field == "reward" else (observation * np.nan, reward, *rest)

    return Spoiled
