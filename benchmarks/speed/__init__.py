"""Speed beside peers. See docs/benchmarks.md and docs/speed.md."""
