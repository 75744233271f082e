"""The HTTP service: routes, cache and metrics."""
