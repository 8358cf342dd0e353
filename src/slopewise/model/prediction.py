"""From encoded rows and parameters to the predictions that a user gets."""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.design.base import Design, Encoded
from slopewise.inference.results import per_target
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.statistics import refuse_bad_values


def join_parts(design: Design, parts: list[Floats], original_scale: bool) -> Floats:
    """Join the parts' predictions as a vector or, with several targets, a column for each."""
    if len(parts) == 1:
        whole = parts[0]
    else:
        whole = np.hstack(parts or [np.empty((len(design.target_names), 0))])
    return per_target(design.on_original_scale(whole) if original_scale else whole).T


def predict_part(params: Floats, part: Encoded) -> Floats:
    """Return a row of predictions for each target, with NaN where a row lacks a value."""
    if not part.features.is_compilable:
        from slopewise.sources.device_source import predict_on_device

        return predict_on_device(params, part.features)
    rows = part.features.shape[0]
    predictions = np.empty((len(params), rows))
    if rows:
        source = MemorySource(Block(part.features, np.empty((rows, 0))))
        if not source.sum(partial(_fill_predictions, predictions, params)) < np.inf:
            refuse_bad_values(source)
    if part.offsets is not None:
        predictions += part.offsets
    if part.incomplete is not None:
        predictions[:, part.incomplete] = np.nan
    return predictions


def _fill_predictions(predictions: Floats, params: Floats, block: Block) -> float:
    """Fill in a block's share of `predictions`. Returns a sum that shows any NaN or infinity."""
    share = predictions[:, block.start : block.start + block.rows]
    products = block.features.matvec(params[:, :-1], np.zeros(block.features.shape[1]))
    np.add(products, params[:, -1:], out=share)
    return abs(float(share.sum()))
