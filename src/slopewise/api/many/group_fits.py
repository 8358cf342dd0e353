"""The result of `fit_groups`."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from slopewise.api.fitting import fit_dataset
from slopewise.api.many.estimated import Estimated
from slopewise.api.many.group_summary import summarise
from slopewise.api.many.keys import UNKNOWN, KeyColumn, find_groups, labels_by_kind
from slopewise.core import threads
from slopewise.core.codec import Damaged, from_json_values, to_json_values
from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.numeric import EPSILON, Floats, Integers
from slopewise.design.base import Design, Encoded, Omissions, counting_blanks
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import encode, load_for
from slopewise.io.alignment import refuse_reordered
from slopewise.io.beside import label_column
from slopewise.io.files.reading import name_key
from slopewise.io.input_kinds import is_dask
from slopewise.matrix.base import ArrayMatrix, Matrix
from slopewise.matrix.table_matrices import CACHED_CELLS, row_slices
from slopewise.model import display, file_format
from slopewise.model.model import Model
from slopewise.model.prediction import join_parts
from slopewise.model.quality import Quality, Scores, explained_share
from slopewise.options import Options
from slopewise.options.many import GROUP_OPTIONS, accepted
from slopewise.solvers.stacked_fits import OK, Estimates, solve_stack
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.root_source import RootSource
from slopewise.sources.root_stack import RootStack
from slopewise.sources.source import MappedSource
from slopewise.sources.statistics import gather_moments, refuse_bad_values


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupFits(Estimated):
    """A fit for each group, in the order of their keys. It holds no training rows.

    `fits[key]` is one group's `Model`, and iterating gives the keys. With several columns in `by`,
    a key is a tuple.

    Attributes:
        design: How data becomes the features, which all the groups share.
        columns: The columns that the rows were grouped by.
        codes: For each of those, the place of each group's value among its levels.
        stack: The groups' moments.
        options: The options that were given.
        omissions: The rows and columns that were left out.
        is_weighted: Whether the rows had weights.
        passes: How often the rows were read.
    """

    design: Design
    columns: tuple[KeyColumn, ...]
    codes: Integers
    stack: RootStack
    options: Mapping[str, Any]
    omissions: Omissions
    is_weighted: bool
    passes: int

    @cached_property
    def estimates(self) -> Estimates:  # type: ignore[override]
        """The coefficients and their errors."""
        return solve_stack(self.stack, self.design, Options(self.options))

    @property
    def by(self) -> list[str]:
        """The names of the columns that the rows were grouped by."""
        return [column.name for column in self.columns]

    def _key_columns(self) -> list[tuple[str, list[Any]]]:
        pairs = zip(self.columns, self.codes, strict=True)
        return [(column.name, column.values(codes)) for column, codes in pairs]

    def keys(self) -> list[Any]:
        """Return each group's key."""
        values = [values for _, values in self._key_columns()]
        return values[0] if len(values) == 1 else list(zip(*values, strict=True))

    def items(self) -> Iterator[tuple[Any, Model]]:
        """Yield each group's key and model."""
        return zip(self.keys(), map(self._model, range(len(self))), strict=True)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return self._find(key) != UNKNOWN

    def __getitem__(self, key: Any) -> Model:
        if (group := self._find(key)) == UNKNOWN:
            raise KeyError(f"No group has {', '.join(self.by)} = {key!r:.80}.")
        return self._model(group)

    def _find(self, key: object) -> int:
        values = key if isinstance(key, tuple) else (key,)
        if len(values) != len(self.columns):
            return UNKNOWN
        return self._groups.get(tuple(map(KeyColumn.find, self.columns, values)), UNKNOWN)

    @cached_property
    def _groups(self) -> dict[tuple[int, ...], int]:
        return {tuple(codes): group for group, codes in enumerate(self.codes.T.tolist())}

    def _model(self, group: int) -> Model:
        moments, options = self.stack.moments(group, len(self.target_names)), Options(self.options)
        # Each rotation rounds the root a little, and the errors add up like a random walk.
        rounding = EPSILON * (64 + math.sqrt(moments.rows))
        source = RootSource(self.stack.roots[..., group].copy(), moments, rounding)
        omissions = Omissions(0, {}, self.omissions.columns)
        dataset = Dataset(source, self.design, omissions, moments, is_weighted=self.is_weighted)
        with threads.limit(options.n_threads):
            model = fit_dataset(dataset, options, time.perf_counter())
        # A descent on the moments stops at its tolerance, a few digits short of the substitution.
        is_unique = self.estimates.status[group] == OK
        params = self.estimates.params[..., group].copy() if is_unique else model.params
        return replace(model, params=params, passes=self.passes)

    def to_frame(self) -> Any:
        """Return a Polars frame: each group's key, rows, R², parameters, errors and status."""
        return self._frame(self._key_columns())

    def predict(
        self, data: Any, *, by: Any = None, original_scale: bool = False, **reading: Any
    ) -> Floats:
        """Predict each row by its group's fit. A row of a group that was not fitted gets NaN.

        Args:
            data: As for `Model.predict`, with the columns that the rows were grouped by.
            by: Each row's label, if the groups are not columns of `data`.
            original_scale: Undo the `log`, `log1p` or `sqrt` of a formula's target.
            **reading: How to read a file, as in `fit`.
        """
        if is_dask(data):
            from slopewise.inputs.dask_predictions import lazily

            if by is not None:
                raise InputError("On Dask the groups must be columns of a frame. Leave by out.")
            predict = partial(self.predict, original_scale=original_scale, **reading)
            return lazily(predict, data, self.target_names)
        parts = [
            predictions
            for _, predictions in counting_blanks(self.predict_parts(data, by=by, **reading))
        ]
        return join_parts(self.design, parts, original_scale)

    def predict_parts(
        self, data: Any, *, by: Any = None, keep: Sequence[str] = (), **reading: Any
    ) -> Iterator[tuple[Encoded, Floats]]:
        """Yield the rows a part at a time, each with a row of predictions for each target."""
        labels, start, unknown = self._labels(data, by), 0, 0
        names = [given for given in labels.values() if isinstance(given, str)]
        extra = set(map(name_key, names)) - set(map(name_key, keep))
        for part in encode(self.design, data, names, keep=keep, **reading):
            kept = {name_key(name): values for name, values in part.kept.items()}
            end, places = start + part.features.shape[0], []
            for column, (kind, given) in zip(self.columns, labels.items(), strict=True):
                own = kept[name_key(given)] if isinstance(given, str) else given[start:end]
                codes, levels, *_ = label_column(kind, own)
                places.append(np.array(list(map(column.find, levels)))[codes])
            if any(len(one) != end - start for one in places):
                raise InputError("by has fewer labels than the data has rows.")
            groups, start = find_groups(self.codes, places), end
            predictions = self._predictions(part.features, groups)
            if part.incomplete is not None:
                predictions[:, part.incomplete] = np.nan
            unknown += int(np.count_nonzero(groups == UNKNOWN))
            wanted = {name: x for name, x in part.kept.items() if name_key(name) not in extra}
            yield part._replace(kept=wanted), predictions
        if any(not isinstance(given, str) and len(given) > start for given in labels.values()):
            raise InputError("by has more labels than the data has rows.")
        self._warn_of_unknown(unknown, "have no prediction")

    def _labels(self, data: Any, by: Any) -> dict[str, Any]:
        if by is None and any(column.is_beside for column in self.columns):
            raise InputError("The groups were given as labels, so pass these rows' labels as by.")
        labels = labels_by_kind(data, self.by if by is None else by)
        if len(labels) != len(self.columns):
            raise InputError(f"The groups have {len(self.by)} keys, but by gives {len(labels)}.")
        refuse_reordered(data, labels)
        return labels

    def _predictions(self, features: Matrix, groups: Integers) -> Floats:
        params = self.estimates.params
        predictions = np.empty((len(params), len(groups)))
        for span in row_slices(len(groups), CACHED_CELLS // params.shape[1]):
            own, values = params[..., groups[span]], features.take(span).to_array()
            predictions[:, span] = np.einsum("kjn,nj->kn", own[:, :-1], values) + own[:, -1]
        if not np.isfinite(predictions).all():
            refuse_bad_values(MemorySource(Block(features, np.empty((len(groups), 0)))))
        predictions[:, groups == UNKNOWN] = np.nan
        return predictions

    def _warn_of_unknown(self, rows: int, outcome: str) -> None:
        if rows:
            names = ", ".join(map(repr, self.by))
            warn(f"Rows whose {names} was never fitted {outcome}: {rows:,} of them.", DataWarning)

    def evaluate(
        self, data: Any, y: Any = None, sample_weight: Any = None, *, by: Any = None, **table: Any
    ) -> Scores:
        """Return the number of usable rows of fitted groups, and the MSE and R² over them all."""
        if is_dask(data):
            raise InputError("Fits by group cannot be scored on Dask. Use predict, which is lazy.")
        labels = self._labels(data, by)
        with threads.limit(self.options.get("n_threads")):
            source = load_for(self.design, data, y, sample_weight, labels, **table).source
            places = {
                kind: np.array(list(map(column.find, source.numbering[kind])))
                for kind, column in zip(labels, self.columns, strict=True)
            }
            with closing(source):
                unknown = source.sum(lambda block: (self._of(block, places) == UNKNOWN).sum())
                if unknown == source.rows:
                    raise InputError("None of the rows is in a group that was fitted.")
                count = source.n_targets
                residuals = partial(self._as_residuals, places)
                moments = gather_moments(MappedSource(source, residuals, width=count, names=None))
        self._warn_of_unknown(unknown, "are left out")
        mse, variance = (moments.variance + moments.mean**2)[:count], moments.variance[count:]
        return Quality(moments.rows, mse, explained_share(mse, variance)).scores

    def _of(self, block: Block, places: Mapping[str, Integers]) -> Integers:
        return find_groups(self.codes, [own[block.labels[kind]] for kind, own in places.items()])

    def _as_residuals(self, places: Mapping[str, Integers], block: Block) -> Block:
        """Put the residuals in place of the features, and leave unknown groups out."""
        groups = self._of(block, places)
        residuals = block.targets - self._predictions(block.features, groups).T
        residuals[groups == UNKNOWN] = 0
        return block._replace(features=ArrayMatrix(residuals)).reweighted(1.0 * (groups != UNKNOWN))

    def score(
        self, data: Any, y: Any = None, sample_weight: Any = None, *, by: Any = None, **table: Any
    ) -> float:
        """Return R² over all the rows of `data`, each predicted by its group's fit."""
        return float(np.mean(self.evaluate(data, y, sample_weight, by=by, **table).r2))

    def summary(self, max_groups: int | None = 20) -> str:
        """Describe the fits in plain text, listing at most `max_groups`, or all for None."""
        return display.as_text(summarise(self, max_groups))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the fits as one JSON file, which `slopewise.load` reads back."""
        heading = file_format.heading(file_format.GROUPS_FORMAT)
        file_format.write_file(path, heading | to_json_values(self))

    def __repr__(self) -> str:
        return f"GroupFits(groups={len(self)}, by={self.by!r}, features={self.design.width})"

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return display.as_html(summarise(self, 20))


def fits_from_dict(stored: dict[str, Any]) -> GroupFits:
    """Rebuild what `GroupFits.save` wrote, or raise `Damaged`."""
    fits: GroupFits = from_json_values(stored, GroupFits)
    stack, count = fits.stack, fits.stack.rows.size
    size = len(stack.shift)
    shapes = [(size, size, count), (size, count), (size, count), (count,), (count,)]
    if (
        [array.shape for array in (*stack, fits.codes)] != [*shapes, (len(fits.columns), count)]
        or not 0 < fits.design.width < size
        or size - fits.design.width != len(fits.target_names)
    ):
        raise Damaged("the groups' moments do not have the shape of their keys and features")
    if not (count and all(np.isfinite(x).all() for x in stack) and np.min(stack[3:]) > 0):
        raise Damaged("the groups' moments are not all finite, with some rows and weight")
    levels = np.array([[len(column.levels)] for column in fits.columns])
    if not ((fits.codes >= 0) & (fits.codes < levels)).all():
        raise Damaged("a group's key is not among the levels")
    try:
        accepted(fits.options, GROUP_OPTIONS, "fits by group")
        fits.keys()
    except (ValueError, KeyError) as error:
        raise Damaged(str(error).rstrip(".")) from error
    return fits
