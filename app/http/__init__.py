"""The HTTP server: a gate that every request passes, and the routes behind it."""
