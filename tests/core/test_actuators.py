"""Randomisation, and MuJoCo's less usual features, against plain MuJoCo."""

import mujoco
import numpy as np
import pytest

import tutee
from tutee.spaces import Actions

ARM = """<mujoco>{top}<worldbody><site name="wall" pos="0 0 0.3"/>
  <body name="link"><joint name="hinge" axis="0 1 0" range="-60 60" armature="1e5" {joint}/>
    <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/><site name="tip" pos="0.2 0 0"/></body>{bodies}
  </worldbody><tendon><spatial name="cord" {cord}><site site="wall"/><site site="tip"/></spatial></tendon>
  <actuator>{actuator}</actuator></mujoco>"""
MOTOR = '<motor joint="hinge" ctrlrange="-1 1" gear="10"/>'


def task(actuator=MOTOR, top="", joint="", cord="", bodies="", **members):
    text = ARM.format(actuator=actuator, top=top, joint=joint, cord=cord, bodies=bodies)
    usual = {
        "model": lambda self: text,
        "observe": lambda self, sim: sim.qfrc_actuator,
        "rewards": lambda self, sim, action: {"none": np.zeros(sim.nsim)},
    }
    return type("Arm", (tutee.MujocoTask,), usual | members)


def seen(kind, actions, size=1, **settings):
    environment = kind(**settings).environment(size)
    environment.reset(range(size))
    shape = size, environment.spaces.actions.size
    return np.array([environment.step(np.full(shape, action, float)).final.vectors for action in actions])


@pytest.mark.parametrize(
    "parts",
    [
        {"actuator": '<muscle tendon="cord" lengthrange="0.25 0.45" scale="1e-3" ctrlrange="0 1"/>'},
        {"actuator": '<muscle joint="hinge" force="40" ctrlrange="0 1"/>'},
        {"actuator": '<dcmotor joint="hinge" resistance="2" motorconst="0.5" ctrlrange="-12 12"/>'},
        {"actuator": '<position joint="hinge" kp="50" forcerange="-2 2" ctrlrange="-1 1"/>'},
        {"actuator": '<pid joint="hinge" kp="5" input="pos ff" posrange="-1 1" ffrange="-3 3"/>'},
        {"joint": 'actuatorfrcrange="-2 2"'},
        {"actuator": '<motor tendon="cord" ctrlrange="-1 1" gear="10"/>', "cord": 'actuatorfrcrange="-0.2 0.2"'},
    ],
    ids=["muscle", "stated muscle", "dcmotor", "limited servo", "pid", "joint limit", "tendon limit"],
)
@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_strength_scales_any_actuators_force(parts, factor):
    kind = task(**parts, physics={"strength": tutee.Strength(factor, factor), "mass": tutee.Mass(3, 3)})
    plain, scaled = (seen(kind, [0.7] * 3, randomize=flag) for flag in (False, True))
    assert np.abs(plain).min() > 0.01 and scaled / plain == pytest.approx(factor, rel=1e-4)


def test_a_factor_applies_to_what_the_task_sets_in_every_episode():
    def reset(self, sim, rows):
        sim.expand("body_mass")[rows, 1] = 5

    environment = task(reset=reset, horizon=1, physics={"mass": tutee.Mass(0.9, 1.1)})(randomize=True).environment(50)
    environment.reset(range(50))
    for _ in range(5):
        masses = environment.sim.expand("body_mass")[:, 1]
        assert 4.5 <= masses.min() < 4.7 and 5.3 < masses.max() <= 5.5
        environment.step(np.zeros((50, 1)))


def remembering(self, sim, action):
    sim.memory["last"][:] = sim.ctrl[:] = action
    sim.advance(self.substeps)


def test_a_delay_reaches_the_motor_and_not_the_observed_command():
    def observe(self, sim):
        return np.hstack([sim.ctrl, sim.memory["last"], sim.qfrc_actuator / 10])

    physics = {"delay": tutee.Delay(0.006, 0.006)}
    kind = task(observe=observe, advance=remembering, memory={"last": (1,)}, physics=physics)
    expected = [[0.5, 0.5, 0.4 * 0.5], [-1, -1, 0.6 * 0.5 - 0.4]]
    np.testing.assert_allclose(seen(kind, [0.5, -1], randomize=True)[:, 0], expected, rtol=1e-6)


def test_a_range_need_not_reach_the_models_own_value():
    environment = task(physics={"delay": tutee.Delay(0.019, 0.02)})(randomize=True).environment(20)
    for level in (0, 1):
        environment.levels = level, level
        environment.reset(range(20))
        assert (np.abs(environment.randomiser.values - 0.0195) < 0.000501).all()


def stacking(noise):
    def advance(self, sim, action):
        sim.memory["past"][:] = sim.qpos
        remembering(self, sim, action)

    def reset(self, sim, rows):
        sim.memory["goal"][rows] = 0.25

    def observe(self, sim):
        return {"angle": sim.qpos, "rate": sim.qvel} | sim.memory

    memory = {"past": (1,), "goal": (1,), "last": (1,)}
    return task(advance=advance, reset=reset, observe=observe, memory=memory, physics={"noise": noise})


