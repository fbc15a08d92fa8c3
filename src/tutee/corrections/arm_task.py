"""A task whose state is the pose of an arm's hand, so that a person can teach it by pushing."""

import itertools
from collections.abc import Iterator

from tutee.contracts import Live
from tutee.corrections.arm_definition import ArmDefinition
from tutee.corrections.learner import Learner
from tutee.corrections.task import require_learner
from tutee.figures import Replay


class ArmTask(ArmDefinition):
    """The state is a position, or a position with roll, pitch and yaw. Write ``features``, ``home`` and ``wanted``."""

    def replay(self, learned: Learner, episodes: int, seed: int, width: int) -> Replay:
        from tutee.corrections import scripted

        return scripted.replay(require_learner(learned), episodes, seed, width)

    def live(self, learned: Learner, seed: int) -> Live:
        from tutee.corrections import scripted
        from tutee.corrections.following import PERIOD

        learner, arm = require_learner(learned), scripted.simulated_arm(self)
        data = arm.data

        def motion() -> Iterator[float]:
            for number in itertools.count():
                for moment in scripted.rehearse(learner, seed + number):
                    data.qpos[:], data.mocap_pos[:] = moment.joints, moment.beads
                    yield PERIOD

        return Live(arm.model, data, motion())
