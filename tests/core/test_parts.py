"""Who sees which part of an observation: privileged parts, images, and several cameras."""

import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
import toys
from gymnasium.spaces import Box, Dict
from PIL import Image
from toys import QUIET, SMALL, SMALL_TOSS

import tutee
from tutee.api.planning import RunPlan
from tutee.contracts import Job
from tutee.policy.reader import Reader
from tutee.spaces import Observation, Observations, Part
from tutee.tasks.toss import Toss

TOY = {"ppo": SMALL | {"steps": 3000}, "sac": {"steps": 1500, "hidden": (64, 64), "batch": 32, "episodes": 8}}


class Secret(toys.Toy):
    """The best action is the sum of a public number and a privileged one, and the latter is also paid."""

    observation_space = Dict({"a": Box(-1, 1, (1,)), "privileged_b": Box(-1, 1, (1,)), "z": Box(-1, 1, (1,))})

    def begin(self):
        self.parts = dict(
            zip(self.observation_space, np.float32(self.np_random.uniform(-0.5, 0.5, (3, 1))), strict=True)
        )

    def see(self):
        return self.parts

    def pay(self, action):
        return float(
            3 * self.parts["privileged_b"][0] - (action - self.parts["z"] - self.parts["privileged_b"])[0] ** 2
        )


@pytest.mark.parametrize("method", TOY)
def test_a_privileged_part_reaches_the_critic_alone(method):
    run = tutee.train(Secret, method, learning_rate=0.01 if method == "ppo" else None, **TOY[method], **QUIET)
    policy, session = run.learned(), onnxruntime.InferenceSession(run.export("policy.onnx"))
    layout = json.loads(session.get_modelmeta().custom_metadata_map["observation"])
    assert [(part["path"], part["start"]) for part in layout] == [(["a"], 0), (["z"], 1)]
    seen = {"a": [0.1], "z": [0.3]}
    assert policy(seen) == policy(seen | {"privileged_b": [np.nan]}) == pytest.approx(0.3, abs=0.2)
    assert session.run(None, {"observation": np.float32([[0.1, 0.3]])})[0][0] == pytest.approx(policy(seen), abs=1e-5)
    # Without the privileged part, nearly all of the return's variance would be left.
    assert run.metrics[-1]["value loss"] < 0.1


def test_a_teacher_sees_privileged_parts_and_no_actor_starts_from_it():
    teacher = tutee.train(Secret, privileged=True, learning_rate=0.01, **TOY["ppo"], **QUIET)
    assert teacher.learned()({"a": [0], "privileged_b": [0.4], "z": [0]}) == pytest.approx(0.4, abs=0.15)
    with pytest.raises(tutee.InputError, match="takes --privileged"):
        tutee.train(Secret, init=teacher.path, privileged=False, **QUIET)
    student = tutee.train(Secret, "bc", demos=teacher.path, steps=50, episodes=2, **QUIET).learned()
    assert [part.name for part in student.spaces.observations.parts] == ["a", "z"]


def test_recordings_need_no_privileged_parts_to_be_cloned():
    logged = {"observations": {"a": np.zeros((9, 1)), "z": np.zeros((9, 1))}, "actions": np.full((9, 1), 0.5)}
    policy = tutee.train(Secret, "bc", demos=[logged], steps=300, episodes=2, **QUIET).learned()
    assert policy({"a": [0], "z": [0]}) == pytest.approx(0.5, abs=0.05)


def test_an_actor_must_have_something_to_see():
    class Blind(toys.Toy):
        observation_space = Dict({"privileged": Box(-1, 1, (1,))})

        def see(self):
            return {"privileged": np.zeros(1, np.float32)}

    with pytest.raises(tutee.InputError, match="would see nothing"):
        tutee.train(Blind, **QUIET)


def test_the_critic_sees_no_sensor_noise():
    class Shaky(Toss):
        physics = {"noise": tutee.Noise(5.0, 5.0)}

    plan = RunPlan.make(Shaky, "ppo", SMALL_TOSS | {"randomize": True})
    trainer = plan.method.value.trainer(Job(plan.task.value))
    actors, critics = trainer.step(trainer.init())[0].observations
    assert actors.variance[:5].min() > 15 and critics.variance[:5].max() < 1