def test_noise_spares_commands_and_is_drawn_once_for_each_reading():
    angle, rate, past, goal, last = seen(stacking(tutee.Noise(0.1, 0.1)), [0.5] * 3, 500, randomize=True).T
    assert (angle.std(), rate.std()) == pytest.approx((0.1, 0.1), rel=0.1)
    assert (goal == 0.25).all() and (last == 0.5).all()
    np.testing.assert_array_equal(past[:, 1:], angle[:, :-1])


def test_noise_may_be_given_by_part():
    columns = seen(stacking(tutee.Noise(0.1, 0.1, {"rate": 3})), [0.5], 2000, randomize=True).T
    assert columns.std(axis=(1, 2)) == pytest.approx([0, 0.3, 0, 0, 0], abs=0.02)


BOX = """<geom type="plane" size="0 0 1" pos="0 0 -1"/>
<body pos="1 0 -0.9"><freejoint/><geom type="box" size=".1 .1 .1"/></body>"""


@pytest.mark.parametrize("field", ["cfrc_ext", "cfrc_int", "cacc", "subtree_linvel", "subtree_angmom"])
def test_fields_that_only_sensors_ask_for_have_their_values(field):
    kind = task(bodies=BOX, observe=lambda self, sim: getattr(sim, field))
    model = kind().compiled
    data = mujoco.MjData(model)
    data.ctrl[:] = 1
    mujoco.mj_step(model, data, 15)
    for compute in (mujoco.mj_forward, mujoco.mj_rnePostConstraint, mujoco.mj_subtreeVel):
        compute(model, data)
    assert np.abs(getattr(data, field)).max() > 1e-4
    np.testing.assert_allclose(seen(kind, [1] * 3)[-1, 0], getattr(data, field).ravel(), rtol=1e-4, atol=1e-7)


def test_each_input_of_a_pid_is_an_action():
    kind = task('<pid name="elbow" joint="hinge" kp="5" input="pos ff" posrange="-1 1" ffrange="-3 3"/>')
    expected = Actions.box([-1, -3], [1, 3], ("elbow pos", "elbow ff"))
    assert kind().environment(1).spaces.actions == expected


def test_one_seed_gives_one_episode_where_bodies_start_asleep():
    sleeper = '<body pos="0.25 0 0.07" sleep="init"><freejoint/><geom size="0.04"/></body>'

    def reset(self, sim, rows):
        sim.qvel[rows, 0] = -1

    top = '<option><flag sleep="enable"/></option>'
    environment = task(top=top, bodies=sleeper, reset=reset, observe=lambda self, sim: sim.qpos)().environment(1)
    episodes = []
    for _ in range(2):
        environment.reset([0])
        episodes.append([environment.step(np.zeros((1, 1))).final.vectors for _ in range(12)])
    assert np.ptp(episodes[0], axis=0)[0, 1:].any()
    np.testing.assert_array_equal(*episodes)


CLOTH = """<geom type="plane" size="0 0 1" pos="0 0 -1" friction="0.01" euler="0 20 0"/>
<flexcomp name="cloth" type="grid" count="3 3 1" spacing="0.1 0.1 0.1" pos="0 0 -0.99" euler="0 20 0" dim="2"
  radius="0.01"><edge equality="true"/><contact friction="0.3" selfcollide="none"/></flexcomp>"""


def test_friction_reaches_a_flex():
    def slid(factor):
        kind = task(bodies=CLOTH, observe=lambda self, sim: sim.qvel, physics={"f": tutee.Friction(factor, factor)})
        return np.abs(seen(kind, [0] * 30, randomize=True)[-1]).max()

    # It slides only where the friction is below tan 20° = 0.36.
    assert slid(0.5) > 0.3 > 0.05 > slid(2.0)


def test_too_small_an_arena_is_named():
    boxes = BOX + "".join(
        f'<body pos="{x} 2 -0.9"><freejoint/><geom type="box" size=".1 .1 .1"/></body>' for x in range(12)
    )
    with pytest.raises((tutee.RunError, tutee.InputError), match="<size memory="):
        seen(task(top='<size memory="60K"/>', bodies=boxes), [0] * 5)


@pytest.mark.parametrize("target", ['tendon="cord"', 'jointinparent="hinge"', 'site="tip"'])
def test_the_default_joints_are_the_robots_under_any_transmission(target):
    loose = '<body pos="0 3 0"><joint type="slide"/><geom size="0.1"/></body>'
    arm = task(f'<motor {target} ctrlrange="-1 1"/>', bodies=loose)()
    sim = arm.environment(1).sim
    sim.qpos[:], sim.qvel[:] = (0.1, 0.2), (0.3, 0.4)
    assert arm.joints(sim).tolist() == [[0.1, 0.3]]
