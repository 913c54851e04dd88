import os

import numpy as np
import pytest

from eegboard import InputError, evaluate
from tests.helpers.runner import make_dataset, run_methods, write_method_file


def test_debug_and_single_fold_give_normal_scores_and_write_nothing(tmp_path, capsys):
    path = write_method_file(tmp_path, "print('process', os.getpid())")
    (normal,) = run_methods(tmp_path / "normal", path)
    (debugged,) = evaluate(make_dataset(), method=path, debug=True, out=tmp_path / "out")
    assert f"process {os.getpid()}" in capsys.readouterr().out
    np.testing.assert_array_equal(debugged.result.scores, normal.result.scores)
    (single,) = evaluate(make_dataset(), method=path, fold=3, jobs=1, out=tmp_path / "out")
    np.testing.assert_array_equal(single.result.scores, normal.result.folds[2].scores)
    assert "fold 3 only" in single.result.task.labels and not (tmp_path / "out").exists()


def test_debug_propagates_exception(tmp_path):
    with pytest.raises(ZeroDivisionError):
        evaluate(make_dataset(), method=write_method_file(tmp_path, "1 / 0"), debug=True)


def test_unknown_fold_is_refused():
    with pytest.raises(InputError, match="Unknown fold 'x'"):
        evaluate(make_dataset(), method="chance", fold="x")
