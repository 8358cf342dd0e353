import pytest

import slopewise as sw
from benchmarks.nist import correct_digits, reference_sets


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_every_coefficient_has_the_digits_that_float64_allows(shared_data, method):
    digits = {}
    for name, X, y, has_intercept, certified in reference_sets(shared_data / "nist"):
        model = sw.fit(X, y, fit_intercept=has_intercept, method=method)
        assert (model.status, model.certified) == ("converged", True)
        digits[name] = correct_digits(model.coef, model.intercept, certified)
    assert digits.pop("Filip") >= 7
    assert len(digits) == 10
    assert min(digits.values()) >= 13
