"""Learning to act as a teacher does: from its recordings, or from its corrections."""

from tutee.imitation.logs import LogsTask

__all__ = ["LogsTask"]
