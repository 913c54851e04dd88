"""The anonymous form of a private board's results."""

import pytest

from eegboard import evaluate
from eegboard.benchmark.submission.redaction import anonymize_result


@pytest.mark.parametrize("protocol", ["loso", "identify"])
def test_anonymized_result_has_same_scores_and_no_names(tmp_path, protocol):
    result = evaluate("sim-motor", protocol, "chance", jobs=1, out=tmp_path)[0].result
    anonymous_result = anonymize_result(result)
    assert anonymous_result.summary() == pytest.approx(result.summary())
    accuracies, anonymous_accuracies = (list(item.by_subject["accuracy"]) for item in (result, anonymous_result))
    assert sorted(anonymous_accuracies) == sorted(accuracies)
    assert anonymous_accuracies != accuracies
    names = {*result.task.subjects, *result.task.classes}
    assert names.isdisjoint([*anonymous_result.task.subjects, *anonymous_result.task.classes])
