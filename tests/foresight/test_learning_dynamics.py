import jax
import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tutee import InputError, foresight
from tutee.foresight.gaussian_process import negative_log_likelihood
from tutee.foresight.model_check import check_model


def recorded(count, seed=0):
    random = np.random.default_rng(seed)
    states, actions = random.uniform(-2, 2, (2, count, 1))
    return foresight.Transitions(
        states, actions, states + np.sin(2 * states) + 0.5 * actions + 0.05 * random.normal(size=(count, 1))
    )


def test_with_enough_capacity_the_posterior_is_the_textbook_one(x64):
    data, probe = recorded(25), recorded(10, 1)
    model = foresight.GaussianProcess.fit(data, capacity=30)
    held = model.arrays
    known, asked = ((np.hstack(one[:2]) - held["origin"]) / held["scale"] for one in (data, probe))

    def kernel(a, b):
        smooth = np.exp(-(((a[:, None] - b) / held["lengths"][0]) ** 2).sum(2) / 2)
        return held["signal"] * smooth + held["slope"] * (a @ b.T + 1)

    gain = kernel(asked, known) @ np.linalg.inv(kernel(known, known) + held["noise"] * np.eye(25))
    variance = np.diag(kernel(asked, asked) - gain @ kernel(known, asked)) + held["noise"]
    means, variances = jax.jit(jax.vmap(model))(probe.states, probe.actions)
    np.testing.assert_allclose(means, probe.states + gain @ (data.next_states - data.states), atol=1e-4)
    np.testing.assert_allclose(variances[:, 0], held["size"] ** 2 * variance, rtol=1e-2)


def test_the_likelihood_has_the_right_gradient():
    random = np.random.default_rng(0)
    logs, given = random.normal(size=6), (random.normal(size=(20, 3)), random.normal(size=20))
    numeric = approx_fprime(logs, lambda at: negative_log_likelihood(at, *given)[0], 1e-7)
    np.testing.assert_allclose(negative_log_likelihood(logs, *given)[1], numeric, rtol=1e-3, atol=1e-4)


def test_a_fitted_model_is_calibrated_unsure_far_away_and_predicts_in_float32():
    model = foresight.GaussianProcess.fit(recorded(600), capacity=20)
    check = check_model(model, recorded(1000, 1))
    assert check.consistent and 0.8 < check.spread[0] < 1.2
    step = jax.jit(lambda x: foresight.propagate(lambda state: model(state, 1.0), x, np.zeros((1, 1)), 1))
    near, far = step(np.array([0.5])), step(np.array([9.0]))
    assert near.mean[1, 0] == pytest.approx(1 + np.sin(1), abs=0.03)
    assert near.deviation[1, 0] == pytest.approx(0.05, rel=0.2)
    assert far.deviation[1, 0] > 0.5


def test_transitions_survive_a_file_as_a_spreadsheet_saves_it(tmp_path):
    data, path = recorded(5).checked(), tmp_path / "log.csv"
    lines = data.to_csv(["x"], ["u"]).splitlines()
    saved = "\r\n".join(f"{', '.join(line.upper().split(',')[::-1])},note" for line in lines)
    path.write_bytes(f"\ufeff{saved}\r\n,,,,\r\n".encode())
    np.testing.assert_array_equal(
        np.column_stack(foresight.Transitions.read(path, ["x"], ["u"])), np.column_stack(data)
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("x;u;next_x\n1;2;3", "no column 'x'.*separated by commas"),
        ("x,u,next_x,u\n1,2,3,4", "2 columns 'u'"),
        ("x,u,next_x\n1,2,3\n1,,3", "Line 3 .* has '' for u"),
        ("x,u,next_x\n1,5,2,5,3,5", "Line 2 .* has 6 cells"),
        ("x,u,next_x\n1,nan,3", "Line 2 .* has 'nan' for u"),
        ("x,u,next_x\n", "no transitions"),
    ],
)
def test_a_bad_file_is_named_by_its_line(tmp_path, text, named):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=named):
        foresight.Transitions.read(tmp_path / "log.csv", ["x"], ["u"])
