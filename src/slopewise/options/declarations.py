"""Every option, declared once: its type, default, check and help, in the class of its group.

Type checkers read these classes as they stand. The checks, the signatures, the estimator's
parameters, the command line and the manual's tables all read them through `registry`.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Generic, TypedDict, TypeVar

import numpy as np

from slopewise.options import kinds
from slopewise.options.kinds import Option
from slopewise.options.methods import LOSSES, METHODS

# `compare` takes a list for an option that is marked with this. Other functions put `Never` here.
Several = TypeVar("Several")


class MethodOptions(TypedDict, total=False):
    method: Annotated[
        str, Option("auto", *METHODS, help="How to descend. 'auto' preconditions to suit the data.")
    ]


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
            "cv",
            help="The strength of the penalty. 'cv' cross-validates it.",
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
    fit_intercept: Annotated[
        bool, Option(True, kinds.FLAG, help="Fit an intercept. It is never penalised.")
    ]


class StepOptions(TypedDict, Generic[Several], total=False):
    learning_rate: Annotated[
        float | str | Several,
        Option(
            "auto",
            kinds.POSITIVE,
            "auto",
            help="The step length. 'auto' derives a stable one. A number with no method means "
            "'gd'.",
        ),
    ]
    batch_size: Annotated[
        int | Several | None,
        Option(
            None,
            kinds.whole(1),
            None,
            help="Rows per step. By default 32 for 'minibatch', 1 for 'sgd' and 'svrg', else all.",
        ),
    ]
    beta1: Annotated[
        float | Several | None,
        Option(None, kinds.BETA, None, help="The decay of the running gradient. By default 0.9."),
    ]
    beta2: Annotated[
        float | Several | None,
        Option(
            None,
            kinds.BETA,
            None,
            help="The decay of the gradient's running square. By default 0.999 for Adam and 0.99 "
            "for RMSProp.",
        ),
    ]
    schedule: Annotated[
        str | Several,
        Option(
            "auto",
            *("auto", "constant", "exponential", "inverse", "cosine"),
            help="How the rate falls. 'auto' keeps a numeric rate constant, and halves an "
            "automatic one when the loss stalls.",
        ),
    ]
    decay: Annotated[
        float | str | Several,
        Option(
            "auto",
            kinds.POSITIVE,
            "auto",
            help="The exponential schedule's factor for each epoch (0.95), or the inverse "
            "schedule's power of the step (0.5).",
        ),
    ]
    precondition: Annotated[
        str | Several,
        Option(
            "auto",
            *("auto", "none", "scale", "full"),
            help="Descend on raw, standardised or whitened columns. 'auto' is 'none' with a "
            "numeric rate, else 'scale'. With no method, a choice means 'cg', or failing "
            "that 'lbfgs' or 'gd'. Results are always in the data's own units.",
        ),
    ]
    sampling: Annotated[
        str | Several,
        Option(
            "shuffle",
            *("shuffle", "random", "sequential"),
            help="A new order every epoch, each batch drawn afresh, or the rows as they come.",
        ),
    ]
    average: Annotated[
        bool | Several, Option(False, kinds.FLAG, help="Return the average of the iterates.")
    ]


class StartOptions(TypedDict, total=False):
    coef_init: Annotated[
        Any,
        Option(
            None,
            kinds.ANY_NUMBER,
            kinds.ARRAY,
            "random",
            None,
            help="The coefficients to start from.",
        ),
    ]
    intercept_init: Annotated[
        Any, Option(None, kinds.ANY_NUMBER, kinds.ARRAY, None, help="The intercept to start from.")
    ]


class StopOptions(TypedDict, total=False):
    max_epochs: Annotated[
        int | None, Option(None, kinds.whole(0), None, help="Stop after this many epochs.")
    ]
    max_steps: Annotated[
        int | None, Option(None, kinds.whole(0), None, help="Stop after this many updates.")
    ]
    tol: Annotated[
        float | str | None,
        Option(
            "auto",
            *(kinds.NOT_NEGATIVE, "auto", None),
            help="Stop once the gap to the optimum is this small. None runs the whole budget.",
        ),
    ]


class ValidationOptions(TypedDict, total=False):
    cv: Annotated[
        Any,
        Option(
            5,
            kinds.whole(2),
            kinds.SPLITTER,
            help="The folds for alpha='cv': how many, a splitter, or a fold number for each row.",
        ),
    ]
    groups: Annotated[
        Any,
        Option(
            None,
            kinds.COLUMN,
            kinds.ARRAY,
            None,
            help="The column, or the labels, whose rows stay together in folds and in a "
            "validation share. By default the cluster.",
        ),
    ]
    validation: Annotated[
        float | Sequence[Any] | None,
        Option(
            None,
            kinds.FRACTION,
            kinds.PAIR,
            None,
            help="Stop early on (X, y), or on this share of the rows.",
        ),
    ]
    patience: Annotated[
        int | None,
        Option(
            None,
            kinds.whole(1),
            None,
            help="Epochs to wait for a better validation loss before stopping. By default 10.",
        ),
    ]


class ErrorOptions(TypedDict, total=False):
    errors: Annotated[
        str | None,
        Option(
            "auto",
            *("auto", "classical", "robust", "clustered", None),
            help="Standard errors. 'auto' gives classical ones where they cost no extra pass; "
            "'robust' is HC3.",
        ),
    ]
    cluster: Annotated[
        Any,
        Option(
            None,
            kinds.COLUMN,
            kinds.ARRAY,
            None,
            help="The column, or the labels, to cluster the errors by.",
        ),
    ]


class RunOptions(TypedDict, total=False):
    record: Annotated[
        str, Option("epoch", "epoch", "step", help="How often the history takes a row.")
    ]
    callback: Annotated[
        Callable[[Any], Any] | None,
        Option(
            None,
            kinds.FUNCTION,
            None,
            help="Called with each row of the history. True stops the fit.",
        ),
    ]
    progress: Annotated[
        bool | str,
        Option(
            "auto", kinds.FLAG, "auto", help="Show a bar. 'auto' does on long work in a terminal."
        ),
    ]
    n_threads: Annotated[
        int | None,
        Option(None, kinds.whole(1), None, help="The most threads to use. By default all cores."),
    ]
    random_state: Annotated[
        "int | np.random.Generator | np.random.RandomState | None",  # NumPy loads these lazily.
        Option(
            0,
            kinds.whole(0),
            kinds.GENERATOR,
            None,
            help="The seed for shuffling and for random starts.",
        ),
    ]


class ColumnOptions(TypedDict, total=False):
    target: Annotated[Any, Option(None, kinds.LABELS, help="The column to predict, or several.")]
    features: Annotated[
        Any,
        Option(
            None,
            kinds.LABELS,
            help="The columns to predict from. By default all the others.",
            alias="--feature",
        ),
    ]
    drop: Annotated[Any, Option(None, kinds.LABELS, help="Columns to leave out.")]
    terms: Annotated[
        str | Sequence[str] | None,
        Option(
            None,
            kinds.TERMS,
            help="Powers, interactions and logarithms to add, such as age^2, age:sex or "
            "log(income).",
            alias="--term",
        ),
    ]
    categorical: Annotated[
        Any,
        Option(
            None,
            kinds.LABELS,
            help="Columns to treat as categories, even if numeric or mostly distinct.",
        ),
    ]
    weights: Annotated[
        Any, Option(None, kinds.LABEL, help="The column of relative weights for the rows.")
    ]
    missing: Annotated[
        str | None,
        Option(
            None,
            "drop",
            "mean",
            "error",
            help="For a missing number: 'drop' the row (the default), fill in the 'mean' and add "
            "an indicator, or 'error'.",
        ),
    ]


class ReadingOptions(TypedDict, total=False):
    encoding: Annotated[
        str | None,
        Option(None, kinds.TEXT, help="The text's encoding, such as cp1252. By default UTF-8."),
    ]
    separator: Annotated[
        str | None,
        Option(
            None,
            kinds.TEXT,
            help="What stands between fields: one character, 'tab', 'spaces' for any run of "
            "them, or 'gaps' for two or more.",
            alias="--sep",
        ),
    ]
    header: Annotated[
        int | None,
        Option(
            None, kinds.whole(0), help="The line that holds the column names, or 0 if none does."
        ),
    ]
    decimal: Annotated[str | None, Option(None, ".", ",", help="The decimal mark: '.' or ','.")]
    date_order: Annotated[
        str | None, Option(None, "dmy", "mdy", help="How to read 03/04/2021: 'dmy' or 'mdy'.")
    ]
    na_values: Annotated[
        Any, Option(None, kinds.TEXTS, help="A further spelling of a missing value.")
    ]
    units: Annotated[
        str | Collection[str] | None,
        Option(None, kinds.TEXTS, help="A unit to take off numbers, such as kg."),
    ]
    skip_bad_rows: Annotated[
        bool | None,
        Option(None, kinds.FLAG, help="Leave out rows with too many or too few fields."),
    ]
    skip_footer: Annotated[
        int | None,
        Option(None, kinds.whole(0), help="The lines to leave out at the end, such as totals."),
    ]
    sheet: Annotated[
        str | None,
        Option(None, kinds.TEXT, help="The Excel sheet's name. By default the first with a table."),
    ]
