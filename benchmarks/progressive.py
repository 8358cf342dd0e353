"""One pass of untuned descent beside Vowpal Wabbit and river: `python -m benchmarks.progressive`.

Each learner predicts every row of the reference tables before learning it, in the file's order and
shuffled. The figures are mean squared errors as shares of the target's variance.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import slopewise as sw

DATA = Path(__file__).parents[2] / "shared" / "data"


def load(entry, most_rows):
    """Return a table's features, as a frame or as counts of words, and its target."""
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    frame = pd.read_parquet(DATA / entry["path"]).drop(columns=entry["drop"])
    frame = frame.dropna(subset=frame.select_dtypes("number").columns)[:most_rows]
    y = frame.pop(entry["target"]).to_numpy(float)
    if entry["kind"] == "sparse_text":
        return CountVectorizer().fit_transform(frame.iloc[:, 0]), y
    return frame, y


def as_dicts(X):
    """Yield each row as the peers take it: a name for each number, level or word."""
    if hasattr(X, "indptr"):
        for start, stop in zip(X.indptr, X.indptr[1:], strict=False):
            yield dict(
                zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True)
            )
        return
    is_number = [dtype.kind in "fiub" for dtype in X.dtypes]
    for cells in X.itertuples(index=False):
        pairs = enumerate(zip(cells, is_number, strict=True))
        yield dict(
            (k, float(cell)) if plain else ((k, str(cell)), 1.0) for k, (cell, plain) in pairs
        )


def vowpal_wabbit(X, y, arguments=""):
    from vowpalwabbit import Workspace

    learner, names = Workspace(f"--coin --quiet -b 22 {arguments}"), {}
    for row, target in zip(as_dicts(X), y, strict=True):
        features = (f"{names.setdefault(name, len(names))}:{value}" for name, value in row.items())
        example = learner.parse(f"{target} | {' '.join(features)}")
        learner.learn(example)
        yield example.get_simplelabel_prediction()
        learner.finish_example(example)


def river(X, y):
    from river import linear_model, preprocessing

    learner = preprocessing.StandardScaler() | linear_model.LinearRegression()
    for row, target in zip(as_dicts(X), y, strict=True):
        yield learner.predict_one(row)
        learner.learn_one(row, target)


LEARNERS = {
    "Slopewise": lambda X, y: sw.Online("sgd").run(X, y),
    "VW": vowpal_wabbit,
    # By default VW clips predictions to the targets so far, which no linear model can do.
    "VW, linear": lambda X, y: vowpal_wabbit(X, y, "--min_prediction=-1e12 --max_prediction=1e12"),
    "river": river,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="Use at most this many rows of each table.")
    most_rows = parser.parse_args().rows
    print(f"{'':34}", *(f"{name:>11}" for name in LEARNERS))
    for entry in json.loads((DATA / "manifest.json").read_text())["tables"]:
        X, y = load(entry, most_rows)
        shuffled = np.random.default_rng(0).permutation(len(y))
        for title, order in (("in order", np.arange(len(y))), ("shuffled", shuffled)):
            rows, targets = getattr(X, "iloc", X)[order], y[order]
            errors = (np.fromiter(run(rows, targets), float) - targets for run in LEARNERS.values())
            losses = (f"{np.mean(error**2) / y.var():>11.4g}" for error in errors)
            print(f"{entry['name']:24}{title:10}", *losses, flush=True)


if __name__ == "__main__":
    main()
