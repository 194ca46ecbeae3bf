"""The scripts behind every figure. Each runs as `python -m benchmarks.NAME`."""
