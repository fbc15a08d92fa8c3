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
    import numpy as np
    from mujoco import mjtJoint, mjtTrn

    from tutee.sim.mujoco import actuators
    from tutee.sim.mujoco.simulation import compile_spec, load_spec
    from tutee.sim.mujoco.task import MujocoTask

    if mjcf is None:
        source, shown = text_of("arm.xml"), f'"""\n{text_of("arm.xml")}"""'
    else:
        source, shown = str(mjcf.absolute()), repr(Path(os.path.relpath(mjcf, path.parent)).as_posix())
    model = compile_spec(load_spec(source, MujocoTask))
    actuators.limits(model)
    # Only joints that a motor holds can stay at a goal; with tendons, say, there is no telling which those are.
    simple = np.flatnonzero(np.isin(model.jnt_type, [int(mjtJoint.mjJNT_HINGE), int(mjtJoint.mjJNT_SLIDE)]))
    is_direct = model.actuator_trntype == mjtTrn.mjTRN_JOINT
    joints = np.intersect1d(simple, model.actuator_trnid[:, 0]) if is_direct.all() else simple
    if not len(joints):
        raise InputError(
            "The model drives no hinge or slide joint, which this template needs. "
            "Run `tutee new mujoco` without --mjcf, and adapt that."
        )
    # The tip is the last site on a moving body, or else the last such body.
    moving = model.body_weldid != 0
    sites = [index for index in range(model.nsite) if moving[model.site_bodyid[index]]]
    tip = model.site(sites[-1]) if sites else model.body(int(moving.nonzero()[0][-1]))
    blanks = {
        "MODEL_SOURCE": shown,
        "JOINTS": repr([model.joint(joint).name or int(joint) for joint in joints]),
        "KEYFRAME": repr(model.key(0).name) if model.nkey else "None",
        "SUBSTEPS": str(max(round(0.04 / model.opt.timestep), 1)),
        "TIP": f"{'site' if sites else 'body'}({tip.name or tip.id!r})",
    }
    return string.Template(text_of("mujoco_reach.py.txt")).substitute(blanks), ["train", f"{path}:Reach"]
