"""`load`: open whatever a `save` wrote."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from slopewise.model.file_format import FORMAT, GROUPS_FORMAT
from slopewise.model.opening import one_model, open_file

if TYPE_CHECKING:
    from slopewise.model.model import Model


def load(path: str | os.PathLike[str]) -> Model | Any:
    """Read a `Model`, or the `GroupFits` of `fit_groups`. Nothing in the file is ever run as code.

    Raises:
        InputError: The file is absent, damaged, not a model, or from a newer Slopewise.
    """
    return open_file(path, {FORMAT: one_model, GROUPS_FORMAT: _group_fits})


def _group_fits(stored: dict[str, Any]) -> Any:
    from slopewise.api.many.group_fits import fits_from_dict

    return fits_from_dict(stored)
