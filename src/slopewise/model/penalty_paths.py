"""What is known of a fit over a range of penalties: its coefficients, and its held-out loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, Integers, ratio


def stderr_of_folds(losses: Floats, weights: Floats) -> Floats:
    """Return the standard error of the weighted mean along the last axis. One fold gives zeros."""
    sizes = np.abs(losses).max(axis=-1, keepdims=True)  # A huge loss would overflow when squared.
    variance = ratio(losses - (losses @ weights)[..., None], sizes) ** 2 @ weights
    return sizes[..., 0] * np.sqrt(variance / max(len(weights) - 1, 1))


def first_within(loss: Floats, margins: Floats) -> Integers:
    """Return for each column the first row whose loss is within its margin of the least."""
    ceiling = np.take_along_axis(loss + margins, loss.argmin(axis=0)[None], axis=0)
    return (loss <= ceiling).argmax(axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class ValidationCurve:
    """The loss on held-out rows, with no penalty, for each strength of penalty that was tried.

    Attributes:
        alphas: The strengths, falling.
        fold_losses: A row for each strength, with each fold's mean loss over rows and targets.
        fold_weights: Each fold's share of the held-out weight.
        measure: What the loss is, in words.
        within_stderr: Whether the choice is the strongest penalty within one standard error of
            the least loss, as `alpha="cv1se"` asks.
        target_alphas: Each target's own choice, if `alpha_per_target=True` asked for it.
        rows_left_out: With `cv="loo"`, the number of rows. Their losses are not kept, so
            `fold_losses` has one column for them all.
        row_stderr: With `cv="loo"`, the standard errors.
    """

    alphas: Floats
    fold_losses: Floats
    fold_weights: Floats
    measure: str
    within_stderr: bool = False
    target_alphas: Floats | None = None
    rows_left_out: int = 0
    row_stderr: Floats | None = None

    @property
    def folds(self) -> int:
        """The number of folds."""
        return self.rows_left_out or len(self.fold_weights)

    @property
    def loss(self) -> Floats:
        """The mean loss over all the held-out rows."""
        return self.fold_losses @ self.fold_weights

    @property
    def stderr(self) -> Floats:
        """The standard error of `loss`, from how the folds differ. One fold gives zeros."""
        if self.row_stderr is not None:
            return self.row_stderr
        return stderr_of_folds(self.fold_losses, self.fold_weights)

    @property
    def best(self) -> int:
        """The position of the least loss. A tie goes to the stronger penalty."""
        return int(self.loss.argmin())

    @property
    def chosen(self) -> int:
        """The position of the choice: `best`, or with `alpha="cv1se"` a stronger penalty."""
        return int(first_within(self.loss, self.stderr)) if self.within_stderr else self.best

    @property
    def alpha(self) -> float:
        """The strength that was chosen for all the targets together."""
        return float(self.alphas[self.chosen])

    def to_frame(self) -> Any:
        """Return a Polars frame of `alpha`, `loss` and `stderr`."""
        import polars as pl

        return pl.DataFrame({"alpha": self.alphas, "loss": self.loss, "stderr": self.stderr})

    def __repr__(self) -> str:
        return (
            f"ValidationCurve({len(self.alphas):,} alphas, {self.folds:,} folds, "
            f"least loss {self.loss[self.best]:.6g} at alpha {self.alphas[self.best]:.6g})"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegularisationPath:
    """The fit at each of several strengths of penalty.

    Attributes:
        alphas: The strengths.
        params: For each, a row for each target: the coefficients, then the intercept.
        gaps: For each, the bound on the fit's relative distance from its optimum.
        feature_names: The name of each coefficient.
        target_names: The name of each target.
        spread: The standard deviation of each feature, but 1 for a table's indicators and Booleans.
        l1_ratio: The lasso's share of the penalty.
        standardize_penalty: Whether the penalty is on standardised coefficients.
        validation_curve: The held-out loss, if `alpha="cv"` asked for it.
    """

    alphas: Floats
    params: Floats
    gaps: Floats
    feature_names: list[str]
    target_names: list[str]
    spread: Floats
    l1_ratio: float
    standardize_penalty: bool
    validation_curve: ValidationCurve | None = None

    @property
    def coef(self) -> Floats:
        """A row for each alpha, in the data's units. Several targets add an axis in between."""
        return self._squeezed[..., :-1]

    @property
    def intercept(self) -> Floats:
        """The intercept for each alpha; with several targets, a row of them."""
        return self._squeezed[..., -1]

    @property
    def _squeezed(self) -> Floats:
        return self.params[:, 0] if len(self.target_names) == 1 else self.params

    def __repr__(self) -> str:
        return (
            f"RegularisationPath({len(self.alphas):,} alphas from {self.alphas[0]:.6g} to "
            f"{self.alphas[-1]:.6g}, {len(self.feature_names):,} features, l1_ratio "
            f"{self.l1_ratio:g}, worst gap {self.gaps.max():.2g})"
        )
