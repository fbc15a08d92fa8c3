"""The policy camera against MuJoCo's own rays and closed forms, and the scenes that it draws."""

import mujoco
import numpy as np
import pytest

import tutee
from tutee.render import scenery
from tutee.render.eye import Lens
from tutee.render.lens import Optics, directions
from tutee.render.raycast import FAR
from tutee.render.renderer import Renderer
from tutee.render.view import TOWARDS_LIGHT
from tutee.sim.mujoco.cameras import in_scenes
from tutee.tasks.toss import Toss

SHAPES = ["sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh"]


def still_life(geoms, lens="", **eye):
    class Scene(tutee.MujocoTask):
        def model(self):
            return f"""<mujoco><asset><mesh name="m" vertex="0 0 0  .5 0 0  0 .4 0  0 0 .3"/></asset>
              <default><geom contype="0" conaffinity="0" rgba="1 1 1 1"/></default>
              <worldbody><camera pos="0.1 -0.2 2" euler="10 -5 30" {lens}/>{geoms}</worldbody></mujoco>"""

        observe = rewards = None

    Scene.eye = tutee.Eye(**eye)
    return Scene()


def renderer(task, resolution, threads=0):
    return Renderer(task.scene.model, task.eye, resolution, threads)


def photograph(task, resolution=48):
    data = mujoco.MjData(task.scene.model)
    mujoco.mj_forward(task.scene.model, data)
    pose = np.concatenate([data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()])
    return data, [one[0] for one in renderer(task, resolution).frames(pose[None], [0], "canonical")]


@pytest.mark.parametrize(("seed", "degrees", "fisheye"), [(0, 60, False), (1, 100, False), (2, 170, True)])
def test_depth_and_shading_agree_with_mujocos_rays(seed, degrees, fisheye):
    rng, geoms = np.random.default_rng(seed), '<geom type="plane" size="1.5 1 1"/>'
    for shape in SHAPES * 5:
        place, size, turn = (
            " ".join(map(str, x))
            for x in (rng.uniform(-0.9, 0.9, 3) + np.array([0, 0, 0.7]), rng.uniform(0.1, 0.3, 3), rng.normal(size=4))
        )
        form = 'mesh="m"' if shape == "mesh" else f'size="{size}"'
        geoms += f'<geom type="{shape}" {form} pos="{place}" quat="{turn}"/>'
    task = still_life(geoms, f'fovy="{degrees}"', fisheye=fisheye)
    data, (image, depth, _) = photograph(task)
    geom, normal, agree, met = np.zeros(1, np.int32), np.zeros(3), [], set()
    rays = (
        directions(48, Optics.of(task.scene.model, 0, equidistant=fisheye)).reshape(-1, 3)
        @ data.cam_xmat[0].reshape(3, 3).T
    )
    for ray, colour, ours in zip(rays, image.reshape(-1, 3), depth.ravel(), strict=True):
        theirs = mujoco.mj_ray(task.scene.model, data, data.cam_xpos[0], ray, None, True, -1, geom, normal)
        shade = 255 * (0.6 + 0.4 * max(normal @ TOWARDS_LIGHT, 0))
        agree.append(ours == FAR if theirs < 0 else abs(ours - theirs) < 1e-3 and abs(colour[0] - shade) < 1.5)
        met.add(task.scene.model.geom_type[geom[0]])
    assert len(met) == 7
    assert np.mean(agree) > 0.998


def test_a_landmark_of_two_pixels_is_placed_to_a_tenth_of_one():
    for point in np.random.default_rng(0).uniform(-0.4, 0.4, (5, 2)):
        task = still_life(f'<body mocap="true" pos="{point[0]} {point[1]} 0"><geom size="0.04"/></body>', 'fovy="50"')
        data, (_, _, covered) = photograph(task)
        x, y, z = (data.mocap_pos[0] - data.cam_xpos[0]) @ data.cam_xmat[0].reshape(3, 3)
        focal = 24 / np.tan(np.radians(25))
        centres = np.arange(48) + 0.5
        found = np.array([covered.sum(0) @ centres, covered.sum(1) @ centres]) / covered.sum()
        assert found == pytest.approx([24 - focal * x / z, 24 + focal * y / z], abs=0.1)


