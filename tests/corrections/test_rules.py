import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

import tutee
from tutee import InputError
from tutee.contracts import Job
from tutee.corrections import (
    Bayes,
    CorrectionTask,
    Gradient,
    Learner,
    Mof,
    One,
    Prior,
    Rule,
    Strol,
    calibrate,
    diagnostics,
    humans,
)
from tutee.corrections.bayes import greedy_pushes
from tutee.corrections.prior import direction
from tutee.corrections.recurrent import RecurrentRule
from tutee.corrections.rules import GradientRule
from tutee.corrections.strol import lyapunov
from tutee.policy import orthogonal_layers
from tutee.policy.weights import named
from tutee.tasks import highway
from tutee.tasks.panda import Panda

QUIET = {"progress": False, "report": False, "episodes": 4}
START = np.array([0.2, 0.2, 0.6])


def features(points):
    """The table-top's, written again."""
    plate = np.linalg.norm(points[..., :2] - [0.35, 0.1], axis=-1)
    return -np.stack([plate, np.linalg.norm(points - [0.7, -0.45, 0.1], axis=-1)], axis=-1)


def learner_of(method, task):
    trainer = method.trainer(Job(task))
    return Learner.from_model(trainer.model(trainer.init()), task)


class Line(CorrectionTask):
    limit = (1.0,)
    expected = Prior([(1.0,), (-1.0,)])
    candidates = 8

    def features(self, state):
        return {"right": state[0]}

    def start(self, key):
        return jnp.zeros(1)


def test_the_untrained_rules_match_their_formulas(tabletop):
    push = np.array([0.1, -0.03, -0.1])
    change = features(START + push) - features(START)
    assert learner_of(Gradient(), tabletop).update(START, push) == pytest.approx(change, abs=1e-6)
    largest = change * (np.abs(change) == np.abs(change).max())
    assert learner_of(One(), tabletop).update(START, push) == pytest.approx(largest, abs=1e-6)


def test_mof_rejects_a_push_that_no_feature_explains(tabletop):
    learner = learner_of(Mof(), tabletop)
    assert not learner.update(START, [0.15, 0.15, 0.0]).any()
    assert learner.update(START, [0.1, -0.1, -0.1])[1] > 0.1


def test_the_loss_is_the_change_of_the_lyapunov_function():
    wish, theta, change = np.random.default_rng(0).normal(size=(3, 50, 4))
    growth = np.square(wish - theta - change).sum(axis=1) - np.square(wish - theta).sum(axis=1)
    assert lyapunov(wish - theta, change) == pytest.approx(growth)


def test_the_basin_of_the_gradient_rule_is_the_closed_form(tabletop):
    wish, side = np.array([0.8, -0.8]), np.linspace(-0.1, 0.1, diagnostics.SIDE)
    pushes = np.stack([*np.meshgrid(side, side), np.zeros((len(side),) * 2)], axis=-1)
    wanted = np.linalg.norm(wish - features(START + pushes) + features(START), axis=-1) - np.linalg.norm(wish)
    assert diagnostics.basin_map(learner_of(Gradient(), tabletop), wish, START) == pytest.approx(wanted, abs=1e-5)


def test_strol_scales_and_caps_its_term(tabletop):
    push, plain = [0.05, -0.02, 0.01], learner_of(Strol(hidden=(8,), steps=1), tabletop)
    gradient = learner_of(Gradient(), tabletop).update(START, push)

    def term(**changes):
        arrays = plain.rule.arrays | {name: np.float32(value) for name, value in changes.items()}
        return Learner(tabletop, type(plain.rule)(arrays)).update(START, push) - gradient

    assert term(weight=0) == pytest.approx(0, abs=1e-7)
    assert term(weight=3) == pytest.approx(3 * term(), abs=1e-6)
    assert np.linalg.norm(term()) > np.linalg.norm(gradient)
    assert term(cap=1) == pytest.approx(direction(term()) * np.linalg.norm(gradient), abs=1e-6)


def test_best_agrees_with_argmax():
    scores = np.random.default_rng(1).permuted(np.tile(np.linspace(-3, 1, 501, dtype=np.float32), (40, 1)), axis=1)
    scores[::2] -= 5
    assert np.array_equal(humans.best(jnp.asarray(scores), jnp.arange(501)), scores.argmax(axis=1))


