"""The options that state what is minimised."""

from typing import Annotated, Any, Generic, TypedDict

from slopewise.options import feature_kinds, kinds
from slopewise.options.kinds import Option, Several
from slopewise.options.methods import LOSSES

_CHOSEN = ("cv", "cv1se")
# The options that give features limits or penalties of their own.
BY_FEATURE = ("positive", "bounds", "penalty_factor")


def is_chosen(alpha: object) -> bool:
    """Tell whether an `alpha`, as the user gave it, asks for cross-validation."""
    return isinstance(alpha, str) and alpha in _CHOSEN


class LossOptions(TypedDict, total=False):
    loss: Annotated[str, Option("squared", *LOSSES, help="What to minimise the mean of.")]
    delta: Annotated[
        Any,
        Option(
            None,
            kinds.POSITIVE,
            kinds.EACH_POSITIVE,
            None,
            help="Where Huber's loss turns linear, in the target's units. By default 1.345 times "
            "a robust scale of the residuals.",
        ),
    ]
    quantile: Annotated[
        float | None,
        Option(
            None,
            kinds.FRACTION,
            None,
            help="The quantile that the quantile loss fits. By default 0.5.",
        ),
    ]
    epsilon: Annotated[
        float | None,
        Option(
            None,
            kinds.NOT_NEGATIVE,
            None,
            help="The largest residual that the epsilon-insensitive loss ignores. By default 0.",
        ),
    ]


class PenaltyOptions(TypedDict, Generic[Several], total=False):
    alpha: Annotated[
        float | str | Several,
        Option(
            0.0,
            kinds.NOT_NEGATIVE,
            *_CHOSEN,
            help="The strength of the penalty. 'cv' cross-validates it, and 'cv1se' takes the "
            "strongest within one standard error of the best.",
        ),
    ]
    l1_ratio: Annotated[
        float, Option(0.0, kinds.SHARE, help="The penalty's mix: 0 is ridge, 1 the lasso.")
    ]
    standardize_penalty: Annotated[
        bool | str,
        Option(
            "auto",
            kinds.FLAG,
            "auto",
            help="Penalise standardised coefficients, not raw ones. 'auto' does so where "
            "Slopewise chooses alpha, except on a sparse matrix.",
        ),
    ]
    penalty_factor: Annotated[
        Any,
        Option(
            None,
            feature_kinds.FACTORS,
            None,
            help="What multiplies each feature's penalty, by feature or column, with 1 for the "
            "rest. 0 leaves a feature unpenalised.",
        ),
    ]
    positive: Annotated[
        bool, Option(False, kinds.FLAG, help="Keep every coefficient at zero or above.")
    ]
    bounds: Annotated[
        Any,
        Option(
            None,
            feature_kinds.BOUNDS,
            None,
            help="The least and the greatest value of the coefficients, for all or by feature or "
            "column. Either may be left open. The intercept is free.",
        ),
    ]
    fit_intercept: Annotated[
        bool, Option(True, kinds.FLAG, help="Fit an intercept. It is never penalised.")
    ]
