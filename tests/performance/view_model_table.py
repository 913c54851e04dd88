"""Print View-Model's table of scores: `python tests/performance/view_model_table.py OUTPUT_DIRECTORY [JOBS]`."""

import sys
from itertools import product
from pathlib import Path

from eegboard.benchmark.execution.runner import run_experiments
from eegboard.benchmark.planning.request import build_experiments

MUSE_DATASET_PATH = Path(__file__).parents[2] / "docs/examples/muse.py"
TASKS = [("eegmmi-rest", "identify-same-day", "1-7"), (str(MUSE_DATASET_PATH), "identify", None)]
ROWS = [
    ("view-model", {"base": base, "classifier": classifier})
    for base, classifier in product(["none", "autoencoder", "cnn"], ["knn", "forest", "svm", "mlp"])
] + [("tangent-lr", {}), ("eegnet", {})]


def format_cells(result):
    scores = result.metrics
    accuracy_std = result.compute_fold_metrics()["accuracy"].std(ddof=1)
    return [f"{scores['accuracy']:.3f} ± {accuracy_std:.3f}", f"{scores['auc']:.3f}", f"{scores['eer']:.3f}"]


if __name__ == "__main__":
    experiments = [
        experiment
        for (method, settings), (dataset, protocol, subjects) in product(ROWS, TASKS)
        for experiment in build_experiments([dataset], [protocol], [method], subjects, settings=settings)
    ]
    outputs = iter(run_experiments(experiments, Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None))
    for method, settings in ROWS:
        row = [" + ".join(settings.values()) or f"`{method}`"]
        print("|", " | ".join(row + [cell for _ in TASKS for cell in format_cells(next(outputs).result)]), "|")