def test_a_clean_greedy_human_takes_nearly_the_best_push(tabletop):
    episodes = tabletop.episodes(100, 0, noise=0)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.1, 0.1, 11)] * 3), axis=-1).reshape(-1, 3)
    wishes = episodes.wishes[:, 0]
    best = ((features(START + grid) - features(START)) @ wishes.T).max(axis=0)
    gained = ((features(episodes.states[:, 1]) - features(START)) * wishes).sum(axis=1)
    assert (gained <= best + 1e-3).all() and (gained / best).mean() > 0.85


def test_traits_compose_on_the_same_episodes(tabletop):
    clean = tabletop.episodes(500, 3, noise=0)
    rough = tabletop.episodes(500, 3, noise=0.5, bias=(0.2, 0, -0.4), strength=0.5, change_after=2)
    slips = (rough.actions[:, 0] - 0.5 * clean.actions[:, 0]) / 0.1
    assert slips.mean(axis=0) == pytest.approx([0.2, 0, -0.4], abs=0.08)
    assert slips.std(axis=0) == pytest.approx(0.5, abs=0.06)
    assert np.array_equal(rough.wishes[:, :2], clean.wishes[:, :2])
    assert (np.sign(rough.wishes[:, 2:]) == -np.sign(clean.wishes[:, 2:])).all()
    assert np.array_equal(tabletop.episodes(7, 3, noise=0).actions, clean.actions[:7])


def test_teaching_and_softmax_humans_differ_from_greedy_as_they_should(tabletop):
    def gains(**condition):
        episodes = tabletop.episodes(200, 0, noise=0, prior="uniform", **condition)
        return np.diff(features(episodes.states), axis=1), episodes.wishes[:, 0]

    (greedy, wishes), (taught, _), (soft, _) = gains(), gains(human="teaching"), gains(human="softmax")
    assert np.linalg.norm(taught.sum(1) - wishes, axis=1).mean() < np.linalg.norm(greedy.sum(1) - wishes, axis=1).mean()
    assert 0.5 < (soft[:, 0] * wishes).sum() / (greedy[:, 0] * wishes).sum() < 0.97


def test_a_greedy_human_leads_the_pandas_first_goal_away_from_the_plate():
    task = Panda(goal=1)
    ends = task.episodes(250, 0, noise=0).states[:, -1]
    assert ends[:, 1].min() > 0.45 and 0.3 < (ends[:, 0] < 0.25).mean() < 0.7
    assert learner_of(Gradient(), task).plan(task.home(), task.wanted())[-1, 1] < -0.4


def test_a_persons_noise_and_bias_are_recovered(tabletop):
    episodes = tabletop.episodes(100, 5, noise=0.4, bias=(0.3, -0.2, 0.0))
    rows = (part.reshape(500, -1) for part in (episodes.states[:, :-1], episodes.actions, episodes.wishes))
    fit = calibrate(tabletop, *rows)
    assert fit.noise == pytest.approx(0.4, abs=0.05) and fit.bias == pytest.approx((0.3, -0.2, 0.0), abs=0.08)
    with pytest.raises(InputError, match="at least 3"):
        calibrate(tabletop, [START], [START], [1, 0])


def test_plans_keep_their_limits_and_match_another_solver(tabletop):
    learner, gaps = learner_of(Gradient(), tabletop), []
    for theta in np.random.default_rng(2).uniform(-1, 1, (8, 2)):
        path = learner.plan(START, theta)
        assert path.shape == (10, 3) and path[0] == pytest.approx(START)
        assert np.abs(np.diff(path, axis=0)).max() <= 0.05 + 1e-6

        def cost(steps, theta=theta):
            return -(features(START + steps.reshape(9, 3).cumsum(axis=0)) @ theta).sum()

        theirs = scipy.optimize.minimize(cost, np.zeros(27), method="SLSQP", bounds=[(-0.05, 0.05)] * 27).fun
        gaps.append(cost(np.diff(path, axis=0)) - theirs)
    # Both find local optima, so each is now and then the better.
    assert np.sort(gaps)[-2] < 0.01 and np.mean(gaps) < 0.02
    assert learner.plan(START) == pytest.approx(np.tile(START, (10, 1)))


