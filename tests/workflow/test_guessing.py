import numpy as np
import pytest

from armsdk.workflow.judge.task_accuracy import guessing_warning

LABELS = np.arange(200) % 4


def answers(classes):
    return [(np.eye(4)[[answer]],) for answer in classes]


@pytest.mark.parametrize("classes", [np.zeros(200, int), (LABELS + 1) % 4])
def test_one_answer_for_all_or_labels_in_another_order(classes):
    assert "no better than guessing among 4" in guessing_warning(LABELS, answers(classes))


def test_a_weak_model_or_a_few_labels_raise_no_warning():
    assert guessing_warning(LABELS, answers(LABELS % 2)) is None
    assert guessing_warning(LABELS[:8], answers([0] * 8)) is None
