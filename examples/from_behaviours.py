"""A map drawn as a picture, and an arbiter of one's own, against the built-in ones."""

import numpy as np
from PIL import Image, ImageDraw

import tutee
from tutee.gating import Arbiter

WALL, BEACON = 0, 1

# A curved desk stands between the robot and its beacon. Ink is wall, and a pixel is a tenth of the robot's radius.
office = Image.new("RGB", (700, 450), "white")
pen = ImageDraw.Draw(office)
pen.arc((230, 100, 470, 350), -80, 80, fill="navy", width=8)
pen.ellipse((520, 40, 580, 100), fill="black")
office.save("office.png")


class Patient(Arbiter):
    """It makes for the beacon, and follows a wall in its way for a while. It learns for how long."""

    def begin(self):
        self.records = {detour: [] for detour in (50, 100, 200, 400)}
        self.detour, self.left, self.ticks = 50, 0, 0

    def choose(self, state):
        if state[1] == "1" and self.left <= 0:
            self.left = self.detour
        return WALL if self.left > 0 else BEACON

    def learn(self, stint):
        self.left -= stint.ticks
        self.ticks += stint.ticks
        if stint.ended:
            self.records[self.detour].append(self.ticks)
            # The detour with the shortest trials so far; one that is untried counts as 0.
            self.detour = min(self.records, key=lambda detour: np.mean(self.records[detour] or 0))
            self.left = self.ticks = 0


world = {"world": "office.png", "start": (60, 225), "goal": (620, 225), "horizon": 5000}
ticks = {}
for method in ("random-persist", "qlearning", Patient, "replay"):
    name = method if isinstance(method, str) else method.__name__
    run = tutee.train("navigate", method, **world, report=False, progress=False)
    ticks[name] = run.evaluation.metrics["length"].mean
    print(f"{name:15} reaches the beacon in {ticks[name]:5.0f} ticks.")