@pytest.fixture(scope="module", params=["gradient", "recurrent", "bayes"])
def learner(request, tabletop):
    if request.param != "recurrent":
        return learner_of({"gradient": Gradient(), "bayes": Bayes(directions=24)}[request.param], tabletop)
    # What is tested here must hold for any weights, so these are random.
    size = jax.eval_shape(lambda: RecurrentRule.inputs(tabletop.problem, jnp.ones(3), jnp.ones(3))).size
    layers = named("layer", orthogonal_layers(np.random.default_rng(0), [size + 6, 8, 12], 1.0))
    scales = {"centre": np.zeros(size, np.float32), "spread": np.ones(size, np.float32)}
    return Learner(tabletop, RecurrentRule(layers | scales))


def test_updates_agree_with_the_batched_evaluation_and_reset_forgets(learner, tabletop):
    episodes = tabletop.episodes(2, 1)
    batched = learner.estimates(episodes)
    for states, actions, thetas in zip(episodes.states, episodes.actions, batched, strict=True):
        learner.reset()
        assert not learner.theta.any()
        found = [learner.update(state, action) for state, action in zip(states[:-1], actions, strict=True)]
        assert np.array(found) == pytest.approx(thetas, abs=2e-3)


@pytest.mark.parametrize(
    ("state", "push"),
    [
        (START, [np.nan, 0, 0]),
        ([np.inf, 0, 0], START),
        (START, [1e30, 0, 0]),
        (START, [0.1]),
        (START, "up"),
        (None, START),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(learner, state, push):
    def taught(interlude):
        learner.reset()
        learner.update(START, [0.1, 0.0, 0.0])
        interlude()
        return learner.update(START, [0.0, 0.1, 0.0])

    def blunder():
        with pytest.raises(InputError):
            learner.update(state, push)
        learner.update(START, [0, 0, 0])
        learner.theta[:] = 9

    assert np.array_equal(taught(blunder), taught(lambda: None))


def test_the_estimate_stays_bounded(learner):
    learner.reset()
    for _ in range(400):
        learner.update(START, [0.1, -0.1, -0.1])
    assert np.linalg.norm(learner.theta) <= 10 * np.hypot(0.8, 0.8) + 1e-3


def test_the_callers_double_precision_changes_nothing(tabletop):
    single = learner_of(Gradient(), tabletop).update(START, [0.1, 0, 0])
    with jax.enable_x64(True):
        assert np.array_equal(learner_of(Gradient(), tabletop).update(START, [0.1, 0, 0]), single)


def test_a_rule_of_ones_own_is_scored_like_any_other(tabletop):
    class Contrary(Rule):
        def change(self, problem, state, action):
            return -problem.gradient(state, action)

    episodes = tabletop.episodes(20, 0)
    wrong, right = (tabletop.score(Learner(tabletop, rule), episodes) for rule in (Contrary(), GradientRule()))
    assert wrong.details["estimates"] == pytest.approx(-right.details["estimates"])
    assert wrong.metrics["regret"].low > right.metrics["regret"].high
    assert not tabletop.metrics(episodes, 3 * episodes.wishes)["regret"].round(2).any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limit": (0.0,)}, "positive size"),
        ({"limit": (1.0, 1.0)}, "define dynamics"),
        ({"expected": Prior([(1, 2)])}, "2 weights"),
        ({"expected": [(1,)]}, "Prior"),
        ({"features": lambda self, state: state}, "dictionary"),
        ({"features": lambda self, state: {"all": state}}, "one number"),
        ({"gradient": lambda self, state, action: {"left": action[0]}}, "in their order"),
        ({"choices": lambda self, state, menu: (menu, {"left": menu[:, 0]})}, "gains for: right"),
    ],
)
def test_a_mistaken_task_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        tutee.train(type("Mistaken", (Line,), changes), "gradient", **QUIET)


def test_a_feature_that_is_not_finite_is_refused():
    learner = learner_of(Gradient(), type("Root", (Line,), {"features": lambda self, x: {"root": jnp.sqrt(x[0])}})())
    with pytest.raises(InputError, match="not finite"):
        learner.update([0.5], [-1.0])
    assert learner.update([1.0], [3.0]) == pytest.approx([1.0])


@pytest.mark.parametrize("modes", [[(1, 2), (1,)], [(0, 0)], [(np.nan, 1)], []])
def test_a_mistaken_prior_is_refused(modes):
    with pytest.raises(InputError):
        Prior(modes)


