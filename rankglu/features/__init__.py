"""From bars to what a network takes: Alpha158, market state, the normaliser and windows."""
