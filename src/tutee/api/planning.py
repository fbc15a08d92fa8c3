"""A run that is fully decided and checked, before anything is written."""

import contextlib
import os
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from loky import cpu_count

from tutee import catalog
from tutee.api import sources
from tutee.api.resolving import Found, find_method, find_object, find_task
from tutee.closures import is_library
from tutee.contracts import Method, Task
from tutee.errors import InputError, unknown
from tutee.runs.folder import Folder
from tutee.runs.record import Named, Options, Record, versions
from tutee.settings import Declared, Settings, declared

GIVEN_IN_PYTHON = "(given in Python)"
FOREIGN_SETTINGS = {
    "vf_coef": "Its critic has an optimiser of its own, so the value loss needs no weight.",
    "learning_starts": "SAC starts to learn after a short warm-up, or at once with demonstrations.",
    "train_freq": "Give SAC's gradient steps for each environment step as updates.",
    "gradient_steps": "Give SAC's gradient steps for each environment step as updates.",
    "target_entropy": "Give SAC's entropy for each single action as entropy_target.",
    "policy_kwargs": "Give the widths of the layers as hidden, or your own network as network.",
}
"""Stable-Baselines3's settings that have no twin here. A near name would be the wrong guess."""
START = "run to start from"
NETWORK_SHAPE = ("hidden", "activation", "resolution", "channels", "keypoints", "history", "recurrent")
MOST_THREADS = 64
"""On any machine; a larger one may have twice its cores."""


@dataclass(frozen=True)
class RunPlan:
    task: Found[Task]
    method: Found[Method]
    options: Options

    @classmethod
    def make(cls, task: Any, method: Any, settings: Mapping[str, Any]) -> "RunPlan":
        """The plan of a new run. Given values outrank those of the run in ``init``, then the tuned, then defaults."""
        task = find_task(task)
        method = find_method(method or task.value.default_method)
        options = Options(init=settings.get("init"), threads=settings.get("threads"))
        require_cores("threads", options.threads)
        inherited = {} if options.init is None else _inherited(Folder.open(options.init), task, method)
        return cls._sort(task, method, overlaid(_taught_on(task, method, settings) | inherited, settings, task.value))

    @classmethod
    def _sort(cls, found_task: Found[Task], found_method: Found[Method], settings: Mapping[str, Any]) -> "RunPlan":
        """Sort settings to their owners, and fill in the tuned ones."""
        _require_fit(found_task, found_method)
        owners = [declared(Options), declared(type(found_task.value)), flags_of(found_method.value, found_task.value)]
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
        if for_options.get("evaluate_every") and chosen_task.is_single:
            raise InputError(
                "evaluate_every would disturb the episodes of a ready-made environment. "
                "Give a function that makes a new one."
            )
        tuned = {k: v for k, v in chosen_task.tuned_for(found_method.name).items() if k not in found_method.chosen}
        return cls(
            replace(found_task, value=chosen_task),
            replace(found_method, value=found_method.value.replace(tuned | for_method)),
            Options(**for_options),
        )

    @classmethod
    def recall(cls, record: Record, task: Any, method: Any, folder: Path, code: Mapping[str, Any]) -> "RunPlan":
        """The plan of a stored run. A setting that is newer than the run takes its default, never a tuned value.

        ``code`` gives again the settings that name code.
        """
        found = find_method(recorded(record.method, method, "method", folder))
        newer = {name: value for name, value in found.value.values().items() if name not in record.method.settings}
        found_task, own = find_task(recorded(record.task, task, "task", folder)), newer | stored_settings(record.method)
        for name, one in declared(type(found.value)).items():
            if one.code and (named := record.method.settings.get(name)) is not None:
                own[name] = code.get(name) or (getattr(found.value, name) if name in found.chosen else None)
                if own[name] is None:
                    raise _own_code(folder, name, "FILE.py:NAME" if named == GIVEN_IN_PYTHON else named)
        # Those that a task's setting hides can be set only on the method itself.
        hidden = own.keys() & declared(type(found.value)).keys() - flags_of(found.value, found_task.value).keys()
        found = replace(found, value=found.value.replace({name: own.pop(name) for name in hidden}))
        settings = record.options | own | stored_settings(record.task)
        owners = Options, type(found_task.value), type(found.value)
        plan = cls._sort(found_task, found, sources.relocated(settings, folder, *owners))
        require_objects(record.task, plan.task.value, folder)
        return plan

    def defaults(self) -> dict[str, Any]:
        """The task's and the method's declared defaults, as a record would hold them."""
        owners = type(self.task.value), type(self.method.value)
        return {name: plain(one.default) for owner in owners[::-1] for name, one in declared(owner).items()}

    def paths(self) -> dict[str, Any]:
        """The settings that may name files, which differ from one machine to another."""
        owners = self.options, self.task.value, self.method.value
        return {name: getattr(one, name) for one in owners for name, field in declared(type(one)).items() if field.path}

    def code(self) -> dict[str, Found[Any]]:
        """The task, the method, and what the method's settings name, each with the user's code that defines it."""
        method = self.method.value
        named = [name for name, one in declared(type(method)).items() if one.code and getattr(method, name) is not None]
        return {
            "task": self.task,
            "method": self.method,
            **{name: find_object(getattr(method, name)) for name in named},
        }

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
        """Digests of the user's code and of all that it and the method read, by what a message calls each."""
        task = self.task.value
        code = {
            f"{what} {name}": one for what, found in self.code().items() for name, one in found.code.digests.items()
        }
        # One file may define several networks.
        code |= {what: x.name.rpartition(":")[2] for what, x in self.code().items() if what not in ("task", "method")}
        read = {name: wanted.source for name, wanted in self.method.value.inputs(task).items()}
        read[START] = self.options.init
        # tutee's own tasks give digests of what they have read, which a change of form alone does not alter.
        for owner in (task, self.method.value):
            ours = next(base for base in type(owner).__mro__ if is_library(sys.modules.get(base.__module__)))
            own = declared(type(owner)).keys() - (declared(ours).keys() if issubclass(ours, Settings) else set())
            read |= {name: getattr(owner, name) for name in own if declared(type(owner))[name].path}
        if not is_library(sys.modules.get(type(task).assets.__module__)):
            read["task's asset"] = tuple(task.assets())
        digests = {name: sources.digest(one if isinstance(one, tuple) else [one]) for name, one in read.items()}
        return code | dict(task.fingerprints()) | {name: one for name, one in digests.items() if one}


