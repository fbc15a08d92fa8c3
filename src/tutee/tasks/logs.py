"""A real robot's logs."""

from tutee.imitation import LogsTask


class Logs(LogsTask):
    """Recorded observations and actions, with no simulator and no reward."""
