"""What `save(slim=True)` leaves of a model."""

from __future__ import annotations

import os
from dataclasses import fields
from typing import Any, NoReturn

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.design.base import Design
from slopewise.model.file_format import save
from slopewise.model.model import Model


def _refuse(*arguments: Any) -> NoReturn:
    raise InputError(
        "This model was saved slim, so it holds nothing of its fit but the coefficients. It can "
        "predict, score and export. For more, use a model saved without slim=True or --slim."
    )


class SlimModel(Model):
    """A model that only predicts. Reading any other field is an error, whoever asks for it."""

    def __init__(self, params: Floats, design: Design) -> None:
        vars(self).update(params=params, design=design, options={})

    def __reduce__(self) -> tuple[Any, ...]:
        return SlimModel, (self.params, self.design)

    def effects(self, name: str) -> NoReturn:
        _refuse()

    def save(self, path: str | os.PathLike[str], *, slim: bool = True) -> None:
        """Write the model as JSON, which is slim again."""
        if not slim:
            _refuse()
        save(self, path, slim=True)

    def __repr__(self) -> str:
        return f"Model(features={self.design.width}, slim=True)"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return f"<pre>{self}</pre>"


for _field in fields(Model):
    if _field.name not in ("params", "design", "options"):
        setattr(SlimModel, _field.name, property(_refuse))
