"""The HTTP routes. Each module builds its router around the parts that it needs."""
