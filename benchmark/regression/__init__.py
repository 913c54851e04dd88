"""The regression gate: a suite of runs, compared with a git revision or with a stored baseline."""

from eegboard.benchmark.regression.gate import run_regression_suite
from eegboard.benchmark.regression.verdict import RegressionCheckResult

__all__ = ["RegressionCheckResult", "run_regression_suite"]
