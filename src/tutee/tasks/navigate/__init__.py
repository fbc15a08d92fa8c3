"""The navigation practical: a robot that must follow walls and approach a beacon in turn."""

from tutee.tasks.navigate.task import Navigate

__all__ = ["Navigate"]