def require_cores(name: str, count: int | None) -> None:
    """Refuse more threads or processes than could help, long before the system would abort on them."""
    if count is not None and count > (most := max(MOST_THREADS, 2 * (os.cpu_count() or 1))):
        raise InputError(f"{name} must be at most {most} on this machine, which has {cpu_count()} cores, not {count}.")


def _taught_on(task: Found[Task], method: Found[Method], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The robot of any run that the method's settings name, such as a teacher."""
    robot: dict[str, Any] = {}
    for name, one in declared(type(method.value)).items():
        given = settings.get(name) if one.path and task.value.robot_settings else None
        path = getattr(given, "path", given)
        if isinstance(path, str | os.PathLike) and Path(path, "run.json").is_file():
            robot |= _inherited(Folder.open(path), task, method)
    return {name: value for name, value in robot.items() if name in task.value.robot_settings}


def _inherited(earlier: Folder, task: Found[Task], method: Found[Method]) -> dict[str, Any]:
    """The settings that an earlier run was given, where it had this task or this method."""
    record = earlier.record()

    def stored(part: Named, found: Found[Any]) -> dict[str, Any]:
        # One's own task has many names: as a class, and by each path to its file.
        is_same = part.name.rpartition(":")[2] == found.name.rpartition(":")[2]
        # A task of one's own may also extend the earlier one.
        ancestors = {catalog.name_of("task", base) or base.__name__ for base in type(found.value).__mro__}
        if not is_same and part.name.rpartition(":")[2] not in ancestors:
            return {}
        owner = type(found.value)
        settings = sources.relocated(renamed(stored_settings(part), owner), earlier.path, owner)
        known = flags_of(found.value, task.value) if found is method else declared(owner)
        return {name: x for name, x in settings.items() if name in known.keys() - found.chosen and not known[name].code}

    def unlike(settings: dict[str, Any], usual: Settings) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if value != plain(getattr(usual, name))}

    for_task, for_method = stored(record.task, task), stored(record.method, method)
    # What was only tuned for the earlier task's settings is tuned again for this one's.
    usual = RunPlan._sort(task, method, for_task).method.value
    reached = {name: x for name, x in method.value.resumed_from(earlier.metrics()).items() if name not in method.chosen}
    # The network must be the earlier one, whichever method that run had.
    known = flags_of(method.value, task.value).keys() - method.chosen
    shape = {name: value for name, value in record.method.settings.items() if name in known and name in NETWORK_SHAPE}
    return unlike(for_task, task.value) | unlike(shape | for_method, usual) | reached


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any], task: Settings) -> dict[str, Any]:
    """Settings, of which the later outrank the earlier. Tables of keywords are merged, key by key."""
    tables = {
        name: one for name, one in declared(type(task)).items() if one.is_table and name in under and name in over
    }
    merged = {name: (one.convert(under[name]) or {}) | (one.convert(over[name]) or {}) for name, one in tables.items()}
    return {**under, **over, **merged}


