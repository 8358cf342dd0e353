"""The options of the method: its steps, its start and its stop."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypedDict

import numpy as np

from slopewise.options import kinds
from slopewise.options.kinds import Option, Several
from slopewise.options.methods import METHODS


class MethodOptions(TypedDict, total=False):
    method: Annotated[
        str, Option("auto", *METHODS, help="How to descend. 'auto' preconditions to suit the data.")
    ]


class StepOptions(TypedDict, Generic[Several], total=False):
    learning_rate: Annotated[
        float | str | Several,
        Option(
            "auto",
            kinds.POSITIVE,
            "auto",
            help="The step length. 'auto' derives a stable one. A number with no method means "
            "'gd'. The loss is the whole MSE, so halve a rate that was meant for half of it.",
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
