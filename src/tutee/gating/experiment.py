"""The trainer of every arbiter: one experiment, a trial at each step."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Job, Model, Progress, Trainer, seed_stream
from tutee.errors import InputError
from tutee.gating import memory, results
from tutee.gating.chooser import Chooser
from tutee.gating.definition import Definition
from tutee.gating.gate import Gate, name_of
from tutee.sim.environment import episode_seeds, generator_state, restore_generator


class Experiment(Trainer[Any]):
    """The state is the experiment itself, which becomes an array of bytes only when a checkpoint asks for one.

    An arbiter may keep all that it has seen, so packing it after every trial would take quadratic time.
    """

    def __init__(self, arbiter: Chooser, job: Job):
        assert isinstance(job.task, Definition)
        self._arbiter, self._job, self._task, self.total = arbiter, job, job.task, arbiter.steps
        self.gate = self._new_gate()
        self._seeds = episode_seeds(seed_stream(job.seed, "episodes"), self.total)
        self._began = int(time.time())
        if job.start is not None:
            if not isinstance(job.start, Gate) or job.start.stored is None:
                raise InputError("An arbiter can only start from a run that trained a gate.")
            self.gate.remember(job.start.stored)
        self._course = job.task.course(self.gate.strategies)

    def _new_gate(self) -> Gate:
        return Gate(self._task, self._arbiter, self._job.inputs, seed_stream(self._job.seed, "arbiter"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        gate = self.gate
        drawn = generator_state(gate.arbiter.rng)
        return memory.pack(
            (gate.packed_memory(), gate.history, gate.pending, drawn, self._course.snapshot(), self._began)
        )

    def init(self) -> Any:
        return np.asarray(self)

    def restore(self, state: Any) -> Any:
        gate = self.gate
        packed, gate.history, gate.pending, drawn, snapshot, self._began = memory.unpack(state, [None, gate.history])
        gate.recall(packed)
        gate.arbiter.rng.bit_generator.state = restore_generator(drawn).bit_generator.state
        gate.leave(self.total - len(gate.history.outcomes))
        self._course.restore(snapshot)
        return self

    def step(self, state: Any) -> tuple[Any, Progress]:
        history = self.gate.history
        usage = self.gate.run_trial(self._course, self._seeds[len(history.outcomes)])
        outcome = self._course.outcome()
        history.add(outcome, usage, self._course.path())
        if len(history.outcomes) == 1:
            # A memory that cannot be restored is better found now than after the last trial.
            self._new_gate().recall(self.gate.packed_memory())
        return self, Progress(len(history.outcomes), outcome)

    def model(self, state: Any) -> Model:
        return self.gate.to_model()

    def files(self, state: Any) -> Mapping[str, bytes]:
        gate, name = self.gate, name_of(self._arbiter)
        files = {
            f"{self._began}-TrialDurations-{name}.txt": results.durations_log(gate.history, self._task.period or 1),
            "trials.csv": results.trials_csv(gate.history),
        }
        return files | ({"q-values.csv": results.table_csv(gate.table, gate.names)} if gate.table else {})

    def close(self) -> None:
        self._course.close()
