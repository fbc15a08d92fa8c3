import gymnasium
import jax
import numpy as np
import pytest
import toys
from toys import QUIET, SMALL, SMALL_TOSS

import tutee
from tutee.api.planning import RunPlan
from tutee.contracts import Job
from tutee.policy import Dense, Layer, Moments, Normaliser, forward
from tutee.policy.weights import nested
from tutee.rl.collect import Rollout
from tutee.rl.ppo_update import Hyperparameters, likelihood, prepare
from tutee.spaces import Actions, Observation


def value_at_zero(run):
    policy = run.learned()
    scaled = forward(nested("critic", policy.extras), policy.normaliser(np.zeros(1)), "tanh")[0]
    return scaled * max(np.sqrt(policy.extras["returns.variance"]), 0.01 * policy.extras["returns.mean"])


def test_a_time_limit_is_not_an_ending():
    run = tutee.train(toys.Endless, steps=12_000, discount=0.9, learning_rate=0.01, **SMALL, **QUIET)
    assert value_at_zero(run) == pytest.approx(10, rel=0.05)


def test_termination_is_an_ending_and_constant_rewards_do_no_harm():
    run = tutee.train(toys.Toy, steps=20_000, discount=0.9, learning_rate=0.03, **SMALL, **QUIET)
    assert value_at_zero(run) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_advantages_match_their_definition(seed):
    rng, shape, discount, decay = np.random.default_rng(seed), (12, 3), 0.9, 0.8
    seen, final, reward = rng.normal(size=(*shape, 1)), rng.normal(size=(*shape, 1)), rng.normal(size=shape)
    terminated, truncated, broken = rng.random((3, *shape)) < 0.2
    rollout = Rollout(
        (Observation(seen),), np.zeros((*shape, 1)), reward, terminated, truncated, (Observation(final),), ~broken
    )
    doubling = (Layer(np.full((1, 1), 2.0), np.zeros(1)),)
    batch, _ = prepare(
        Dense(()),
        doubling,
        (Normaliser.identity(1),),
        (None, None),
        rollout,
        Hyperparameters(0, discount, decay, 0, 0, 0),
    )

    expected = np.zeros(shape)
    for start, row in np.ndindex(shape):
        for time in range(start, shape[0]):
            if broken[time, row]:
                break
            future = 0 if terminated[time, row] else 2 * final[time, row, 0]
            error = reward[time, row] + discount * future - 2 * seen[time, row, 0]
            expected[start, row] += (discount * decay) ** (time - start) * error
            if terminated[time, row] or truncated[time, row]:
                break
    np.testing.assert_allclose(batch.advantage, expected.ravel(), atol=1e-5)
    np.testing.assert_allclose(batch.target, (expected + 2 * seen[..., 0]).ravel(), atol=1e-5)
    np.testing.assert_array_equal(batch.weight, ~broken.ravel())


def test_likelihood_is_the_gaussian_one():
    from scipy.stats import norm

    rng = np.random.default_rng(0)
    means, actions, deviation = rng.normal(size=(6, 2)), rng.normal(size=(6, 2)), np.array([0.3, 2.0])
    ours, *_ = likelihood(Actions.box([-1, -1], 1), means, np.log(deviation), actions)
    np.testing.assert_allclose(ours - np.log(2 * np.pi), norm.logpdf(actions, means, deviation).sum(1), rtol=1e-5)


def test_actions_with_odd_bounds_are_found_inside_the_box():
    policy = tutee.train(toys.OddBounds, steps=50_000, **QUIET).learned()
    assert np.all(np.abs(policy([0.0]) - [0.8, -30]) < [0.04, 2.5])


@pytest.mark.parametrize(("low", "high"), [([-1, -np.inf], [1, 1]), ([-1, 2], [1, 2])])
def test_unusable_action_bounds_name_their_dimension(low, high):
    class Unbounded(toys.Toy):
        action_space = gymnasium.spaces.Box(np.float32(low), np.float32(high))

    with pytest.raises(tutee.InputError, match=r"Action 1 has the range .* finite limits"):
        tutee.train(Unbounded, **QUIET)


@pytest.mark.parametrize("sizes", [{"rollout": 65, "batch": 64}, {"rollout": 1}, {"rollout": 1, "batch": 1}])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(tutee.InputError, match="batch"):
        tutee.train(toys.Toy, environments=1, **sizes, **QUIET)