def test_a_prior_is_sampled_by_its_shares_and_bounds():
    prior = Prior([(1, 0), (-1, 0), (5, 5)], deviation=0.1, shares=(3, 1, 0), low=(-9, 0))
    wishes = prior.sample(np.random.default_rng(0), 4000)
    assert (wishes[:, 0] > 0).mean() == pytest.approx(0.75, abs=0.03) and wishes.max() < 2 and wishes[:, 1].min() == 0
    assert wishes[wishes[:, 0] > 0, 0].std() == pytest.approx(0.1, abs=0.01)


def test_a_change_of_mind_goes_to_the_other_modes_by_their_shares():
    prior, rng = Prior([(0,), (1,), (2,)], deviation=0, shares=(1, 4, 3)), np.random.default_rng(0)
    later = prior.other(rng, np.full((4000, 1), 1.2))
    assert np.bincount(later[:, 0].astype(int)) / 4000 == pytest.approx([0.25, 0, 0.75], abs=0.03)


def test_the_highway_car_and_rule_follow_their_formulas():
    slip = np.arctan(0.5 * np.tan(0.2))
    turn = (1.5 + 1.54) * np.sin(slip) / 8
    course = np.pi / 2 + turn / 2 + slip
    task, state, control = highway.Highway(), jnp.array([55, 20, np.pi / 2, 1.5, 55, 45, np.pi / 2, 1.5]), (0.2, 0.1)
    human = [55 + 1.52 * np.cos(course), 20 + 1.52 * np.sin(course), np.pi / 2 + turn, 1.54]
    following = jax.jit(task.dynamics)(state, jnp.array(control))
    assert np.asarray(following) == pytest.approx([*human, 55, 46.47, np.pi / 2, 1.44], abs=1e-4)
    gradient = jax.jit(task.problem.gradient)(state, jnp.array(control))
    assert np.asarray(gradient) == pytest.approx([0.05**2, 0.1**2, -0.2], abs=1e-5)


@pytest.mark.parametrize("task", [Line(), Panda(), highway.Highway()], ids=lambda task: type(task).__name__)
def test_what_another_method_learned_is_refused(task):
    for use in (lambda: task.evaluate(object(), 1, 0), lambda: task.replay(object(), 1, 0, 100)):
        with pytest.raises(InputError, match="needs a rule"):
            use()


def test_training_starts_only_from_a_rule_of_the_same_kind(tabletop):
    method = Strol(hidden=(8,), steps=1)
    earlier = learner_of(method, tabletop)
    trainer = method.trainer(Job(tabletop, seed=1, start=earlier))
    arrays = trainer.model(trainer.init()).arrays
    assert all(np.array_equal(arrays[name], values) for name, values in earlier.rule.arrays.items())
    for other in (learner_of(Gradient(), tabletop), object()):
        with pytest.raises(InputError, match="must hold a strol rule"):
            method.trainer(Job(tabletop, start=other)).init()


@pytest.mark.slow
def test_resuming_ends_with_the_same_weights(press_ctrl_c):
    settings, task = QUIET | {"steps": 100, "reuse": 2, "batch": 16, "hidden": (8,)}, Line()
    whole = tutee.train(task, out="whole", **settings)
    press_ctrl_c(20)
    with pytest.raises(KeyboardInterrupt):
        tutee.train(task, out="broken", **settings)
    resumed = tutee.resume("broken", task, progress=False)
    assert (resumed.path / "model.safetensors").read_bytes() == (whole.path / "model.safetensors").read_bytes()


def test_the_gains_of_ones_own_choices_meet_their_weights_by_name():
    class Sorted(Line):
        expected = Prior([(1.0, 0.0)])

        def features(self, state):
            return {"right": state[0], "left": -state[0]}

        def choices(self, state, menu):
            return menu, jax.vmap(lambda action: self.gains(state, action))(menu)

    problem, state, wish = Sorted().problem, np.zeros(1, np.float32), np.array([1.0, 0.0], np.float32)
    assert humans.push_once(problem, humans.Person(), state, wish, np.random.default_rng(0))[0] > 0
    assert greedy_pushes(problem, state, wish[None], humans.fixed_menus(problem, 2))[0] > 0
