"""How good a bundle is: correlations, portfolios, a backtest and a report."""
