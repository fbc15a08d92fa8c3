"""The simulator against closed forms and a pixel-by-pixel ray, and the files that users write."""

import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tutee
from tutee.sim import PlanarWorld
from tutee.sim.planar.arenas import ARENAS
from tutee.sim.planar.layout import Lamp, Laser, LightSensor, Scanner
from tutee.tasks.navigate import Navigate, rules
from tutee.tasks.navigate.course import new_robot

WORLD = """<?xml version="1.0"?>
<fastsim>
  <display enable="true"/>
  <map name="worlds/map.png" size="400"/>
  <robot x="60" y="200" theta="90" diameter="10"/>
  <goal x="340" y="200" color="0" diameter="10"/>
  <laser angle="-90" range="500"/>
</fastsim>
"""


def room(gap=True):
    """200 pixels square, with a wall down the middle."""
    walls = np.zeros((200, 200), bool)
    walls[40 * gap :, 100:104] = True
    return walls


def write_world(text=WORLD, walls=None):
    Image.fromarray(~(room() if walls is None else walls)).save("map.png")
    Path("world.xml").write_text(text, "utf-8")
    return "world.xml"


def plain_ray(world, x, y, angle, reach):
    """Every pixel in turn, with integers alone and no skipping."""
    single, k = np.float32, world.scale

    def pixel(value):
        scaled = float(single(float(value) * k))
        return int(math.copysign(math.floor(abs(scaled) + 0.5), scaled))

    origin = np.array([pixel(x), pixel(y)])
    ends = [
        single(start) + single(part(float(single(angle)))) * single(reach)
        for start, part in ((x, math.cos), (y, math.sin))
    ]
    delta = np.array([pixel(end) for end in ends]) - origin
    axis = int(abs(delta[1]) >= abs(delta[0]))
    along, aside = np.eye(2, dtype=int)[[axis, 1 - axis]] * np.sign(delta)
    big, small = int(abs(delta[axis])), int(abs(delta[1 - axis]))

    def solid(i, j):
        column, row = origin + i * along + j * aside
        return not (0 <= row < world.walls.shape[0] and 0 <= column < world.walls.shape[1]) or world.walls[row, column]

    before, error_before = 0, big
    for i in range(1, big + 1):
        j = (big + 2 * i * small - 1) // (2 * big)
        error = big + 2 * i * small - 2 * big * j
        total = error + error_before
        cut = j > before and ((total <= 2 * big and solid(i, before)) or (total >= 2 * big and solid(i - 1, j)))
        if cut or solid(i, j):
            return math.dist((origin + i * along + j * aside) / k, (x, y))
        before, error_before = j, error
    return -1


def speckled(rng, size):
    return PlanarWorld(rng.random((90, 120)) < 0.003, size, scanners=(Scanner(-3.0, 3.0, 0.07, size / 2),))


@pytest.mark.parametrize("size", [120, 47.5, 400])
def test_skipping_misses_no_pixel(size):
    rng = np.random.default_rng(0)
    world = speckled(rng, size)
    for x, y, heading in np.float32(rng.uniform([0, 0, -3], [size, size * 0.74, 3], (4, 3))).tolist():
        expected = [plain_ray(world, x, y, heading + angle, size / 2) for angle in world.scanners[0].angles]
        np.testing.assert_allclose(world.scan(x, y, heading), expected, atol=1e-4)


@pytest.mark.parametrize("size", [120, 360, 900])
def test_asking_beam_by_beam_decides_as_a_whole_scan_does(size):
    rng = np.random.default_rng(1)
    walls = np.kron(rng.random((40, 40)) < 0.02, np.ones((3, 3), bool)) | (rng.random((120, 120)) < 0.0005)
    world = PlanarWorld(walls, size, (0, 0, 0), goals=((0, 0),))
    states = set()
    for pose in np.float32(rng.uniform([0, 0, -3], [size, size, 3], (600, 3))):
        lazy = new_robot(world, 1)
        lazy[:3] = pose
        rules.sense(world.clearance, lazy)
        whole, ranges = lazy.copy(), world.scan(*pose)
        whole[rules.SCANNED], whole[rules.RANGES :] = True, ranges
        assert rules.state(world.clearance, whole) == lazy[rules.STATE]
        for strategy in (rules.BEACON, rules.WALL):
            assert rules.command(world.clearance, lazy, strategy) == rules.command(world.clearance, whole, strategy)
        states.add(lazy[rules.STATE])
    assert len(states) > 20


