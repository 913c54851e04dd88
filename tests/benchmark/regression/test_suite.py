"""`suite.toml` and the built-in suite."""

import pytest

from eegboard import InputError
from eegboard.benchmark.protocols import PROTOCOLS
from eegboard.benchmark.regression.suite import build_builtin_runs, read_suite_runs
from eegboard.methods.registry import get_offline_methods

RUN = '[[run]]\ndataset = "sim-motor"\nmethod = "csp-lda"\n'


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [
        ("", "run: Field required"),
        ("[[run]\n", "not valid TOML"),
        ('[[run]]\ndataset = "sim-motor"', "run.0.method: Field required"),
        (f"{RUN}subject = 1", "run.0.subject: Extra"),
        (f"{RUN}window = 4", "window"),
        (f'{RUN}unit = "furlong"', "unit 'furlong'"),
        (f"{RUN}min_accuracy = 70", "min_accuracy: Input should be less than or equal to 1"),
    ],
)
def test_invalid_suite_is_refused(tmp_path, text, expected_cause):
    (tmp_path / "suite.toml").write_text(text)
    with pytest.raises(InputError, match=rf"suite\.toml.*{expected_cause}"):
        read_suite_runs(tmp_path / "suite.toml")


def test_suite_with_byte_order_mark_and_repeated_run_gives_one_run(tmp_path):
    text = f"{RUN}subjects = [1, 2]\nwindow = [0, 2]\nset.csp-lda.filters = 2\n" * 2
    (tmp_path / "suite.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (run,) = read_suite_runs(tmp_path / "suite.toml")
    assert run.settings == {"csp-lda.filters": 2}
    assert run.options == {"dataset": "sim-motor", "subjects": [1, 2], "window": [0, 2]}


def test_builtin_suite_covers_each_method_and_protocol(tmp_path):
    runs = build_builtin_runs(tmp_path)
    assert {name for run in runs for name in run.methods} == set(get_offline_methods())
    assert {name for run in runs for name in run.protocols} | {"zero-shot-50"} == set(PROTOCOLS)
