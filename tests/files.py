"""What the tests of the file reader share."""

import polars as pl

CLEAN = "city,price,n\nParis,1234.5,3\nNew York,-22.25,\nKöln,0.125,12000\n"
ROWS = pl.DataFrame(
    {
        "city": ["Paris", "New York", "Köln"],
        "price": [1234.5, -22.25, 0.125],
        "n": [3.0, None, 12e3],
    }
)


def whole(table, kinds=None, keep=None):
    frames = [batch.frame for batch in table.batches(table.names, kinds, keep)]
    return pl.concat(frames, how="vertical_relaxed")


def column(cells, separator=";"):
    rows = [("x", "y"), *zip(cells, range(len(cells)), strict=True)]
    return "".join(f"{x}{separator}{y}\n" for x, y in rows)