def test_unequal_wheels_drive_a_circle():
    robot = PlanarWorld(np.zeros((300, 300), bool), 300).robot((150, 100, 0))
    # Wheels 20 apart that move 1 and 2 turn about a centre 30 away, on the side of rising y.
    for count in range(1, 100):
        x, y, heading = robot.move(1, 2)
        angle = count / 20
        np.testing.assert_allclose([x, y], [150 + 30 * math.sin(angle), 130 - 30 * math.cos(angle)], atol=1e-3)
        assert math.remainder(heading - angle, math.tau) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("heading", "wheels", "bumpers"), [(0.6, 4, (True, False)), (-0.6, 4, (False, True)), (3.1, -4, (False, False))]
)
def test_a_collision_undoes_the_move_and_sets_the_bumper_on_its_side(heading, wheels, bumpers):
    robot = PlanarWorld(room(), 200).robot((87, 100, heading))
    before = robot.pose
    assert robot.move(wheels, wheels + 0.1) == before
    assert robot.bumpers == bumpers
    robot.move(0, 0)
    assert robot.bumpers == (False, False)


def test_lasers_lamps_and_light_sensors():
    lamps = (Lamp(50, 150, 0, 5, True), Lamp(150, 100, 1, 5, True), Lamp(50, 120, 2, 5, False))
    down, ahead = math.pi / 2, 0.0
    sensors = [(down, 0, 0.5), (down + 0.3, 0, 0.5), (down, 1, 0.5), (ahead, 1, 0.5), (down, 2, 0.5)]
    lasers = (Laser(ahead, 80), Laser(ahead, 40), Laser(math.pi, 80))
    world = PlanarWorld(room(), 200, lasers=lasers, lamps=lamps, light_sensors=tuple(LightSensor(*s) for s in sensors))
    assert world.laser_ranges(50, 100, 0).tolist() == [50, -1, 51]
    # Seen; outside the opening; another colour; behind the wall; not lit.
    assert world.lights(50, 100, 0) == [True, False, False, False, False]
    robot = world.robot((50, 100, down))
    for _ in range(11):
        robot.move(4, 4)
    assert robot.activated == set()
    robot.move(4, 4)
    assert robot.activated == {0}


def test_every_public_world_opens_and_runs(shared):
    files = sorted((shared / "navigation/worlds").glob("*/*.xml"))
    assert len(files) == 8
    for path in files:
        world = PlanarWorld.load(path)
        assert world.fits(*world.start[:2])
        assert len(world.scan(*world.start)) == 200
        assert Navigate(world=path).arena.radius == pytest.approx(10)
    kitchen = PlanarWorld.load(files[0])
    assert (kitchen.radius, len(kitchen.lasers), kitchen.radars[0].slices) == (30, 2, 4)
    assert kitchen.lights(300, 300, 0) == [True]


def test_our_funnel_is_nearly_the_original(shared):
    original = PlanarWorld.load(shared / "navigation/worlds/entonnoir/entonnoir.xml")
    ours = PlanarWorld.load("funnel")
    assert (ours.walls != original.walls).sum() < 900
    assert (ours.start, ours.goals, ours.scanners) == (original.start, original.goals, original.scanners)


@pytest.mark.parametrize("name", ARENAS)
def test_each_arena_has_a_way_to_its_goal(name):
    world = Navigate(world=name).arena
    assert world.connects(world.start, world.goals[0], 1)


