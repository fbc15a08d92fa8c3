"""Short, working files for ``tutee new``.

A template is a function from the new file's path to its text and the words of the command that runs it.
"""

import os
import string
from pathlib import Path

from tutee.errors import InputError

Template = tuple[str, list[str]]


def text_of(name: str) -> str:
    """One of the files in this folder."""
    return Path(__file__).with_name(name).read_text("utf-8")


def jax(path: Path) -> Template:
    return text_of("jax_pendulum.py.txt"), ["train", f"{path}:SwingUp"]


def mujoco(path: Path, mjcf: Path | None = None) -> Template:
    """A reaching task, for a small arm of our own or for the user's robot."""
    from mujoco import mjtJoint

    from tutee.sim.mujoco_task import MujocoTask
    from tutee.sim.simulation import actuator_limits, compile_spec, load_spec

    if mjcf is None:
        source, shown = text_of("arm.xml"), f'"""\n{text_of("arm.xml")}"""'
    else:
        source, shown = str(mjcf.absolute()), repr(Path(os.path.relpath(mjcf, path.parent)).as_posix())
    model = compile_spec(load_spec(source, MujocoTask))
    actuator_limits(model)
    if not (model.jnt_type == mjtJoint.mjJNT_HINGE).any():
        raise InputError(
            "The model has no hinge joints, which this template needs. "
            "Run `tutee new mujoco` without --mjcf, and adapt that."
        )
    # The tip is the last site on a moving body, or else the last such body.
    moving = model.body_weldid != 0
    sites = [index for index in range(model.nsite) if moving[model.site_bodyid[index]]]
    tip = model.site(sites[-1]) if sites else model.body(int(moving.nonzero()[0][-1]))
    blanks = {
        "MODEL_SOURCE": shown,
        "KEYFRAME": repr(model.key(0).name) if model.nkey else "None",
        "SUBSTEPS": str(max(round(0.04 / model.opt.timestep), 1)),
        "TIP": f"{'site' if sites else 'body'}({tip.name or tip.id!r})",
    }
    return string.Template(text_of("mujoco_reach.py.txt")).substitute(blanks), ["train", f"{path}:Reach"]
