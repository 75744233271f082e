"""How far a stock's score depends on the size of its list: the floor in rankglu/scoring/pools.py.

Usage: python experiments/pool_size.py DATA [MODELS]. It uses no label.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from rankglu.features.panel import Panel
from rankglu.pipeline import Pipeline

SIZES = (5, 10, 15, 20, 30, 50, 100, 300)
LISTS_A_DAY = 5

pipeline, random = Pipeline(*sys.argv[1:]), np.random.default_rng(0)
scorer, agreements = pipeline.scorer("csi800", "market-2022-12"), []


def scores(history):
    section = Panel.compute(history, scorer.spec).cross_section(0)
    ranking = scorer.rank(section, history.days[0])
    return pd.Series({row["instrument"]: row["score"] for row in ranking.scores})


for month in pd.date_range("2018-07-01", "2020-06-01", freq="MS").date:
    history = pipeline.read(scorer, (month, month.replace(day=15)))
    history = pipeline.read(scorer, (history.days[0], history.days[0]))
    whole = scores(history)
    for size in np.repeat(SIZES, LISTS_A_DAY):
        listed = np.zeros_like(history.is_member)
        listed[random.choice(np.flatnonzero(history.is_scored), size, replace=False)] = True
        alone = scores(replace(history, is_member=listed))
        agreements.append((size, alone.corr(whole, method="spearman")))

print("Spearman between a random list ranked alone, and the same stocks ranked within CSI800")
by_size = pd.DataFrame(agreements, columns=["stocks", "spearman"]).groupby("stocks").spearman
print(pd.DataFrame({"mean": by_size.mean(), "5th percentile": by_size.quantile(0.05)}).round(3))