@pytest.mark.parametrize("form", ["1", "L", "P", "RGB", "transparent", "green", "I;16", "pbm"])
def test_a_drawing_means_the_same_however_it_was_saved(form):
    walls, name = room(), "map.pbm" if form == "pbm" else "map.png"
    grey = Image.fromarray(np.uint8(np.where(walls, 30, 240)))
    special = {
        "transparent": lambda: Image.fromarray(np.uint8(walls[..., None] * [0, 0, 0, 255])),
        "green": lambda: Image.fromarray(np.uint8(np.where(walls[..., None], [0, 255, 0], 255))),
        "I;16": lambda: Image.fromarray(np.uint16(np.where(walls, 9000, 60000))),
        "1": lambda: Image.fromarray(~walls),
        "pbm": lambda: Image.fromarray(~walls),
    }
    special.get(form, lambda: grey.convert(form))().save(name)
    np.testing.assert_array_equal(PlanarWorld.load(name).walls, walls)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_xml_is_read_in_world_units_and_degrees(encoding):
    Path(write_world()).write_text(WORLD.replace("worlds/", "C:\\maps\\"), encoding, newline="\r\n")
    world = PlanarWorld.load("world.xml")
    assert world.start == pytest.approx((60, 200, math.pi / 2))
    assert world.laser_ranges(*world.start) == pytest.approx([140])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("map.png", "plan.png", "'worlds/plan.png' is missing"),
        ("map.png", "world.xml", "Cannot read the map"),
        ("</fastsim>", "", "not well-formed XML .*line"),
        ("fastsim>", "mujoco>", "<mujoco>"),
        ('x="60"', 'x="198"', r"start \(198, 200\) is in a wall"),
        ('x="60"', 'x="900"', "off the map"),
        ('x="60"', 'x="60,5"', 'x="60,5"'),
        ('x="60"', 'x="nan"', 'x="nan"'),
        ('x="60"', 'x="335"', "already at the goal"),
        ('x="340"', 'x="4000"', "cannot be reached"),
        (' theta="90"', "", "Add theta="),
        ('size="400"', 'size="0"', "above 0"),
        ('size="400"', 'size="1"', "does not suit"),
        ("<robot", "<nobot", "one <robot>"),
        ("<goal", "<gaol", "Give --goal"),
        ("<laser ", '<radar slices="8" color="1" ', "counts the goals"),
        ("<laser ", '<laser_scanner angle_min="0" angle_max="90" angle_inc="1e-9" ', "beams at most"),
    ],
)
def test_a_faulty_world_is_refused_with_its_cause(old, new, message):
    with pytest.raises(tutee.InputError, match=message):
        tutee.train("navigate", world=write_world(WORLD.replace(old, new)), out="run")
    assert not Path("run").exists()


def test_a_gap_must_be_wider_than_the_robot():
    walls = room(gap=False)
    walls[50:60] = False
    with pytest.raises(tutee.InputError, match="cannot be reached"):
        Navigate(world=write_world(walls=walls)).fingerprints()
    walls[60] = False
    assert Navigate(world=write_world(walls=walls)).fingerprints()


def test_an_oversized_map_is_refused_from_its_header(cli):
    for side in (3000, 100_000):
        Path("huge.pbm").write_bytes(f"P4\n{side} {side}\n".encode())
        status, _, message = cli("train", "navigate", "--world", "huge.pbm")
        assert (status, message.count("\n")) == (2, 1)
        assert "larger than 2048" in message


def test_a_picture_needs_a_start_and_a_goal():
    write_world()
    with pytest.raises(tutee.InputError, match="--start X,Y and --goal X,Y"):
        Navigate(world="map.png").fingerprints()
    run = tutee.train(
        "navigate", "alone", world="map.png", start="30,20", goal="190,20", strategy="beacon", report=False
    )
    # 140 units at 4 a tick at best, and 3.6 while it weaves.
    assert 35 <= run.learned().history["length"][-1] <= 42
