"""`fit_groups`: a fit for each group of rows, from one pass over them all."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

import numpy as np

from slopewise.api.many.estimated import check_dataset
from slopewise.api.many.group_fits import GroupFits
from slopewise.api.many.keys import KeyColumn, labels_by_kind
from slopewise.api.session import Session
from slopewise.core.errors import InputError
from slopewise.design.base import Omissions
from slopewise.io.files.reading import name_key
from slopewise.options import OPTIONS
from slopewise.options.many import GROUP_OPTIONS, ManyOptions, accepted
from slopewise.options.signatures import lists_options
from slopewise.sources.root_stack import GroupRoots
from slopewise.sources.statistics import LARGEST_VALUE, refuse_bad_values

_WHAT = "fits by group"
# Each block's result holds a root for every group in it, so blocks should be this large.
_BLOCK_CELLS = 2**22


@lists_options(ManyOptions, without=OPTIONS.keys() - GROUP_OPTIONS)
def fit_groups(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: Any = None,
    **options: Unpack[ManyOptions],
) -> GroupFits:
    """Fit least squares or ridge apart for each group of rows, in one pass over them all.

    Each fit is as accurate as a QR factorisation of its group's rows. A group that is too small
    or collinear is marked in `status`, and gets the solution of least norm. All the groups share
    one set of at most 512 features, and `groups * (features + targets)**2` is at most 2**27.

    Args:
        X: A dataframe, files, a Dask collection or an array.
        y: The target, or a column for each of several. A table can name its own with `target`.
        sample_weight: A relative weight for each row.
        by: The column whose values are the groups, or a list of columns. Or else the labels
            themselves, one for each row.
        **options: `alpha` for ridge, `fit_intercept`, and those that say how to read a table.

    Returns:
        The fits. `result[key]` is one group's `Model`.

    Raises:
        InputError: The data or the options cannot be used.

    Examples:
        >>> table = {"x": [1, 2, 3] * 2, "y": [2, 4, 6, 5, 4, 3], "shop": list("aaabbb")}
        >>> fits = fit_groups(table, target="y", by="shop")
        >>> list(fits), fits.coef.round(6).tolist()
        (['a', 'b'], [[2.0], [-1.0]])
    """
    labels = labels_by_kind(X, by)
    with Session(accepted(options, GROUP_OPTIONS, _WHAT), X) as session:
        dataset = session.load(X, y, sample_weight, labels=labels)
        check_dataset(dataset, _WHAT)
        source = dataset.source
        min_rows = -(-_BLOCK_CELLS // (source.width + source.n_targets))
        roots = source.sum(partial(GroupRoots.of, tuple(labels)), min_rows)
        if not np.abs(roots.stack.roots).max() + np.abs(roots.stack.shift).max() < LARGEST_VALUE:
            refuse_bad_values(source)
        if not roots.stack.rows.any():
            raise InputError("Every weight is zero, so there is nothing to fit.")
        found = [KeyColumn.of(X, given, source.numbering[kind]) for kind, given in labels.items()]
        keys = np.array([places[own] for (_, places), own in zip(found, roots.keys, strict=True)])
        order = np.lexsort(keys[::-1])
        order = order[roots.stack.rows[order] > 0]
        fits = GroupFits(
            design=dataset.design,
            columns=tuple(column for column, _ in found),
            codes=keys[:, order],
            stack=roots.stack.take(order),
            options=session.options.storable,
            omissions=_without_keys(dataset.omissions, labels.values()),
            is_weighted=dataset.is_weighted,
            passes=source.passes,
        )
        fits.estimates  # noqa: B018  Any overflow is reported now.
    return fits


def _without_keys(omissions: Omissions, by: Iterable[Any]) -> Omissions:
    """The keys are no features, but they are not left out either."""
    keys = {name_key(name) for name in by if isinstance(name, str)}
    columns = {name: why for name, why in omissions.columns.items() if name_key(name) not in keys}
    return omissions._replace(columns=columns)
