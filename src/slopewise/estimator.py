"""`GDRegressor`: `fit`, dressed as a scikit-learn estimator."""

from __future__ import annotations

import math
from dataclasses import dataclass
from operator import attrgetter, is_
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from slopewise.data.arrays import is_sparse
from slopewise.data.device import is_tensor
from slopewise.data.remote import is_dask
from slopewise.data.tables import is_table
from slopewise.errors import InputError
from slopewise.fitting import fit
from slopewise.model.model import Model
from slopewise.numeric import Floats
from slopewise.options import FIELDS, OptionFields

_option_values = attrgetter(*FIELDS)


def _can_stream(estimator: GDRegressor) -> bool:
    """The other methods, and cross-validation, need all the rows at once."""
    needs_folds = estimator.alpha == "cv" and not estimator.__sklearn_is_fitted__()
    return estimator.method not in ("svrg", "cg", "lbfgs") and not needs_folds


@dataclass(kw_only=True, eq=False, repr=False)
class GDRegressor(RegressorMixin, BaseEstimator, OptionFields):
    """Linear regression by gradient descent, for pipelines and searches. It needs no scaler.

    It takes every option of `fit`. A dataframe is read as `fit` reads it, categories included.

    Attributes:
        warm_start: Whether a new fit begins at the last one's coefficients.

    Examples:
        >>> regressor = GDRegressor(alpha=1e-9).fit([[1], [2], [3]], [3, 5, 7])
        >>> regressor.predict([[4]]).round(3)
        array([9.])
    """

    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails, the estimator stays as it was."""
        options = self._options()
        if self.warm_start and hasattr(self, "model_"):
            if getattr(X, "shape", ())[1:] not in ((), (self.n_features_in_,)):
                raise InputError(
                    f"warm_start goes on from a fit on {self.n_features_in_} columns, but X has "
                    f"the shape {X.shape}."
                )
            options["coef_init"] = self.coef_
            options["intercept_init"] = self.intercept_ if self.fit_intercept else None
        if y is None:
            raise InputError("GDRegressor requires y to be passed, but the target y is None.")
        before = vars(self).copy()
        try:
            self.model_ = fit(self._checked(X, reset=True), y, sample_weight, **options)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, going on from `fit` or the last call, as `Online.update` does.

        With the default method, on narrow data, the result is the fit of all the rows so far. If
        this fails, the estimator stays as it was.
        """
        if y is None:
            raise InputError("GDRegressor requires y to be passed, but the target y is None.")
        values, learnt = _option_values(self), vars(self).get("_learnt")
        if learnt is not None and getattr(X, "shape", ())[:1] != (0,):
            X = self._checked(X, reset=False)
        if learnt is not None and learnt[1] and all(map(is_, values, learnt[1])):
            learnt[0].update(X, y, sample_weight)
            return self

        from slopewise.online.partial import stream_for

        before = vars(self).copy()
        try:
            online = stream_for(learnt and self.model_, dict(zip(FIELDS, values, strict=True)))
            if learnt is None and getattr(X, "shape", ())[:1] != (0,):
                X = self._checked(X, reset=True)
            if online.update(X, y, sample_weight).has_begun:
                before = {**vars(self), "_learnt": (online, values)}
        finally:
            self.__dict__ = before
        return self

    @property
    def model_(self) -> Model:
        """The fitted `Model`, with its gap, history and summary."""
        if "_learnt" not in vars(self):
            check_is_fitted(self)
        learnt = self._learnt[0]
        return learnt if isinstance(learnt, Model) else learnt.model

    @model_.setter
    def model_(self, model: Model) -> None:
        # A model, or a stream with the values of the options that it was given.
        self._learnt: tuple[Any, tuple[Any, ...]] = model, ()

    def __sklearn_is_fitted__(self) -> bool:
        return "_learnt" in vars(self)

    def predict(self, X: Any) -> Floats:
        """Predict each row of `X`."""
        if "_learnt" not in vars(self):
            check_is_fitted(self)
        return self._learnt[0].predict(self._checked(X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R². Rows on a cluster or a device are scored where they are."""
        if is_dask(X) or is_tensor(X):
            return self.model_.score(self._checked(X, reset=False), y, sample_weight)
        return super().score(X, y, sample_weight)

    @property
    def coef_(self) -> Floats:
        """The coefficients, in the data's own units."""
        return self.model_.coef

    @property
    def intercept_(self) -> Any:
        """The intercept."""
        return self.model_.intercept

    @property
    def alpha_(self) -> float:
        """The strength of the penalty, as given or as cross-validation chose it."""
        return self.model_.alpha

    @property
    def n_iter_(self) -> int:
        """The number of epochs begun."""
        return math.ceil(self.model_.history.epoch[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def _options(self) -> dict[str, Any]:
        values = vars(self)
        given = {name: values[name] for name in FIELDS if values[name] is not FIELDS[name].default}
        if self.alpha != "cv":  # scikit-learn sets cv on any estimator that has it.
            given.pop("cv", None)
        return given

    def _checked(self, X: Any, reset: bool) -> Any:
        """Hold `X` to scikit-learn's conventions on shapes and names. `fit` checks its values."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if is_plain and "feature_names_in_" not in vars(self):  # Spare a small fit 100 µs.
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        if is_dask(X):
            from slopewise.data.remote.arrays import sample_of

            validate_data(self, sample_of(X), reset=reset, skip_check_array=True)
            return X
        is_elsewhere = not isinstance(X, np.ndarray) and hasattr(X, "dtype") and hasattr(X, "ndim")
        as_it_is = is_table(X) or is_sparse(X) or (is_elsewhere and X.ndim == 2)
        try:
            return validate_data(
                self, X, reset=reset, skip_check_array=as_it_is, ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(str(error)) from None
