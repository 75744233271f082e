"""The HTTP routes. Each module adds its own, given the parts that they need."""
