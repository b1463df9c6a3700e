"""Measurements of Diglot. `python -m benchmarks` compares it with its peers."""
