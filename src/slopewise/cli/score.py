"""`slopewise score`."""

from typing import Any

import slopewise as sw
from slopewise.cli.options import AsJson, Files, ModelFile, reading_options, table_options, taking
from slopewise.cli.terminal import say, say_json
from slopewise.core import progress


@taking(table_options(only=("target", "weights", "where")), reading_options())
def score(model_file: ModelFile, files: Files, as_json: AsJson = False, **options: Any) -> None:
    """Measure a saved model on files that hold its target."""
    import numpy as np

    model = sw.load(model_file)
    with progress.display():
        scores = model.evaluate(files, **options)
    if as_json:
        say_json(
            {"rows_used": scores.rows, "mse": scores.mse, "rmse": scores.rmse, "r2": scores.r2}
        )
        return
    figures = np.atleast_1d(scores.r2, scores.rmse, scores.mse)
    for name, r2, rmse, mse in zip(model.target_names, *figures, strict=True):
        say(f"{name}: R² {r2:.6g}, RMSE {rmse:.6g}, MSE {mse:.6g} on {scores.rows:,} rows")