def renamed(settings: Mapping[str, Any], *owners: type) -> dict[str, Any]:
    """Settings with each alias replaced by its name. Later ones outrank earlier ones, under either."""
    known = {name: one for owner in owners for name, one in declared(owner).items()}
    aliases = {alias: name for name, one in known.items() for alias in one.aliases if alias not in known}
    return {aliases.get(name, name): value for name, value in settings.items()}


def flags_of(method: Settings, task: Settings) -> dict[str, Declared]:
    """A method's settings, but for those that yield their names to the task's."""
    return {name: x for name, x in declared(type(method)).items() if not (x.yields and name in declared(type(task)))}


def _fitting(task: Task) -> dict[str, type[Method]]:
    """The built-in methods that apply to a task."""
    methods = {}
    for name in catalog.entries("method"):
        # A method may need a newer MuJoCo than is installed.
        with contextlib.suppress(InputError):
            methods[name] = catalog.find("method", name)
    return {name: method for name, method in methods.items() if isinstance(task, method.task_type)}


def require_own_setting(name: str, task: Found[Task], method: str) -> None:
    """Answer a setting that the chosen method lacks with the methods that have it, if there are any."""
    if name in FOREIGN_SETTINGS:
        raise InputError(f"tutee has no {name}. {FOREIGN_SETTINGS[name]}")
    owners = [
        other
        for other, kind in _fitting(task.value).items()
        if renamed({name: 0}, kind).keys() <= declared(kind).keys()
    ]
    if owners and method not in owners:
        raise InputError(
            f"{name} is a setting of {', '.join(owners)}, but the method is {method}. "
            f"Add --method {owners[0]} (in Python, method={owners[0]!r})."
        )


def _require_fit(task: Found[Task], method: Found[Method]) -> None:
    if not isinstance(task.value, method.value.task_type):
        fitting = _fitting(task.value)
        raise InputError(f"The method {method.name} does not apply to {task.name}. Use: {', '.join(fitting)}.")


def _part(found: Found[Any]) -> Named:
    known = declared(type(found.value))
    settings = {name: plain(value, known[name].is_table) for name, value in found.value.values().items()}
    return Named(name=found.name, origin=found.origin, settings=settings)


def plain(value: Any, is_table: bool = False) -> Any:
    """A setting as JSON holds it. Arrays, functions and other objects leave only a mark.

    So does a dictionary, which may hold a whole dataset, unless the setting is declared as a table.
    """
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict) and is_table:
        entries = {key: plain(item, True) for key, item in value.items()}
        return GIVEN_IN_PYTHON if GIVEN_IN_PYTHON in entries.values() else entries
    if isinstance(value, list | tuple):
        items = [plain(item) for item in value]
        return GIVEN_IN_PYTHON if GIVEN_IN_PYTHON in items else items
    return msgspec.to_builtins(value) if isinstance(value, str | int | float | None) else GIVEN_IN_PYTHON


def recorded(part: Named, given: Any, what: str, folder: Path) -> Any:
    """What to resolve for a stored task or method. A run folder is data, and never chooses code to import."""
    if given is not None:
        return given
    import gymnasium

    section: catalog.Section = "task" if what == "task" else "method"
    if part.name in catalog.entries(section) and part.origin == "built-in":
        return part.name
    if part.name in gymnasium.registry and part.origin == "gymnasium":
        return part.name
    raise _own_code(folder, what, part.address)


def _own_code(folder: Path, what: str, address: str) -> InputError:
    return InputError(
        f"{folder} was trained with your own {what}, and a run folder never chooses code to import. "
        f"Name it again: --{what} {address} (in Python, {what}=...)."
    )


def stored_settings(part: Named) -> dict[str, Any]:
    """The settings that a record can give back."""
    return {name: value for name, value in part.settings.items() if value != GIVEN_IN_PYTHON}


def require_objects(part: Named, task: Task, folder: Path) -> None:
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
