"""A shipped model's IC on the days that it has not seen, with each optional family absent.

Usage: python experiments/without_families.py DATA VERSION UNIVERSE... Nothing is chosen on it.
"""

import sys

import numpy as np
import pandas as pd

from rankglu.evaluation.run import unseen_from
from rankglu.features.panel import Panel
from rankglu.pipeline import Pipeline
from rankglu.quality.verdict import Verdict
from rankglu.scoring.statistics import correlate

data, version, *universes = sys.argv[1:]
pipeline = Pipeline(data)
market = pipeline.feed.read(lambda market: market)
for universe in universes:
    scorer, rows = pipeline.scorer(universe, version), []
    horizon, optional = scorer.manifest.horizon, scorer.spec.optional
    absent_sets = [(), *((name,) for name in optional), tuple(scorer.spec.extra_families)]
    period = unseen_from(market, scorer), market.calendar[-1 - horizon.sell]
    for panel in Panel.in_parts(Verdict(pipeline.read(scorer, period)).screened, scorer.spec):
        history = panel.history
        labels = horizon.labels(market, history.stocks.instruments, history.rows)
        for day in range(len(history.days)):
            inputs = scorer.inputs(panel.cross_section(day))
            for absent in absent_sets:
                scores = scorer.session.run(inputs | {n: np.zeros_like(inputs[n]) for n in absent})
                found = correlate(scores["scores"], labels[history.is_scored[:, day], day])
                rows.append({"without": ", ".join(absent) or "-", **found._asdict()})
    days = pd.DataFrame(rows)
    whole = days[days.without == "-"]
    rolling = whole.ic.rolling(60).mean().quantile([0.05, 0.95]).round(4).tolist()
    print(f"\n{universe}, {period[0]} to {period[1]}")
    print(days.groupby("without", sort=False)[["ic", "rank_ic"]].mean().round(4))
    print("A 60-day mean IC's 5th and 95th percentiles:", rolling, flush=True)
