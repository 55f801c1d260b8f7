"""Made-up people, whose every cell is their own, so that a leak of any of them can be found."""

import numpy as np
import pandas as pd


def people(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    salary, age = rng.lognormal(10.5, 0.5, rows).round(2), rng.uniform(18, 80, rows).round(4)
    towns = rng.choice(["Ely", "Rye", "Diss"], rows).astype(object)
    towns[:6] = ["Lone Farm", "Twin Oaks", "Twin Oaks", *["Three Mills"] * 3]
    risk = (age - 50) / 15 + (towns == "Rye") - np.log(salary / 36_000) + rng.normal(size=rows)
    return pd.DataFrame(
        {
            "email": [f"person{row:04}@example.org" for row in range(rows)],
            "household": np.arange(rows) // 4,
            "salary": np.where(rng.random(rows) < 0.05, np.nan, salary),
            "age": age,
            "town": towns,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9e7, rows), "s"),
            "risk": risk,
            "status": np.where(risk > 1.6, "churn", "stay"),
        }
    ).set_axis(pd.Index(rng.permutation(rows) + 1000, name="number"))


FEATURES = ["salary", "age", "town", "joined"]
