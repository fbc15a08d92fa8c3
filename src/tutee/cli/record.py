"""``tutee record``."""

from collections.abc import Sequence

from tutee.api.recording import Recording, record
from tutee.api.trying import find_actor
from tutee.cli.opening import OWN_POLICY, add_policy_flag, add_source_flags
from tutee.cli.parsing import Parser, command_line
from tutee.contracts import Task
from tutee.settings import declared


def run(arguments: Sequence[str]) -> None:
    parser = Parser("record", "SOURCE --episodes N --out DIR [task settings]")
    parser.add_settings("recording", Recording())
    add_policy_flag(parser)
    found = add_source_flags(parser, arguments, "a task that has a demonstrator, or a trained run")
    given = parser.read(arguments, "source", "--out")
    policy = given.pop(OWN_POLICY, None)
    demos = record(**given, demonstrator=policy and find_actor(policy))
    print(f"Wrote {demos.name}: {demos}.")
    method = "sac" if demos.spaces.actions.is_continuous else "bc"
    camera = given.get("camera") and "camera" not in declared(type(found.value))
    task = found.value.replace({k: v for k, v in given.items() if k in declared(type(found.value))})
    side = demos.spaces.observations.images[0].shape[0] if camera else None
    print_training(given.get("task", found.name), task, side, "flow" if camera else method, demos.name)


def print_training(name: str, task: Task, resolution: int | None, method: str, demos: str) -> None:
    """The command that learns from a recording, which with a ``resolution`` holds the cameras' images."""
    changed = [(one, getattr(task, key)) for key, one in declared(type(task)).items()]
    flags = [word for one, value in changed if value != one.default for word in _flag(one.flag, value)]
    flags += ["--camera", "--resolution", str(resolution)] if resolution else []
    print(f"Next:\n  {command_line('tutee', 'train', name, *flags, '--method', method, '--demos', demos)}")


def _flag(flag: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-", 1)]
    if isinstance(value, dict):
        return [flag, ",".join(f"{key}={x!r}" for key, x in value.items())]
    return [flag, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
