import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from eegboard import DataConfig, InputError, fit_model, load_model, load_results, load_trials
from eegboard.benchmark.execution.runner import run_experiments
from tests.helpers.runner import make_dataset, plan_experiment, write_method_file

DATASET = make_dataset(subjects=2, gain=2)


@pytest.mark.parametrize(("name", "settings"), [("tangent-lr", {}), ("eegnet", {"epochs": 1}), ("file", {})])
def test_fold_model_reproduces_scores_from_loaded_trials(name, settings, tmp_path):
    name = write_method_file(tmp_path / "code") if name == "file" else name
    experiment = replace(plan_experiment(name, DATASET, settings=settings), saves_models=True)
    run_experiments([experiment], tmp_path / "out", 1)
    shutil.rmtree(tmp_path / "code", ignore_errors=True)
    (result,), trials = load_results(tmp_path / "out"), load_trials(DATASET)
    model = result.load_model(2)
    np.testing.assert_allclose(model.predict_proba(trials.X[trials.subject == "2"]), result.folds[1].scores, rtol=1e-5)
    assert model.score(DATASET, subjects="2")["accuracy"] == result.by_subject["accuracy"][1]
    with pytest.raises(InputError, match="trained on 40 of these 80 trials"):
        model.score(replace(trials, X=2 * trials.X))


def test_stored_fold_without_model_is_recomputed(tmp_path):
    experiment = plan_experiment("chance", DATASET)
    (output,) = run_experiments([experiment], tmp_path, 1)
    with pytest.raises(InputError, match="--save-models"):
        output.result.load_model("1")
    counts = [
        run_experiments([replace(experiment, saves_models=True)], tmp_path, 1)[0].folds_computed for _ in range(2)
    ]
    assert counts == [2, 0] and output.result.load_model("1").classes_.tolist() == ["a", "b"]


def test_final_model_matches_channels_by_name(tmp_path, caplog):
    path = fit_model(DataConfig(make_dataset(gain=2), "1-3"), write_method_file(tmp_path), tmp_path / "final.model")
    model, trials = load_model(path), load_trials(make_dataset(gain=2), "4")
    assert "may run code" in caplog.text
    assert model.score(replace(trials, X=trials.X[:, ::-1], channels=trials.channels[::-1]))["accuracy"] > 0.95
    with pytest.raises(InputError, match="takes trials of shape"):
        model.predict(trials.X[:, :2])


def test_constant_prediction_scores_chance_on_subjects_of_one_class(tmp_path):
    path = fit_model(DataConfig(make_dataset(), "1"), DummyClassifier(), tmp_path / "final.model")
    trials = load_trials(make_dataset(), "2-4")
    scores = load_model(path).score(replace(trials, label=np.where(trials.subject == "4", "b", "a")))
    assert (scores["accuracy"], scores["balanced_accuracy"]) == pytest.approx((2 / 3, 1 / 2))


def test_fit_and_predict_commands(cli):
    assert cli("fit", "--dataset", "sim-motor", "--subjects", "1", "--method", "chance").returncode == 0
    rows = json.loads(cli("predict", "eegboard-out/final.model", "sim-motor", "--subjects", "2").stdout)
    assert {"onset", "predicted", "score_feet"} <= rows[0].keys()
    process = cli("predict", "eegboard-out/final.model", "sim-motor", "--subjects", "1", "--score")
    assert process.returncode == 2 and "was trained on" in process.stderr


def test_other_file_is_not_unpickled(tmp_path):
    (tmp_path / "result.json").write_text("{}")
    with pytest.raises(InputError, match="not a model file"):
        load_model(tmp_path / "result.json")
