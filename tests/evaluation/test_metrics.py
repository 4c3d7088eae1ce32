import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn

from funck_tf.evaluation import metrics


def biased_predictions(seed, *, classes, groups, rows=300):
    rng = np.random.default_rng(seed)
    y, s = rng.integers(classes, size=rows), rng.integers(groups, size=rows)
    return y, np.where(rng.random(rows) < 0.6, y, s % classes), s


@pytest.mark.parametrize("groups", [2, 3, 7])
def test_gaps_agree_with_fairlearn(groups):
    y, predicted, s = biased_predictions(groups, classes=2, groups=groups)
    assert metrics.discrimination(predicted, s) == pytest.approx(
        fairlearn.demographic_parity_difference(y, predicted, sensitive_features=s)
    )
    assert metrics.equalized_odds(y, predicted, s) == pytest.approx(
        fairlearn.equalized_odds_difference(y, predicted, sensitive_features=s)
    )
    assert metrics.error_gap(y, predicted, s) == pytest.approx(
        fairlearn.accuracy_score_difference(y, predicted, sensitive_features=s)
    )


def test_gaps_of_many_classes_take_the_worst_class():
    y, predicted, s = biased_predictions(0, classes=3, groups=2)

    def worst(rows):
        return max(
            fairlearn.demographic_parity_difference(
                y[rows] == c, predicted[rows] == c, sensitive_features=s[rows]
            )
            for c in range(3)
        )

    assert metrics.discrimination(predicted, s) == pytest.approx(worst(y >= 0))
    assert metrics.equalized_odds(y, predicted, s) == pytest.approx(
        max(worst(y == c) for c in range(3))
    )


@pytest.mark.parametrize("classes", [2, 5])
def test_scores_agree_with_scikit_learn(classes):
    y, predicted, _ = biased_predictions(1, classes=classes, groups=2)
    votes = np.random.default_rng(0).integers(1, 4, (len(y), classes)) + np.eye(classes)[y]
    tied = votes / votes.sum(axis=1, keepdims=True)
    assert metrics.accuracy(y, predicted) == sklearn.accuracy_score(y, predicted)
    assert metrics.balanced_accuracy(y, predicted) == pytest.approx(
        sklearn.balanced_accuracy_score(y, predicted)
    )
    assert metrics.auc(y, tied) == pytest.approx(sklearn.roc_auc_score(np.eye(classes)[y], tied))


def test_regression_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 3)) * [1, 5, 0.1]
    rebuilt = x + rng.normal(size=x.shape)
    assert metrics.r2(x, rebuilt) == pytest.approx(
        sklearn.r2_score(x, rebuilt, multioutput="variance_weighted")
    )
    assert metrics.mean_absolute_error(x, rebuilt) == pytest.approx(
        sklearn.mean_absolute_error(x, rebuilt)
    )


def test_a_row_is_left_out_only_where_its_code_is_needed():
    y = np.array([1, 0, -1, 1, 1])
    s = np.array([0, 1, 1, -1, 1])
    predicted = np.array([1, 0, 0, 0, 1])
    assert metrics.accuracy(y, predicted) == 3 / 4
    assert metrics.discrimination(predicted, s) == pytest.approx(1 - 1 / 3)
    assert metrics.error_gap(y, predicted, s) == 0
    assert metrics.equalized_odds(y, predicted, s) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", [0, -1])
def test_undefined_measures_are_nan_not_zero(code):
    same, predicted = np.full(4, code), np.array([0, 1, 0, 1])
    assert np.isnan(metrics.discrimination(predicted, same))
    assert np.isnan(metrics.error_gap(predicted, predicted, same))
    assert np.isnan(metrics.equalized_odds(predicted, predicted, same))
    assert np.isnan(metrics.auc(same, np.eye(2)[predicted]))
    assert np.isnan(metrics.r2(same, predicted))
