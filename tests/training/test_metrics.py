import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from qlego_core.training.objectives.classification import Classification, score


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_agree_with_scikit_learn(classes):
    random = np.random.RandomState(0)
    y = random.randint(classes, size=200)
    logits = random.standard_normal((200, classes)) + np.eye(classes)[y]
    p, scores = softmax(logits, axis=1), score(logits, y)
    ranked = p[:, 1] if classes == 2 else p
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(y, p.argmax(1))
    )
    assert scores.loss == pytest.approx(metrics.log_loss(y, p))
    assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(y, ranked, multi_class="ovr"))
    assert scores.average_precision == pytest.approx(metrics.average_precision_score(y, ranked))


def test_ranking_scores_are_undefined_when_a_class_is_absent():
    scores = score(np.array([[0.0, 1.0], [1.0, 0.0]]), np.array([1, 1]))
    assert (scores.accuracy, scores.roc_auc, scores.average_precision) == (0.5, None, None)


def test_only_imbalanced_classes_are_weighted():
    assert Classification("ab", np.repeat([0, 1], [55, 45])).weights.tolist() == [1, 1]
    assert Classification("ab", np.repeat([0, 1], [90, 10])).weights == pytest.approx(
        [100 / 180, 5]
    )


def test_a_limit_keeps_the_proportions_and_the_rare_class():
    y = np.repeat([0, 1, 2], [600, 398, 2])
    assert np.bincount(y[Classification("abc", y).limited_rows(y, 21)]).tolist() == [12, 8, 1]


def test_a_score_under_the_majority_class_is_told_whatever_its_cause():
    y = np.repeat([0, 1], [90, 10])
    finds_the_rare = np.eye(2)[np.r_[np.zeros(70, int), np.ones(30, int)]]
    weighted, even = Classification("ab", y), Classification("ab", np.arange(2))
    assert weighted.failing(finds_the_rare, y, "test") is None
    assert "80.0%, is under the 90.0%" in weighted.caveat(score(finds_the_rare, y))
    assert "80.0%, is under the 90.0%" in even.failing(finds_the_rare, y, "test")
    assert weighted.caveat(score(np.eye(2)[y], y)) is None
