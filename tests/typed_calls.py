"""Calls for mypy to check, never run. It reports an ignore that hides no error."""

import slopewise as sw


def rejected(X: object, y: object) -> None:
    sw.fit(X, y, learnig_rate=1)  # type: ignore[call-arg]
    sw.fit(X, y, method=3)  # type: ignore[arg-type]
    sw.fit(X, y, learning_rate=[0.1])  # type: ignore[arg-type]
    sw.ftt()  # type: ignore[attr-defined]
    sw.GDRegressor(alpah=1)  # type: ignore[call-arg]
    sw.Online(tol=1)  # type: ignore[call-arg]


def accepted(X: object, y: object) -> None:
    sw.fit(X, y=y, alpha="cv", drop=["id"])
    sw.compare(X, y, {"gd": {"max_steps": 9}}, learning_rate=[0.1, 1], alpha=[0, 1])