def spot(task):
    """Where a small landmark is seen, in an image of 64 pixels."""
    data, (_, _, covered) = photograph(task, 64)
    centres = np.arange(64) + 0.5
    return data, np.array([covered.sum(0) @ centres, covered.sum(1) @ centres]) / covered.sum()


SPOT = '<body mocap="true" pos="0.45 0.3 0"><geom size="0.04"/><site name="spot"/></body>'
SENSOR = 'name="eye" resolution="64 64" sensorsize="0.01 0.01" '


def test_focal_lengths_give_what_mujocos_own_sensor_does():
    task = still_life(SPOT, SENSOR + 'focalpixel="40 77"')
    spec = task.specification()
    kind = mujoco.mjtObj
    sensed = {"objtype": kind.mjOBJ_SITE, "objname": "spot", "reftype": kind.mjOBJ_CAMERA, "refname": "eye"}
    spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CAMPROJECTION, **sensed)
    theirs = mujoco.MjData(model := spec.compile())
    mujoco.mj_forward(model, theirs)
    assert spot(task)[1] == pytest.approx(theirs.sensordata, abs=0.15)


@pytest.mark.parametrize("fisheye", [False, True])
def test_the_principal_point_and_distortion_follow_opencv(fisheye):
    lens = 'projection="fisheye" distortion="0.3 0.1"' if fisheye else 'distortion="-0.3 0.1 0.05 -0.04"'
    data, found = spot(
        still_life(SPOT.replace("0.45 0.3", "1 0.9"), SENSOR + f'focalpixel="40 50" principalpixel="5 -3" {lens}')
    )
    x, y, z = (data.mocap_pos[0] - data.cam_xpos[0]) @ data.cam_xmat[0].reshape(3, 3) * [1, -1, -1]
    x, y, square = x / z, y / z, (x * x + y * y) / z**2
    if fisheye:
        angle = np.arctan(square**0.5)
        point = np.array([x, y]) * angle * (1 + 0.3 * angle**2 + 0.1 * angle**4) / square**0.5
    else:
        tangential = [0.1 * x * y - 0.04 * (square + 2 * x * x), 0.05 * (square + 2 * y * y) - 0.08 * x * y]
        point = np.array([x, y]) * (1 - 0.3 * square + 0.1 * square**2) + tangential
    assert found == pytest.approx(32 - np.array([5, -3]) + point * [40, 50], abs=0.2)


def test_each_row_has_its_own_field_of_view():
    class Zooming(type(still_life(SPOT))):
        def reset(self, sim, rows):
            sim.expand("cam_fovy")[rows, 0] = np.array([50.0, 90.0])[rows]

        def observe(self, sim):
            return sim.mocap_pos[:, 0]

        def actions(self, model):
            return tutee.Actions.box(-1, 1)

    images = Zooming().seen_through(Lens(64), 2).reset([0, 0]).images[0]
    for image, degrees in zip(images, (50, 90), strict=True):
        assert (image == photograph(still_life(SPOT, f'fovy="{degrees}"'), 64)[1][0]).all()


@pytest.mark.parametrize(
    "cover", ['<geom type="mesh" mesh="m" pos="0 -0.3 1.95"/>', '<geom type="box" size="1 1 0.001" pos="0 0 1.995"/>']
)
def test_a_camera_sees_out_of_a_housing_and_past_the_near_plane(cover):
    assert spot(still_life(SPOT + cover))[1] == pytest.approx(spot(still_life(SPOT))[1], abs=0.05)


def test_hidden_groups_and_transparent_geoms_are_not_drawn():
    _, (_, depth, _) = photograph(still_life('<geom size="1" group="3"/><geom size="1" rgba="1 0 0 0"/>'))
    assert (depth == FAR).all()


class Furnished(Toss):
    eye = tutee.Eye(fisheye=True, room=0.8)


@pytest.fixture(scope="module")
def views():
    cameras = Furnished().seen_through(Lens(32), 40, 2)
    return cameras, cameras.reset(range(40)).pose


