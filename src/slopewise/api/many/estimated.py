"""What `fit_groups` and `rolling` share: their limits, and the form of their results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.base import Design
from slopewise.design.table_design import TableDesign
from slopewise.inference.results import per_target
from slopewise.inputs.dataset import Dataset
from slopewise.io.forking import require_polars_threads
from slopewise.io.frames import distinct_names
from slopewise.solvers.stacked_fits import STATUSES, Estimates


class Estimated:
    """Many fits of one design. Each array has a first axis for the fits.

    With several targets, an axis for those comes next.
    """

    design: Design
    estimates: Estimates

    @property
    def feature_names(self) -> list[str]:
        """The name of each coefficient."""
        return self.design.feature_names

    @property
    def target_names(self) -> list[str]:
        """The name of each target."""
        return self.design.target_names

    @property
    def coef(self) -> Floats:
        """A row of coefficients for each fit."""
        return _by_fit(self.estimates.params[:, :-1])

    @property
    def intercept(self) -> Floats:
        """The intercept of each fit."""
        return _by_fit(self.estimates.params[:, -1])

    @property
    def stderr(self) -> Floats:
        """The classical error of each coefficient. It is NaN for ridge, and if not identified."""
        return _by_fit(self.estimates.stderr[:, :-1])

    @property
    def intercept_stderr(self) -> Floats:
        """The classical error of each intercept, or NaN."""
        return _by_fit(self.estimates.stderr[:, -1])

    @property
    def r2(self) -> Floats:
        """The share of the target's variance that each fit explains in its own rows."""
        return _by_fit(self.estimates.r2)

    @property
    def rows(self) -> Integers:
        """The number of usable rows with positive weight in each fit."""
        return self.estimates.rows

    @property
    def status(self) -> list[str]:
        """For each fit: "ok", "collinear" or "too few rows"."""
        return [STATUSES[code] for code in self.estimates.status.tolist()]

    def __len__(self) -> int:
        return len(self.rows)

    def _frame(self, leading: Sequence[tuple[str, Any]]) -> Any:
        """Return a Polars frame with a row for each fit and target, after the `leading` columns."""
        import polars as pl

        require_polars_threads()
        found, targets, frames = self.estimates, self.target_names, []
        names = ["intercept", *self.feature_names]
        status = pl.Series(STATUSES).gather(found.status)
        for k, target in enumerate(targets):
            params, stderr = (np.roll(x[k], 1, axis=0) for x in (found.params, found.stderr))
            columns = [
                *leading,
                *([("target", [target] * len(self))] if len(targets) > 1 else []),
                ("rows", found.rows),
                ("r2", found.r2[k]),
                *zip(names, params, strict=True),
                *zip((f"stderr_{name}" for name in names), stderr, strict=True),
                ("status", status),
            ]
            titles, values = zip(*columns, strict=True)
            frames.append(pl.DataFrame(dict(zip(distinct_names(titles), values, strict=True))))
        return pl.concat(frames)


def _by_fit(values: Floats) -> Floats:
    return np.moveaxis(per_target(values), -1, 0)


def check_dataset(dataset: Dataset, what: str) -> None:
    """Refuse rows that the kernels cannot read, and designs that only a single fit serves."""
    if not dataset.source.is_compilable:
        raise InputError(f"The {what} run on the CPU. Pass the data as a NumPy array.")
    if isinstance(dataset.design, TableDesign) and dataset.design.survey.recipe.absorbed:
        raise InputError(f"Categories cannot be absorbed in {what}. Make them features.")
    if (width := dataset.source.width) > THRESHOLDS.narrow_width:
        raise InputError(
            f"There are {width:,} features, counting each level of a category, and the limit for "
            f"{what} is {THRESHOLDS.narrow_width:,}. Leave some out with drop."
        )
