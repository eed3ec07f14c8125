import numpy as np
import pytest

from armsdk.workflow.judge.task_accuracy import guessing

LABELS = np.arange(200) % 4
RARE_EVENTS = (np.arange(200) < 6).astype(int)


def answers(classes):
    return [(np.eye(4)[[answer]],) for answer in classes]


@pytest.mark.parametrize("classes", [np.zeros(200, int), (LABELS + 1) % 4])
def test_one_answer_for_all_or_labels_in_another_order(classes):
    assert "guessing would give 25.0%" in guessing(LABELS, answers(classes))


def test_always_the_common_class_is_guessing_but_finding_the_rare_one_is_not():
    assert "is 97.0%, and guessing would give 97.0%" in guessing(RARE_EVENTS, answers([0] * 200))
    assert guessing(RARE_EVENTS, answers(RARE_EVENTS)) is None


def test_a_weak_model_or_a_few_labels_pass():
    assert guessing(LABELS, answers(LABELS % 2)) is None
    assert guessing(LABELS[:8], answers([0] * 8)) is None
    labels = np.arange(20) % 2
    assert guessing(labels, answers(np.where(np.arange(20) < 6, 1 - labels, labels))) is None
