import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from eegboard import DataConfig, InputError
from tests.helpers.runner import make_dataset, plan_experiment, run_in_process

PIPELINE = make_pipeline(FunctionTransformer(np.std, kw_args={"axis": -1}), LogisticRegression())


def test_within_session_score_is_mean_auc_of_shuffled_folds():
    dataset = make_dataset(subjects=2, gain=1.1)
    experiment = plan_experiment(PIPELINE, DataConfig(dataset, moabb_compatible=True), "within-session")
    result, trials = run_in_process(experiment), experiment.prepared.cached.trials
    splitter = StratifiedKFold(5, shuffle=True, random_state=42)
    expected_scores = [
        cross_val_score(PIPELINE, trials.X[mask], trials.label[mask], cv=splitter, scoring="roc_auc").mean()
        for mask in (trials.subject == "1", trials.subject == "2")
    ]
    assert result.by_subject["auc"] == pytest.approx(expected_scores)
    assert result.task.ranking_metric == "auc" and "MOABB-compatible" in result.task.labels[-1]
    assert result.task.version != plan_experiment(PIPELINE, dataset, "within-session").prepared.info.version


def test_protocol_without_counterpart_is_refused():
    with pytest.raises(InputError, match="got pooled"):
        plan_experiment("chance", DataConfig(make_dataset(), moabb_compatible=True), "pooled")
