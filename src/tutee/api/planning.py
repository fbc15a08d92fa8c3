"""A run that is fully decided and checked, before anything is written."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from tutee import catalog
from tutee.api.resolving import Found, find_method, find_task
from tutee.contracts import Method, Task
from tutee.errors import InputError, unknown
from tutee.runs.record import Options, Part, Record, versions
from tutee.settings import declared

GIVEN_IN_PYTHON = "(given in Python)"


@dataclass(frozen=True)
class Plan:
    task: Found[Task]
    method: Found[Method]
    options: Options

    @classmethod
    def make(cls, task: Any, method: Any, settings: Mapping[str, Any]) -> "Plan":
        """Sort settings to their owners. Given values outrank the task's tuned ones, which outrank defaults."""
        found_task = find_task(task)
        found_method = find_method(method or found_task.value.default_method)
        _require_fit(found_task, found_method)
        owners = [declared(Options), declared(type(found_task.value)), declared(type(found_method.value))]
        names = [name for owner in owners for name in owner]
        settings = renamed(settings, type(found_task.value), type(found_method.value))
        for name in [*names, "method", "out", "config", "task"]:
            if [*names, "method", "out", "config", "task"].count(name) > 1:
                raise InputError(f"The setting {name!r} of {found_task.name} is already taken. Rename it.")
        for name in settings.keys() - names:
            require_own_setting(name, found_task, found_method.name)
            raise unknown(f"setting for {found_task.name} with {found_method.name}:", name, names)
        for_options, for_task, for_method = ({k: v for k, v in settings.items() if k in one} for one in owners)
        chosen_task = found_task.value.replace(for_task)
        if chosen_task.is_single and for_options.get("evaluate_every"):
            raise InputError(
                "evaluate_every would disturb the episodes of a ready-made environment. Give a function that makes one."
            )
        tuned = {k: v for k, v in chosen_task.tuned_for(found_method.name).items() if k not in found_method.chosen}
        return cls(
            replace(found_task, value=chosen_task),
            replace(found_method, value=found_method.value.replace(tuned | for_method)),
            Options(**for_options),
        )

    @classmethod
    def recall(cls, record: Record, task: Any, method: Any, folder: Path) -> "Plan":
        """The plan of a stored run. A setting that is newer than the run takes its default, never a tuned value."""
        found = find_method(recorded(record.method, method, "method", folder))
        newer = {name: value for name, value in found.value.values().items() if name not in record.method.settings}
        settings = newer | record.options | stored_settings(record.task) | stored_settings(record.method)
        plan = cls.make(recorded(record.task, task, "task", folder), found, settings)
        require_objects(record.task, plan.task.value, folder)
        return plan

    def defaults(self) -> dict[str, Any]:
        """The task's and the method's declared defaults, as a record would hold them."""
        owners = type(self.task.value), type(self.method.value)
        return {name: plain(one.default) for owner in owners for name, one in declared(owner).items()}

    def paths(self) -> dict[str, Any]:
        """The settings that may name files, which differ from one machine to another."""
        owners = self.options, self.task.value, self.method.value
        return {name: getattr(one, name) for one in owners for name, field in declared(type(one)).items() if field.path}

    def record(self) -> Record:
        """The record of a run that is about to begin."""
        return Record(
            task=_part(self.task),
            method=_part(self.method),
            options=self.options.values(),
            unit=self.method.value.unit,
            fingerprints=self.fingerprints(),
            versions=versions(),
        )

    def fingerprints(self) -> dict[str, str]:
        files = {"task file": self.task.fingerprint(), "method file": self.method.fingerprint()}
        return {name: digest for name, digest in files.items() if digest} | dict(self.task.value.fingerprints())


def renamed(settings: Mapping[str, Any], *owners: type) -> dict[str, Any]:
    """Settings with each alias replaced by its name. Later ones outrank earlier ones, under either."""
    aliases = {one.alias: name for owner in owners for name, one in declared(owner).items() if one.alias}
    return {aliases.get(name, name): value for name, value in settings.items()}


def _fitting(task: Task) -> dict[str, type[Method]]:
    """The built-in methods that apply to a task."""
    methods = {name: catalog.find("method", name) for name in catalog.entries("method")}
    return {name: method for name, method in methods.items() if isinstance(task, method.task_type)}


def require_own_setting(name: str, task: Found[Task], method: str) -> None:
    """Answer a setting that the chosen method lacks with the methods that have it, if there are any."""
    if owners := [other for other, kind in _fitting(task.value).items() if name in declared(kind)]:
        raise InputError(
            f"{name} is a setting of {', '.join(owners)}, but the method is {method}. "
            f"Add --method {owners[0]} (in Python, method={owners[0]!r})."
        )


def _require_fit(task: Found[Task], method: Found[Method]) -> None:
    if not isinstance(task.value, method.value.task_type):
        fitting = _fitting(task.value)
        raise InputError(f"The method {method.name} does not apply to {task.name}. Use: {', '.join(fitting)}.")


def _part(found: Found[Any]) -> Part:
    return Part(name=found.name, origin=found.origin, settings={k: plain(v) for k, v in found.value.values().items()})


def plain(value: Any) -> Any:
    """A setting as JSON holds it. Arrays, functions and other objects leave only a mark."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        items = [plain(item) for item in value]
        return GIVEN_IN_PYTHON if GIVEN_IN_PYTHON in items else items
    return msgspec.to_builtins(value) if isinstance(value, str | int | float | None) else GIVEN_IN_PYTHON


def recorded(part: Part, given: Any, what: str, folder: Path) -> Any:
    """What to resolve for a stored task or method. A run folder is data, and never chooses code to import."""
    if given is not None:
        return given
    import gymnasium

    section: catalog.Section = "task" if what == "task" else "method"
    if part.name in catalog.entries(section) and part.origin == "built-in":
        return part.name
    if part.name in gymnasium.registry and part.origin == "gymnasium":
        return part.name
    raise InputError(
        f"{folder} was trained with your own {what}, and a run folder never chooses code to import. "
        f"Name it again: --{what} {part.address} (in Python, {what}=...)."
    )


def stored_settings(part: Part) -> dict[str, Any]:
    """The settings that a record can give back."""
    return {name: value for name, value in part.settings.items() if value != GIVEN_IN_PYTHON}


def require_objects(part: Part, task: Task, folder: Path) -> None:
    """A default must not stand in for an array or a function that the run was given and could not store."""
    for name, value in task.values().items():
        if (
            part.settings.get(name) == GIVEN_IN_PYTHON
            and plain(value) == plain(declared(type(task))[name].default) != GIVEN_IN_PYTHON
        ):
            raise InputError(
                f"{folder} was given its {name} in Python, and could not store that. "
                f"Give the task again, with it: task={type(task).__name__}({name}=...)."
            )


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A TOML file of settings, whose keys are spelled as flags or as in Python."""
    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    settings = {key.replace("-", "_"): value for key, value in content.items()}
    if len(settings) < len(content):
        raise InputError(f"{path} gives one setting twice, with a hyphen and with an underscore. Keep one.")
    return settings