def test_a_frame_depends_on_its_pose_and_number_alone(views):
    cameras, poses = views
    together = cameras.frames(np.tile(poses, (8, 1)), "random").image
    alone = renderer(Furnished(), 32, 1).frames(poses[7:8], [7], "random").image
    assert (together[7::40] == alone).all()
    assert (cameras.frames(in_scenes(poses[7:8], [8]), "random").image != alone).mean() > 0.9


def test_a_pair_shares_its_layout_but_not_its_looks(views):
    cameras, poses = views
    seen, truth, other = (
        cameras.frames(poses, kind, canonical) for kind, canonical in (("random", 0), ("random", 1), ("unseen", 1))
    )
    assert (truth.image == cameras.frames(poses, "canonical").image).all()
    assert (seen.image != truth.image).mean() > 0.9
    apart = [(np.abs(np.log(one.depth / truth.depth)) > 0.1).mean() for one in (seen, other)]
    assert 0 < apart[0] < 0.05 < 0.15 < apart[1]
    assert not cameras.frames(poses, "blank").image.any()


def test_furniture_keeps_out_of_the_room_and_textures_are_held_out():
    random = scenery.SceneRandom(np.arange(500), False)
    shapes = scenery.furniture(random, 2.0, distractors=True)
    standing = np.s_[:, : -scenery.DISTRACTORS]
    assert (np.linalg.norm(shapes.position[..., :2], axis=2) - shapes.reach)[standing].min() >= 2.0 - 1e-5
    assert shapes.position[:, -scenery.DISTRACTORS :, 2].max() < 1e-3
    trained, unseen = (
        set(scenery.random_paint(shapes, random._replace(unseen=held), np.zeros((0, 3)))[..., 6].ravel())
        for held in (False, True)
    )
    assert len(trained) == len(unseen) == scenery.TEXTURES
    assert not trained & unseen


def test_the_joints_say_nothing_of_the_object_or_the_goal():
    cameras = Toss().seen_through(Lens(16), 3)
    seen, observation = cameras.spaces.observations, Toss().environment(3).reset([1, 2, 3])
    assert [part.name for part in seen.for_actor().parts] == ["image", "joints"]
    assert (seen.raw(cameras.reset([1, 2, 3]))["joints"] == observation.vectors[:, :10]).all()


def test_sensor_noise_reaches_the_joints_as_it_does_the_same_readings_in_the_state():
    cameras = Toss(randomize=True).seen_through(Lens(16), 200)
    cameras.reset(range(200))
    observation = cameras.step(np.zeros((200, 5))).observation
    errors = observation.vectors - observation.exact
    np.testing.assert_array_equal(errors[:, 19:], errors[:, :10])
    # The deviation is uniform up to 5 mrad on angles, and ten times that on rates.
    assert errors[:, 19:].reshape(-1, 2, 5).std(axis=(0, 2)) == pytest.approx(
        np.array([0.005, 0.05]) / 3**0.5, rel=0.15
    )


def test_what_the_camera_could_not_show_is_refused():
    class Resized(Toss):
        def reset(self, sim, rows):
            sim.expand("geom_size")[rows] *= 1.01

    with pytest.raises(tutee.InputError, match="geom_size between episodes"):
        Resized().seen_through(Lens(16), 1).reset([0])
    for eye, message in (({"camera": "wrist"}, "Unknown camera"), ({"landmarks": ("gaol",)}, "Unknown landmark")):
        with pytest.raises(tutee.InputError, match=message):
            renderer(still_life("", **eye), 16)
    with pytest.raises(tutee.InputError, match="orthographic"):
        renderer(still_life("", 'projection="orthographic"'), 16)


def test_each_variant_of_a_multitask_is_drawn_with_its_own_model():
    cameras = Toss(multitask="object=ball,cube").seen_through(Lens(64), 4)
    observation, order = cameras.reset(range(4)), np.array([3, 0, 2, 1])
    together = cameras.frames(observation.pose[order], "random").image
    for image, row in zip(together, order, strict=True):
        pose = observation.pose[row]
        alone = [renderer(Toss(object=name), 64).frames(pose[None], [row], "random").image for name in ("ball", "cube")]
        assert [(image == one).all() for one in alone] == [row < 2, row >= 2]
    assert observation.vectors[:, -2:].tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
