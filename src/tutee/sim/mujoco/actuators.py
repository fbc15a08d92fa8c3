"""What each kind of MuJoCo actuator needs: its inputs' limits, the robot that it moves, and how to scale its force."""

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.spaces import Actions

_GAIN, _BIAS, _TRANSMISSION = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtTrn


def _name(model: mujoco.MjModel, index: int) -> str:
    return str(model.actuator(index).name or f"actuator {index}")


def _inputs(model: mujoco.MjModel) -> list[tuple[int, str]]:
    """For each entry of ``ctrl``, its actuator, and what the actuator calls it."""
    counts = enumerate(model.actuator_ctrlnum)
    return [
        (index, mujoco.mj_actuatorInputName(model, index, one) or "") for index, count in counts for one in range(count)
    ]


def limits(model: mujoco.MjModel, units: str = "") -> Actions:
    """One action for each input of each actuator, within its range."""
    if not model.nu:
        raise InputError("The model has no actuators. Add an <actuator> section to its MJCF.")
    limited = model.actuator_ctrllimited.astype(bool)[:, None]
    low, high = np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf]).T
    names = [_name(model, index) + f" {own}" * bool(model.actuator_ctrlnum[index] > 1) for index, own in _inputs(model)]
    for (index, own), name, is_limited in zip(_inputs(model), names, limited[:, 0], strict=True):
        if own in ("vel", "ff") and model.actuator_ctrlnum[index] > 1 and not is_limited:
            raise InputError(
                f"The input {name!r} has no limits. Give its actuator a {own}range, or leave it out of input."
            )
    return Actions.box(low, high, tuple(names), (units,) * model.nu if units else ())


def strength_powers(model: mujoco.MjModel) -> dict[str, Array]:
    """The power of s by which to multiply each entry of these fields, for every force and its limits to be × s.

    ``ctrl`` is among them, for the inputs that are themselves forces.
    """
    gain, bias, dynamics = (np.zeros((model.nactuator, 10)) for _ in range(3))
    for index in range(model.nactuator):
        gain_type, bias_type = _GAIN(model.actuator_gaintype[index]), _BIAS(model.actuator_biastype[index])
        if model.actuator_plugin[index] >= 0 or gain_type == _GAIN.mjGAIN_USER or bias_type == _BIAS.mjBIAS_USER:
            raise InputError(
                f"Strength cannot scale {_name(model, index)!r}, whose force comes from a plugin or a callback. "
                "Declare the task's physics without Strength."
            )
        gain[index, 2 if gain_type == _GAIN.mjGAIN_MUSCLE else slice(3)] = 1
        bias[index, 2 if bias_type == _BIAS.mjBIAS_MUSCLE else slice(3)] = 1
        if gain_type == _GAIN.mjGAIN_DCMOTOR:
            # With 1/s of the resistance the current is × s. The controller's gains, cogging and friction follow it.
            gain[index, :7], bias[index, :5] = (-1, 0, 0, 0, 1, 1, 1), (1, 0, 0, 1, 1)
            # So do the current's rate limit and the heat, which must still give the same temperature.
            dynamics[index, :7] = 0, 1, -1, 1, 0, 1, 1
    forces = np.array([own == "ff" for _, own in _inputs(model)], float)
    powers = {"actuator_gainprm": gain, "actuator_biasprm": bias, "actuator_dynprm": dynamics, "ctrl": forces}
    powers |= {"actuator_ctrlrange": np.column_stack([forces, forces]), "actuator_forcerange": np.ones((len(gain), 2))}
    for owner in ("jnt", "tendon"):
        powers[f"{owner}_actfrcrange"] = np.outer(getattr(model, f"{owner}_actfrclimited"), [1.0, 1.0])
    return {name: values for name, values in powers.items() if values.any()}


def fix_muscle_forces(model: mujoco.MjModel) -> None:
    """State each muscle's peak force. Left to MuJoCo it follows the masses, so heavier limbs would be stronger."""
    for values, is_muscle in (
        (model.actuator_gainprm, model.actuator_gaintype == int(_GAIN.mjGAIN_MUSCLE)),
        (model.actuator_biasprm, model.actuator_biastype == int(_BIAS.mjBIAS_MUSCLE)),
    ):
        chosen = is_muscle & (values[:, 2] < 0)
        values[chosen, 2] = values[chosen, 3] / np.maximum(model.actuator_acc0[model.actuator_outadr[chosen]], 1e-15)
