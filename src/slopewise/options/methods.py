"""Which method serves which loss and penalty. The checks, the docs and the tests read this."""

from __future__ import annotations

from typing import NamedTuple

from slopewise.objective.losses import NAMED_LOSSES
from slopewise.objective.rules import RULES, NamedRule

LOSSES = tuple(NAMED_LOSSES)
SMOOTH_LOSSES = tuple(name for name, loss in NAMED_LOSSES.items() if loss.is_smooth)
# The options that belong to one loss each.
LOSS_PARAMETERS = {
    option: name for name, loss in NAMED_LOSSES.items() for option in loss.formula._fields
}

# The options that only some methods take.
_STEP_OPTIONS = ("learning_rate", "schedule", "decay", "sampling", "average", "precondition")
_BATCH_OPTIONS = (*_STEP_OPTIONS, "batch_size")
METHOD_OPTIONS = (*_BATCH_OPTIONS, "beta1", "beta2")


class Method(NamedTuple):
    """What a method can do.

    Attributes:
        title: Its name in a summary.
        options: Which of `METHOD_OPTIONS` it takes.
        batch_size: Its default rows per step, or None for all.
        losses: The losses that it serves. All of them can have a ridge penalty.
        l1: Whether it serves the lasso, the elastic net and bounds, which need a proximal step.
        adaptive: Whether it rescales each coordinate's step, and so never quite settles.
    """

    title: str
    options: tuple[str, ...] = ()
    batch_size: int | None = None
    losses: tuple[str, ...] = LOSSES
    l1: bool = True
    adaptive: bool = False

    @property
    def takes_steps(self) -> bool:
        """Whether it moves by a learning rate."""
        return "learning_rate" in self.options

    def serves(self, loss: str, l1: bool) -> bool:
        return loss in self.losses and (self.l1 or not l1)


def _with_rule(rule: NamedRule) -> Method:
    own = (name for name in METHOD_OPTIONS if name in rule.formula._fields)
    return Method(rule.title, (*_BATCH_OPTIONS, *own), adaptive=rule.adaptive_rate is not None)


METHODS = {
    "auto": Method("preconditioned descent"),
    "gd": Method("batch gradient descent", _STEP_OPTIONS),
    "minibatch": Method("mini-batch gradient descent", _BATCH_OPTIONS, batch_size=32),
    "sgd": Method("stochastic gradient descent", _STEP_OPTIONS, batch_size=1),
    **{name: _with_rule(rule) for name, rule in RULES.items()},
    "svrg": Method("SVRG", _BATCH_OPTIONS, batch_size=1, losses=SMOOTH_LOSSES),
    "cg": Method("conjugate gradients", ("precondition",), losses=("squared",), l1=False),
    "lbfgs": Method("L-BFGS", ("precondition",), losses=SMOOTH_LOSSES, l1=False),
    "exact": Method("a direct solve", losses=("squared",), l1=False),
}


def default_tolerance(method: str, loss: str, stochastic: bool) -> float:
    """Return the gap that `tol="auto"` asks for: one that the method reaches in good time."""
    if loss not in SMOOTH_LOSSES:
        return 1e-7 if method == "auto" else 1e-2
    if method == "svrg":
        return 1e-8
    if stochastic and METHODS[method].adaptive:  # On skewed batches these settle a little off.
        return 1e-2
    return 1e-3 if stochastic or METHODS[method].adaptive else 1e-10
