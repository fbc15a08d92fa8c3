"""Format 1 runs whose tasks today's defaults would treat otherwise. ``stored/make_foreign.py`` wrote them."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import QUIET

import tutee
from tutee.runs import storage

STORED = Path(__file__).with_name("stored")
MADE = runpy.run_path(str(STORED / "make_foreign.py"))


@pytest.mark.parametrize("name", MADE["RUNS"])
def test_it_acts_as_it_did_and_resumes_from_its_weights(name):
    shutil.copytree(STORED / "foreign" / name, name)
    task, recorded = MADE["RUNS"][name][0], json.loads(Path(name, "outputs.json").read_text())
    run = tutee.Run(name, task)
    assert storage.read_header(run.folder.model_file)[0] == 1 and 0 < run.record.done < run.record.total
    assert run.evaluate(2).metrics["return"].mean == pytest.approx(recorded["return"], rel=1e-3)
    if not run.exports:
        assert tutee.resume(name, task, progress=False).record.status == "done"
        return
    seen = task().reset(seed=0)[0]
    np.testing.assert_allclose(run.learned()(seen), recorded["action"], atol=1e-5)
    assert run.export("policy.onnx").exists()
    rows, before = run.metrics, run.learned().layers[0].weight
    finished = tutee.resume(name, task, progress=False)
    assert finished.metrics[: len(rows)] == rows and finished.record.done == run.record.total
    assert (
        storage.read_header(run.folder.checkpoint)[0] == json.loads(Path(name, "run.json").read_text())["format"] == 2
    )
    # Its learning rate is tiny, and fresh weights would be another seed's.
    np.testing.assert_allclose(finished.learned().layers[0].weight, before, atol=1e-3)
    assert tutee.train(task, run.record.method.name, init=name, **QUIET).record.status == "done"


@pytest.mark.parametrize(
    ("name", "method"), [("reach-sac", "sac"), ("reach-ppo", "ppo"), ("toss-distill", "ppo-camera")]
)
@pytest.mark.slow
def test_a_new_run_starts_from_a_released_one(name, method):
    old = tutee.Run(STORED / name)
    shapes = {
        key: old.record.settings[key]
        for key in ("hidden", "resolution", "channels", "keypoints")
        if key in old.record.settings
    }
    sizes = {} if method == "sac" else {"environments": 4, "batch": 32}
    new = tutee.train(
        old.record.task.name,
        method,
        init=old.path,
        steps=50,
        learning_rate=1e-12,
        episodes=1,
        **shapes,
        **sizes,
        **QUIET,
    )
    arrays = [run.folder.model().arrays for run in (old, new)]
    for key in [key for key in arrays[0] if key.startswith(("actor.", "extra.critics.", "extra.critic."))]:
        width = min(one[key].shape[-1] for one in arrays)
        np.testing.assert_allclose(*(one[key][..., :width] for one in arrays), atol=1e-6)


@pytest.mark.slow
def test_a_released_sweep_takes_more_seeds_with_the_defaults_that_it_began_with():
    shutil.copytree(STORED / "foreign" / "sweep", "sweep")
    first, second = tutee.sweep(
        "Pendulum-v1", out="sweep", seeds=2, steps=512, hidden=(2,), episodes=1, workers=1, progress=False
    ).runs()
    assert (second.record.settings["deviation_floor"], second.record.settings["learning_rate"]) == (0.01, 1e-3)
    assert all(second.record.settings[name] == value for name, value in first.record.settings.items())
