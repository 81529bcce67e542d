"""Measurements on the virtual rigs. `python -m benchmarks` writes them into docs/benchmarks.md."""
