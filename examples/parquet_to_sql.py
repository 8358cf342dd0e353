"""Fit a folder of Parquet files, and score new rows in a database that has no Slopewise.

Run it with a folder for its files: python parquet_to_sql.py out. It needs `pip install duckdb`.
"""

import sys
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import slopewise as sw

folder = Path(sys.argv[1] if sys.argv[1:] else "out")
(folder / "sales").mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)

# Made-up sales of 50 shops, with a file for each month.
shops = pl.DataFrame({"shop": [f"shop {k}" for k in range(50)], "size": rng.normal(100, 15, 50)})
days = pl.date_range(date(2025, 1, 1), date(2025, 6, 30), eager=True).to_frame("day")
sales = days.join(shops, how="cross")
sales = sales.with_columns(price=rng.uniform(2, 8, len(sales)), noise=rng.normal(0, 5, len(sales)))
weekend = pl.col("day").dt.weekday() >= 6
sales = sales.with_columns(
    units=pl.col("size") - 30 * pl.col("price").log() + 20 * weekend + pl.col("noise")
).drop("size", "noise")
for (month,), rows in sales.group_by(pl.col("day").dt.month()):
    rows.write_parquet(folder / "sales" / f"{month:02}.parquet")

# Fit the folder, with an effect for each shop. Keep only what a prediction needs.
model = sw.fit(folder / "sales", formula="units ~ log(price) + weekday(day) | shop")
print(model)
model.save(folder / "model.json", slim=True)
(folder / "model.sql").write_text(model.export("sql"), encoding="utf-8")

# From here on only the SQL is needed. A new shop is an average one, and no price gives NULL.
new = {"day": date(2025, 7, 5), "shop": ["shop 7", "O'Neil's", "shop 7"], "price": [3.0, 3.0, None]}
pl.DataFrame(new).write_parquet(folder / "new.parquet")
expression = (folder / "model.sql").read_text(encoding="utf-8")
scored = duckdb.read_parquet(str(folder / "new.parquet")).select(f"*, {expression} AS units")
for day, shop, price, units in scored.fetchall():
    print(day, shop, price, units)
