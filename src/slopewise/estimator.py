"""`GDRegressor`: `fit`, dressed as a scikit-learn estimator."""

from __future__ import annotations

import math
from collections.abc import Sized
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from slopewise.api.fitting import fit
from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats
from slopewise.design.base import ArrayDesign
from slopewise.estimator_input import InputChecks
from slopewise.io.alignment import by_position
from slopewise.io.files.reading import INPUT_OPTIONS, reading_options_for
from slopewise.io.input_kinds import is_dask, is_file_input, is_frame, is_table
from slopewise.matrix.device import is_tensor
from slopewise.model.model import Model
from slopewise.options import COLUMN_OPTIONS, FIELDS, OPTIONS, READING_OPTIONS
from slopewise.options.declarations.objective import is_chosen
from slopewise.options.signatures import FitOptions, lists_options

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign

_DEFAULTS = {name: option.default for name, option in OPTIONS.items()}
_option_values = attrgetter(*OPTIONS)


def _can_stream(estimator: GDRegressor) -> bool:
    """The other methods, and cross-validation, need all the rows at once."""
    needs_folds = is_chosen(estimator.alpha) and not estimator.__sklearn_is_fitted__()
    return estimator.method not in ("svrg", "cg", "lbfgs") and not needs_folds


class GDRegressor(InputChecks, RegressorMixin, BaseEstimator):
    """Linear regression by gradient descent, for pipelines and searches. It needs no scaler.

    A dataframe is read as `fit` reads it, categories and gaps included.

    Args:
        warm_start: Whether a new fit begins at the last one's coefficients.
        **options: Any option of `fit`. Those for tables know an array's columns as x0, x1...

    Examples:
        >>> regressor = GDRegressor(alpha=1e-9).fit([[1], [2], [3]], [3, 5, 7])
        >>> regressor.predict([[4]]).round(3)
        array([9.])
    """

    # What `by_column.measure` took from the training frame.
    _means: dict[str, float]
    _slopes: dict[str, Floats]

    @lists_options(FitOptions)
    def __init__(self, *, warm_start: bool = False, **options: Unpack[FitOptions]) -> None:
        for name in options.keys() - OPTIONS.keys():
            raise TypeError(f"GDRegressor has no option {name!r}.{did_you_mean(name, OPTIONS)}")
        self.__dict__.update(_DEFAULTS, **options, warm_start=warm_start)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. If that fails, the estimator stays as it was.

        Args:
            X: Anything that `slopewise.fit` takes.
            y: The target, unless the option `target` names a column.
            sample_weight: A relative weight for each row.
            groups: Labels whose rows stay together in folds and in a validation share.
        """
        options = self._options()
        if groups is not None:
            if self.groups is not None:
                raise InputError("Give groups either to GDRegressor or to its fit, not to both.")
            options["groups"] = groups
        if self.warm_start and hasattr(self, "model_"):
            if getattr(X, "shape", ())[1:] not in ((), (self.n_features_in_,)):
                raise InputError(
                    f"warm_start goes on from a fit on {self.n_features_in_} columns, but X has "
                    f"the shape {X.shape}."
                )
            options["coef_init"] = self.expanded_coef_
            options["intercept_init"] = self.intercept_ if self.model_.fit_intercept else None
        self._require_target(X, y)
        before = vars(self).copy()
        try:
            X = self._checked(X, reset=True)
            y, sample_weight = by_position(X, y), by_position(X, sample_weight)
            options |= {
                name: by_position(X, options[name])
                for name in options.keys() & {"cluster", "groups", "cv"}
            }
            self.model_ = model = fit(X, y, sample_weight, **options)
            if not isinstance(model.design, ArrayDesign) and _is_frame_in_memory(X):
                from slopewise.model.by_column import measure

                self._means, self._slopes = measure(model, X)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    @available_if(_can_stream)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, going on from `fit` or the last call, as `Online.update` does.

        With the default method, on narrow data, the result is the fit of all the rows so far. If
        this fails, the estimator stays as it was.
        """
        self._require_target(X, y)
        values, learnt = _option_values(self), vars(self).get("_learnt")
        if learnt is not None and getattr(X, "shape", ())[:1] != (0,):
            X = self._checked(X, reset=False)
        if learnt is not None and learnt[1] and all(map(is_, values, learnt[1])):
            learnt[0].update(X, y, sample_weight)
            return self

        from slopewise.online.partial import stream_for

        if learnt is not None and self._column_options() != self._columns_chosen:
            raise InputError(
                "The options that choose the columns have changed since the first rows, and "
                "partial_fit cannot change the features. Call fit, or start from a clone."
            )

        before = vars(self).copy()
        try:
            online = stream_for(learnt and self.model_, self._stream_options(learnt is None))
            if learnt is None and getattr(X, "shape", ())[:1] != (0,):
                X = self._checked(X, reset=True)
            if online.update(X, y, sample_weight).has_begun:
                before = {**vars(self), "_learnt": (online, values), "_slopes": {}}
                before["_columns_chosen"] = self._column_options()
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
        self._means, self._slopes = {}, {}
        self._columns_chosen = self._column_options()

    def _column_options(self) -> str:
        values = vars(self)
        return repr(
            [values[name] for name in COLUMN_OPTIONS if name not in (*INPUT_OPTIONS, "where")]
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_learnt" in vars(self)

    def predict(self, X: Any, original_scale: bool = False) -> Floats:
        """Predict each row of `X`. A table's missing number counts as its column's mean.

        `original_scale` undoes the `log`, `log1p` or `sqrt` of a formula's target.
        """
        if "_learnt" not in vars(self):
            check_is_fitted(self)
        X = self._checked(X, reset=False)
        if type(X) is np.ndarray or not is_table(X):
            return (
                self.model_.predict(X, original_scale=True)
                if original_scale
                else self._learnt[0].predict(X)
            )
        reading = self._reading(X) | ({"original_scale": True} if original_scale else {})
        if isinstance(learnt := self._learnt[0], Model):  # Any blanks are about to be filled.
            predictions = learnt._predicted(X, original_scale, self._reading(X))
        else:
            predictions = learnt.predict(X, **reading)
        if is_dask(predictions) or not np.isnan(predictions).any():
            return predictions
        if self.missing == "error":
            row = np.argwhere(np.isnan(predictions))[0, 0]
            raise InputError(
                f"X lacks a number at row {row} (counting from 0), and missing='error'."
            )
        return self._filling_gaps().predict(X, **reading)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, on the rows that have a target, wherever they are."""
        self._require_target(X, y)
        if is_dask(X) or is_tensor(X) or not isinstance(self.model_.design, ArrayDesign):
            X = self._checked(X, reset=False)
            y, sample_weight = by_position(X, y), by_position(X, sample_weight)
            return self._filling_gaps().score(X, y, sample_weight, **self._reading(X))
        return super().score(X, y, sample_weight)

    @property
    def coef_(self) -> Floats:
        """One number for each column of `X`, in its order and its units.

        It is a plain column's coefficient, and 0 for a column that was left out. For a category or
        a column in `terms`, it is the root mean square change in the prediction for a change of
        level, or of one unit. `expanded_coef_` has their own coefficients. A column of lists has
        a number for each position.
        """
        model = self.model_
        if isinstance(model.design, ArrayDesign):
            return model.coef

        from slopewise.io.lists import Lists, fitted_lengths
        from slopewise.model.by_column import inputs_of, slopes

        lists = Lists(fitted_lengths(cast("TableDesign", model.design).formats), {})
        columns = dict.fromkeys([*lists.spread(vars(self).get("_columns", [])), *inputs_of(model)])
        coef = slopes(model, list(columns), self._slopes)
        if np.isnan(coef).any():
            raise AttributeError(
                "With terms, coef_ needs a fit on a frame in memory. Use expanded_coef_."
            )
        return model.per_target(coef)

    @property
    def expanded_coef_(self) -> Floats:
        """One coefficient for each of `expanded_feature_names_`."""
        return self.model_.coef

    @property
    def expanded_feature_names_(self) -> np.ndarray:
        """The features that were made of the columns, such as `sex[male]` and `age^2`."""
        return np.array(self.model_.feature_names, object)

    @property
    def intercept_(self) -> Any:
        """The intercept."""
        return self.model_.intercept

    @property
    def alpha_(self) -> float | Floats:
        """The strength of the penalty, as given or as cross-validation chose it."""
        return self.model_.alpha

    @property
    def n_iter_(self) -> int:
        """The number of epochs begun."""
        return math.ceil(self.model_.history.epoch[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = self.missing in ("drop", "mean", "complete")
        return tags

    def get_metadata_routing(self) -> Any:
        """Unless `set_fit_request` says otherwise, ask for `groups` if the fit splits its rows."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            splits_rows = is_chosen(self.alpha) or isinstance(self.validation, float)
            request.fit.add_request(param="groups", alias=splits_rows and self.groups is None)
        return request

    def __getstate__(self) -> dict[str, Any]:
        """Hold a table's model as its file would, in the plain values that skops can save."""
        state = dict(super().__getstate__())
        if "_learnt" in state and not isinstance(self.model_.design, ArrayDesign):
            from slopewise.model.file_format import model_to_dict

            state["_learnt"] = model_to_dict(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_learnt"), dict):
            from slopewise.model.file_format import model_from_dict

            state = state | {"_learnt": (model_from_dict(state["_learnt"], Model), ())}
        super().__setstate__(state)

    def _options(self) -> dict[str, Any]:
        values = vars(self)
        given = {name: values[name] for name, x in _DEFAULTS.items() if values[name] is not x}
        if not is_chosen(self.alpha):  # scikit-learn sets cv on any estimator that has it.
            given.pop("cv", None)
        given["alpha"] = self.alpha  # A search may pass through 0, whatever its l1_ratio.
        return given

    def _stream_options(self, is_new: bool) -> dict[str, Any]:
        """A model that goes on has settled its features, and a stream has no folds to group."""
        values = vars(self)
        table = (*COLUMN_OPTIONS, *READING_OPTIONS) if is_new else (*INPUT_OPTIONS, "where")
        options = {name: values[name] for name in FIELDS if name != "groups"}
        if self.formula is not None and self.fit_intercept:  # The formula decides.
            del options["fit_intercept"]
        return options | {name: values[name] for name in table if values[name] is not None}

    def _reading(self, X: Any) -> dict[str, Any]:
        values = vars(self)
        names = reading_options_for(X)
        return {name: values[name] for name in names if values[name] is not None}

    def _require_target(self, X: Any, y: Any) -> None:
        if y is None and self.target is None and self.formula is None and not is_file_input(X):
            raise InputError("GDRegressor requires y to be passed, but the target y is None.")

    def _filling_gaps(self) -> Model:
        if isinstance(self.model_.design, ArrayDesign):
            return self.model_

        from slopewise.model.by_column import filling_gaps

        return filling_gaps(self.model_, vars(self).get("_means", {}))


def _is_frame_in_memory(X: Any) -> bool:
    return is_frame(X) and isinstance(X, Sized) and not is_dask(X)
