"""`slopewise score`."""

from typing import Any

import slopewise as sw
from slopewise.cli.options import AsJson, Files, ModelFile, reading_options, table_options, taking
from slopewise.cli.terminal import say, say_json
from slopewise.core import progress


@taking(table_options(only=("target", "weights", "where")), reading_options())
def score(model_file: ModelFile, files: Files, as_json: AsJson = False, **options: Any) -> None:
    """Measure a saved model on files that hold its target."""
    model = sw.load(model_file)
    with progress.display():
        rows, mse, r2 = model.evaluate(files, **options)
    if as_json:
        figures = {"mse": mse, "rmse": mse**0.5, "r2": r2}
        say_json({"rows_used": rows} | {key: model.per_target(x) for key, x in figures.items()})
        return
    for name, error, share in zip(model.target_names, mse, r2, strict=True):
        say(f"{name}: R2 {share:.6g}, RMSE {error**0.5:.6g}, MSE {error:.6g} on {rows:,} rows")
