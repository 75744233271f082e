"""Daily bars, the trading calendar and index membership."""
