"""An arbiter: plain Python that is asked for a strategy whenever a decision is due."""

from tutee.contracts import Job
from tutee.gating.chooser import Chooser
from tutee.gating.experiment import Experiment


class Arbiter(Chooser):
    """Define ``choose``, and to learn also ``begin`` and ``learn``. The data that you keep on ``self`` is saved.

    Attributes:
        rng: a NumPy generator. Draw from it, so that a seed gives the same experiment again.
        choices: how many strategies there are.
        task: the task being run.
        trials_left: of the experiment, with the one in hand. It is 0 in a gate that is evaluated or loaded.
    """

    def trainer(self, job: Job) -> Experiment:
        return Experiment(self, job)
