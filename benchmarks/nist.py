"""Correct digits on NIST's linear least-squares reference sets, beside two peers."""

import json
from pathlib import Path

import numpy as np

import slopewise as sw

FOLDER = Path(__file__).parent.parent.parent / "shared" / "data" / "nist"


def reference_sets(folder=FOLDER):
    """Yield each set's name, `X`, `y`, whether it has an intercept, and its certified answer."""
    for name, certified in json.loads((folder / "certified.json").read_text()).items():
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        y, X = table[:, 0], table[:, 1:]
        if X.shape[1] == 1:
            X = X ** np.arange(1, certified["degree"] + 1)
        yield name, X, y, certified["intercept"], np.array(certified["coef"], float)


def correct_digits(coef, intercept, certified):
    """Count the digits of the worst parameter, up to the 15 that are certified."""
    found = np.append(intercept, coef)[-len(certified) :]
    return -np.log10(max(np.abs(found / certified - 1).max(), 1e-15))


def main():
    import statsmodels.api as sm
    from sklearn.linear_model import LinearRegression

    print("| set | Slopewise | scikit-learn | statsmodels |\n|---|---|---|---|")
    for name, X, y, has_intercept, certified in reference_sets():
        ours = sw.fit(X, y, fit_intercept=has_intercept)
        peer = LinearRegression(fit_intercept=has_intercept).fit(X, y)
        params = sm.OLS(y, sm.add_constant(X) if has_intercept else X).fit().params
        answers = (ours.coef, ours.intercept), (peer.coef_, peer.intercept_), (params, 0)
        digits = (f"{max(correct_digits(*answer, certified), 0):.1f}" for answer in answers)
        print(f"| {name} | {' | '.join(digits)} |")


if __name__ == "__main__":
    main()
