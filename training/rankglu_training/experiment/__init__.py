"""Variants x seeds x walk-forward folds, run here or on a Ray cluster, and compared."""