@pytest.mark.parametrize(("shape", "to_hwc"), [((37, 50, 3), (0, 1, 2)), ((3, 37, 50), (1, 2, 0))])
def test_a_large_image_is_averaged_down_as_pillow_does(shape, to_hwc):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    layout = Observations.of(Box(0, 255, shape, np.uint8))
    (ours,) = Reader(layout, layout, resolution=16)(None, Observation(np.zeros((1, 0)), (image[None],)))[1].images
    theirs = np.asarray(Image.fromarray(image.transpose(to_hwc)).crop((0, 0, 48, 36)).reduce(4))
    assert ours.dtype == np.uint8 and np.abs(ours[0, 0] - theirs.astype(int)).max() <= 1


def test_only_large_grids_of_bright_bytes_are_images():
    spaces = [
        (255, (16, 20), np.uint8),
        (255, (7, 7, 3), np.uint8),
        (1, (32, 32), np.uint8),
        (255, (32, 32), np.float32),
    ]
    assert [Observations.of(Box(0, *one)).parts[0].image for one in spaces] == [True, False, False, False]
    assert Part.holding((), (128,), np.uint8) == Part((), (128,))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "method", "settings"),
    [("HWC", "ppo", {}), ("CHW", "sac", {}), ("HW", "ppo", {"history": 2}), ("THW", "ppo", {"recurrent": 4})],
)
def test_a_policy_learns_from_a_gymnasium_image_and_exports(layout, method, settings):
    make = lambda: toys.Dot(layout, 42, 27)  # noqa: E731
    run = tutee.train(make, method, resolution=32, learning_rate=0.003, **TOY[method], **settings, **QUIET)
    # The best fixed action earns −0.35.
    assert run.evaluation.metrics["return"].mean > -0.2
    policy, episodes = run.learned(), [[make().reset(seed=3 * seed + i)[0] for i in range(3)] for seed in range(2)]
    np.testing.assert_allclose(toys.onnx_episodes(policy, episodes), toys.own_episodes(policy, episodes), atol=1e-4)


def test_images_beside_vectors_are_recorded_and_cloned():
    def make():
        space = Dict({"pixels": toys.Dot().observation_space, "side": Box(-1, 1, (1,))})
        return gymnasium.wrappers.TransformObservation(toys.Dot(), lambda x: {"pixels": x, "side": np.ones(1)}, space)

    def point(observation):
        return np.argwhere(observation["pixels"][..., 0] > 99).mean(0) / [10, 13] - 0.95

    assert (
        tutee.record(make, demonstrator=point, episodes=200, out="dots").episodes[0].observations.images[0].dtype
        == np.uint8
    )
    logs = tutee.train("logs", "bc", data="dots", steps=200, batch=32, **QUIET)
    assert logs.evaluation.metrics["held-out error"].mean < 0.15
    assert tutee.Run(logs.path, make).evaluate(20).metrics["return"].mean > -0.1


class TwoEyes(Toss):
    eye = [tutee.Eye("above"), tutee.Eye("side")]

    def dress(self, spec):
        super().dress(spec)
        spec.worldbody.add_camera(name="side", pos=[1, -1.2, 1.4], xyaxes=[1, 0, 0, 0, 0.7, 0.7], fovy=60)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("ppo-camera", {"steps": 256, "environments": 4, "rollout": 32, "batch": 64, "epochs": 1, "history": 2}),
        ("sac", {"steps": 1000, "camera": True, "batch": 8, "updates": 0.04}),
    ],
)
def test_a_task_may_have_several_cameras(method, settings, press_ctrl_c):
    settings = settings | QUIET | {"resolution": 16, "channels": (4,), "hidden": (8,), "episodes": 2}
    run = tutee.train(TwoEyes, method, out="whole", **settings)
    press_ctrl_c(settings["steps"] // 2)
    with pytest.raises(KeyboardInterrupt):
        tutee.train(TwoEyes, method, out="split", **settings)
    assert (
        tutee.resume("split", TwoEyes, progress=False).folder.model_file.read_bytes()
        == run.folder.model_file.read_bytes()
    )

    policy, (black, white) = run.learned(), np.uint8([0, 255])[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    episodes = [
        [{"image": {"above": a, "side": b}, "joints": np.zeros(10)}]
        for a, b in ((black, black), (white, black), (black, white))
    ]
    actions = toys.own_episodes(policy, episodes)
    assert len(np.unique(actions, axis=0)) == 3
    np.testing.assert_allclose(toys.onnx_episodes(policy, episodes), actions, atol=1e-4)
    assert policy.figures(TwoEyes())[0].title == "What the policy sees"
    with pytest.raises(tutee.InputError, match="several eyes"):
        tutee.train(TwoEyes, "rcan", **QUIET)
