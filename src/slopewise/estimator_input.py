"""Hold the estimator's input to scikit-learn's conventions on shapes and names."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter, is_
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from slopewise.core.errors import InputError
from slopewise.design.base import ArrayDesign
from slopewise.io.input_kinds import is_dask, is_frame, is_sparse, is_table
from slopewise.options import COLUMN_OPTIONS

_column_values = attrgetter(*COLUMN_OPTIONS)
_NO_COLUMN_OPTIONS = (None,) * len(COLUMN_OPTIONS)
# These can name a column that a fit reads and a prediction does without.
_training_columns = attrgetter(
    "target", "formula", "where", "weights", "cluster", "time", "counts", "groups"
)


class InputChecks:
    """Notes an estimator's columns when it is fitted, and holds later rows to them."""

    feature_names_in_: np.ndarray

    def _checked(self, X: Any, reset: bool) -> Any:
        """Hold `X` to scikit-learn's conventions on shapes and names. `fit` checks its values."""
        is_unnamed = not reset and "_columns" not in vars(self)
        is_by_position = is_unnamed or all(map(is_, _column_values(self), _NO_COLUMN_OPTIONS))
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if (
            is_plain and is_by_position and "feature_names_in_" not in vars(self)
        ):  # Spare a small fit 100 µs.
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        if is_dask(X):
            from slopewise.io.input_kinds import sample_of

            sample = sample_of(X)
            if is_table(sample):
                self._check_table(sample, reset)
            else:
                self._validated(sample, reset, skip_check_array=True)
            return X
        if is_table(X):
            self._check_table(X, reset)
            return X
        is_elsewhere = not isinstance(X, np.ndarray) and hasattr(X, "dtype") and hasattr(X, "ndim")
        if is_sparse(X) or (is_elsewhere and X.ndim == 2):
            return self._validated(X, reset, skip_check_array=True)
        if is_by_position:
            return self._validated(X, reset, ensure_all_finite=False)
        # RFE and SHAP pass on a frame's values alone, so give the table options names to go by.
        X = self._validated(X, reset, ensure_all_finite=False, dtype=None)
        if reset:
            self._columns = ArrayDesign(X.shape[1], 1).feature_names
        return dict(zip(self._columns, X.T.tolist() if X.dtype == object else X.T, strict=True))

    def _check_table(self, X: Any, reset: bool) -> None:
        """Note a table's columns, or hold a dataframe to those noted. A model finds its own."""
        is_python = isinstance(X, Mapping | list | tuple)
        is_dataframe = is_frame(X) and not is_python
        if not reset:
            if is_dataframe and not any(isinstance(x, str | list) for x in _training_columns(self)):
                self._validated(X, reset, skip_check_array=True)
            return
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        labels: Any = ()
        if is_dataframe:
            self._validated(X, reset, skip_check_array=True)
            labels = (
                self.feature_names_in_
                if "feature_names_in_" in vars(self)
                else getattr(X, "columns", ())
            )
        elif is_frame(X):
            rows = [X] if isinstance(X, Mapping) else X
            labels = dict.fromkeys(str(name) for row in rows for name in row)
            self.n_features_in_, self.feature_names_in_ = len(labels), np.array([*labels], object)
        from slopewise.io.frames import distinct_names

        self._columns = distinct_names([str(label) for label in labels])

    def _validated(self, X: Any, reset: bool, **checks: Any) -> Any:
        try:
            return validate_data(self, X, reset=reset, **checks)
        except ValueError as error:
            raise InputError(str(error)) from None
