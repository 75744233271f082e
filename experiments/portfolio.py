"""The holding rule's return after costs for each number of stocks and each band, on each fold.

    python experiments/portfolio.py DATA SCORES... > FILE.csv

Each SCORES file has one fold's scores from its own model, and is named UNIVERSE-anything.parquet.
"""

import sys
from itertools import product
from pathlib import Path

from rankglu.evaluation.run import trading_on
from rankglu.evaluation.scores import read_scores
from rankglu.evaluation.trading import figures
from rankglu.ingest.folder import open_market
from rankglu.portfolio.rules import Account

CASH = 1e7
STOCKS = (0.025, 0.0375, 0.05)  # shares of the universe
BANDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
FIGURES = "excess_return", "information_ratio", "turnover", "costs_2x"

market = open_market(Path(sys.argv[1]))
print("universe", "fold", "stocks", "band", *FIGURES, sep=",")
for path in map(Path, sys.argv[2:]):
    universe = path.name.split("-")[0]
    trading = trading_on(market, universe, read_scores(path), Account(cash=CASH))
    for stocks, band in product(STOCKS, BANDS):
        found = figures(trading.with_settings(stocks=stocks, band=band), trading.market)
        values = (f"{found[name]:.4f}" for name in FIGURES)
        print(universe, trading.scores.days[0], stocks, band, *values, sep=",", flush=True)
