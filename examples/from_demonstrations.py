"""A crane learns to bring its swinging load to rest, from the logs of a slow controller and a reward for success."""

import gymnasium
import numpy as np

import tutee


class Crane(gymnasium.Env):
    """A trolley is accelerated, and a load hangs 2 m below it. Both must come to rest over the origin."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gymnasium.spaces.Box(-2.0, 2.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        start = self.np_random.choice([-1, 1]) * self.np_random.uniform(1.5, 3)
        self.state, self.steps = np.float32([start, 0, self.np_random.uniform(-0.2, 0.2), 0]), 0
        return self.state, {}

    def step(self, action):
        place, speed, angle, swing = self.state
        speed += 0.1 * action[0]
        swing -= 0.1 * (9.81 * np.sin(angle) + action[0] * np.cos(angle)) / 2
        self.state, self.steps = np.float32([place + 0.1 * speed, speed, angle + 0.1 * swing, swing]), self.steps + 1
        at_rest = bool((np.abs(self.state) < [0.1, 0.1, 0.05, 0.1]).all())
        return self.state, float(at_rest), at_rest, self.steps == 150, {"is_success": at_rest}


def log_episode(seed):
    """A cautious, noisy controller at work: one row for each step."""
    crane, rng, rows, ended = Crane(), np.random.default_rng(seed), [], False
    observation, _ = crane.reset(seed=seed)
    while not ended:
        place, speed, _, swing = observation
        action = np.clip([-0.25 * place - 0.9 * speed + swing + rng.normal(0, 0.15)], -2, 2)
        following, reward, terminated, truncated, _ = crane.step(action)
        rows.append((observation, action, reward, terminated))
        observation, ended = following, terminated or truncated
    return dict(zip(["observations", "actions", "rewards", "terminations"], zip(*rows, strict=True), strict=True))


logs = [log_episode(seed) for seed in range(30)]
cloned = tutee.train(Crane, "bc", demos=logs, report=False)
improved = tutee.train(Crane, "sac", demos=logs, steps=20_000, hidden=(64, 64), report=False)

print(f"The controller takes {np.mean([len(log['actions']) for log in logs]):.0f} steps.")
for name, run in (("Its clone", cloned), ("SAC", improved)):
    scores = run.evaluation.metrics
    print(f"{name} takes {scores['length'].mean:.0f}, and succeeds in {scores['success'].mean:.0%} of episodes.")
