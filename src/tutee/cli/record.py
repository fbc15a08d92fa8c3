"""``tutee record``."""

from collections.abc import Sequence

from tutee.api.recording import Recording, record
from tutee.api.trying import find_actor
from tutee.cli.opening import OWN_POLICY, add_policy_flag, add_source_flags
from tutee.cli.parsing import Parser, command_line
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
    task = found.value.replace({k: v for k, v in given.items() if k in declared(type(found.value))})
    changed = [(one, getattr(task, name)) for name, one in declared(type(task)).items()]
    flags = [word for one, value in changed if value != one.default for word in _flag(one.flag, value)]
    method = "sac" if demos.spaces.actions.is_continuous else "bc"
    if given.get("camera") and "camera" not in declared(type(task)):
        method, side = "flow", demos.spaces.observations.images[0].shape[0]
        flags += ["--camera", "--resolution", str(side)]
    words = ("train", given.get("task", found.name), *flags, "--method", method, "--demos", demos.name)
    print(f"Next:\n  {command_line('tutee', *words)}")


def _flag(flag: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-", 1)]
    if isinstance(value, dict):
        return [flag, ",".join(f"{key}={x!r}" for key, x in value.items())]
    return [flag, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
