"""Small environments whose right answers are known."""

import _thread
import contextlib
import shutil
import socket
import threading
import time

import gymnasium
import numpy as np
import pytest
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


def without_rate():
    """Pendulum-v1, which shows only the cosine and sine of its angle."""
    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), lambda x: x[:2], Box(-1, 1, (2,)))


class Recall(Toy):
    """Shows one of two cues at the start, and pays for repeating it after ``wait`` steps of nothing."""

    observation_space = Box(-1, 1, (2,), np.float32)
    action_space = Discrete(2)
    wait = 15

    def begin(self):
        self.cue = int(self.np_random.integers(2))

    def see(self):
        return np.float32([(2 * self.cue - 1) * (self.count == 0), self.count == self.wait])

    def step(self, action):
        observation, _, ended, cut, _ = super().step(action)
        is_right = ended and action == self.cue
        return observation, float(is_right), ended, cut, {"is_success": is_right}

    def end(self):
        return self.count > self.wait, False


class Dot(Toy):
    """A picture shows a dot, and the best action says where. ``layout`` gives the picture's axes."""

    action_space = Box(-1, 1, (2,), np.float32)

    def __init__(self, layout="HWC", height=20, width=26):
        self.layout, self.sides = layout, np.array([height, width])
        self.place = np.zeros(2)
        self.observation_space = Box(0, 255, self.see().shape, np.uint8)

    def begin(self):
        self.place = self.np_random.uniform(-0.7, 0.7, 2)

    def see(self):
        image = np.full((*self.sides, 3), 40, np.uint8)
        (top, left), size = ((self.place + 1) / 2 * self.sides).astype(int), self.sides.min() // 10
        image[top - size : top + size, left - size : left + size] = 250, 200, 30
        grey = image[..., 0]
        forms = {"HWC": image, "CHW": image.transpose(2, 0, 1), "HW": grey, "THW": np.stack([grey] * 2)}
        return forms[self.layout]

    def pay(self, action):
        return -float(np.abs(action - self.place).mean())


def onnx_episodes(policy, episodes):
    """The actions of a policy's ONNX file over some episodes of raw observations, as a robot's own loop would get
    them.
    """
    import onnxruntime

    session, layout, actions = onnxruntime.InferenceSession(policy.to_onnx()), policy.spaces.observations, []
    sizes = {one.name: one.shape[1] for one in session.get_inputs()}
    for episode in episodes:
        given = {"state": np.zeros((1, sizes["state"]), np.float32)} if "state" in sizes else {}
        for raw in episode:
            action, *state = session.run(None, given | {"observation": layout.flat(layout.stack([raw]))})
            given = {"state": state[0]} if state else {}
            actions.append(action[0])
    return np.array(actions)


def own_episodes(policy, episodes):
    """The same, from the policy itself."""
    actions = []
    for episode in episodes:
        policy.reset()
        actions += [policy(raw) for raw in episode]
    return np.array(actions)


def until(condition, meanwhile=lambda: None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        meanwhile()
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def chromium(playwright):
    """The machine's own browser, kept from calling out."""
    quiet = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet.split())


@contextlib.contextmanager
def visited(visit, port, width, height):
    """While the block serves pages on a port, another thread calls ``visit`` with a function that opens a tab there.

    If the visit fails, the block is interrupted and the failure is raised.
    """
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    failures, has_ended = [], threading.Event()

    def new_tab(browser):
        until(lambda: has_ended.is_set() or is_listening(port))
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(300_000)
        page.goto(f"http://127.0.0.1:{port}")
        return page

    def guarded():
        try:
            with sync_playwright() as playwright, contextlib.closing(chromium(playwright)) as browser:
                visit(lambda: new_tab(browser))
        except BaseException as error:
            failures.append(error)
            if not has_ended.is_set():
                _thread.interrupt_main()

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    try:
        yield
    except KeyboardInterrupt:
        if not failures:
            raise
    finally:
        has_ended.set()
    thread.join()
    for error in failures:
        raise error
