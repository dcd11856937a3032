import numpy as np
import pytest
from scipy.special import expit

from training.evaluation import metrics


def test_calibration_error_weighs_bins_by_their_size():
    probabilities, labels = np.array([0.1, 0.1, 0.1, 1.0]), np.array([True, False, False, False])
    expected = 0.75 * (1 / 3 - 0.1) + 0.25 * 1
    assert metrics.calibration_error(probabilities, labels) == pytest.approx(expected)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.2, -3), (4, 1)])
def test_platt_finds_the_line_that_made_the_labels(scale, offset):
    random = np.random.default_rng(0)
    logits = random.normal(size=100_000) * 3
    labels = random.random(100_000) < 1 / (1 + np.exp(-(scale * logits + offset)))
    assert metrics.fit_platt(logits, labels) == pytest.approx((scale, offset), rel=0.05, abs=0.03)


def test_platt_stays_finite_where_the_classes_do_not_overlap():
    logits = np.r_[np.full(90, -60.0), np.full(10, 15.0)]
    scale, offset = metrics.fit_platt(logits, logits > 0)
    assert expit(scale * logits[[0, -1]] + offset) == pytest.approx([1 / 92, 11 / 12])
