import numpy as np

from eegboard.benchmark.planning.task_info import choose_task_metric


def test_task_with_one_class_for_each_subject_is_ranked_by_balanced_accuracy():
    subjects = np.repeat(list("abcde"), [10, 10, 10, 10, 40])
    class_indices = (subjects == "e").astype(np.int32)
    assert choose_task_metric("motor-imagery", class_indices, subjects) == "balanced_accuracy"
    assert choose_task_metric("motor-imagery", np.arange(80, dtype=np.int32) % 2, subjects) == "accuracy"
