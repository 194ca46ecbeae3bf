"""The tests and benchmarks that need a GPU. See docs/gpu.md."""