def test_the_normaliser_agrees_with_float64_and_cannot_overflow():
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.full(4000, 3.0), rng.normal(1e4, 0.1, 4000)]).astype(np.float32)
    moments = Moments.empty((2,))
    for part in np.split(rows, [1, 8, 8, 1000]):
        moments = moments.add(part)
    np.testing.assert_allclose(moments.mean, rows.mean(0, dtype=float), rtol=1e-12)
    np.testing.assert_allclose(moments.variance, rows.var(0, dtype=float), rtol=1e-7, atol=1e-20)
    late = moments._replace(samples=np.float64(2**31 - 5)).add(rows)
    assert late.samples == 2**31 + 3995
    standard = late.normaliser(0.01)(rows)
    assert np.abs(standard[:, 0]).max() == 0 and standard[:, 1].std() == pytest.approx(1, abs=0.01)
    assert late.normaliser(0.01)(np.float32([1e30, -1e30])).tolist() == [10, -10]


@pytest.fixture
def compilations():
    events = []

    def listen(name, *_, **__):
        events.extend([name] * name.endswith("jaxpr_to_mlir_module_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def test_stages_move_the_goals_without_recompiling(compilations):
    plan = RunPlan.make("toss", None, SMALL_TOSS | {"steps": 256 * 15, "curriculum": "stages", "hidden": (9,)})
    trainer = plan.method.value.trainer(Job(plan.task.value))
    state, spreads = trainer.step(trainer.init())[0], []
    assert compilations
    compilations.clear()
    for _ in range(14):
        state, _ = trainer.step(state)
        spreads.append(np.abs(state.collector.observation.vectors[:, 17]).max())
    assert spreads[3] == 0 and 0.15 < spreads[8] <= 0.3 < spreads[13] <= 0.6
    assert not compilations


class Graded(toys.Toy):
    """Succeeds below level 0.5, and pays its level."""

    level = 1.0

    def begin(self):
        self.drawn = self.level

    def step(self, action):
        return self.see(), self.drawn, True, False, {"is_success": self.drawn < 0.49}


def test_the_automatic_curriculum_rises_until_success_stops():
    run = tutee.train(Graded, steps=64 * 20, curriculum="automatic", **SMALL, **QUIET)
    assert [row["level"] for row in run.metrics] == pytest.approx([min(0.05 * count, 0.5) for count in range(20)])
    assert run.metrics[-1]["return"] == pytest.approx(0.5)
    assert run.evaluation.metrics["return"].mean == 1


def test_the_mixed_curriculum_draws_every_level():
    environment = tutee.train(Graded, steps=640, curriculum="mixed", **SMALL, **QUIET)
    assert np.mean([row["success"] for row in environment.metrics]) == pytest.approx(0.5, abs=0.08)


def test_a_curriculum_needs_a_task_with_levels():
    with pytest.raises(tutee.InputError, match="declares no difficulty"):
        tutee.train(toys.Toy, curriculum="stages", **QUIET)


def test_init_starts_from_the_earlier_policy():
    first = tutee.train(toys.OddBounds, steps=3000, learning_rate=0.003, **SMALL, **QUIET)
    second = tutee.train(toys.OddBounds, steps=64, learning_rate=1e-9, init=first.path, **SMALL, **QUIET)
    np.testing.assert_allclose(second.learned()([0.0]), first.learned()([0.0]), atol=1e-4)
    with pytest.raises(tutee.InputError, match="was made for"):
        tutee.train(toys.Toy, init=first.path, **QUIET)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "solved"), [("CartPole-v1", 475), ("InvertedPendulum-v5", 950)])
def test_defaults_solve_stock_tasks(name, solved):
    assert tutee.train(name, seed=7, **QUIET).evaluation.metrics["return"].mean >= solved


@pytest.mark.parametrize("shape", [(7, 3, 5), (7, 5, 3), (2, 7, 4, 1), (4, 2)])
def test_the_arranged_product_has_the_plain_gradient(shape):
    from tutee.policy.product import product

    rng = np.random.default_rng(0)
    given = rng.normal(size=shape[:-1]), rng.normal(size=shape[-2:])
    ours, plain = (
        jax.grad(lambda x, w, f=f: jax.numpy.sin(f(x, w)).sum(), (0, 1))(*given) for f in (product, jax.numpy.matmul)
    )
    for one, other in zip(ours, plain, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_tuned_settings_add_to_those_of_the_parents():
    from tutee.tasks.toss import Toss

    patient = type("Patient", (Toss,), {"tuned": {"ppo": {"discount": 0.5}}})
    method = RunPlan.make(patient, None, {"object": "cube"}).method.value
    assert (method.discount, method.steps) == (0.5, 3_000_000)
    with pytest.raises(tutee.InputError, match=r"Faulty\.tuned must be a mapping"):
        RunPlan.make(type("Faulty", (Toss,), {"tuned": {"discount": 0.5}}), None, {})
