"""What training and serving share: market data, features, bundles, scoring and publishing."""
