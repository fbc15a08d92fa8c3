"""A sky and a sun for MuJoCo's viewer, which shows a model without them in the dark."""

import mujoco

from tutee.render.view import SKY, TOWARDS_LIGHT

ZENITH = (0.86, 0.9, 0.97)


def add_daylight(spec: mujoco.MjSpec) -> None:
    """Add whichever of the two a model lacks. tutee's own cameras have their own, and ignore these."""
    skybox, gradient = mujoco.mjtTexture.mjTEXTURE_SKYBOX, mujoco.mjtBuiltin.mjBUILTIN_GRADIENT
    if not any(texture.type == skybox for texture in spec.textures):
        spec.add_texture(name="tutee sky", type=skybox, builtin=gradient, rgb1=ZENITH, rgb2=SKY, width=32, height=32)
    if not spec.lights:
        sun = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        spec.worldbody.add_light(type=sun, pos=3 * TOWARDS_LIGHT, dir=-TOWARDS_LIGHT, diffuse=[0.5] * 3)
        spec.visual.headlight.ambient, spec.visual.headlight.diffuse = [0.45] * 3, [0.35] * 3
