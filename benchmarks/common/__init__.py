"""What the benchmarks share: data sets, timing, tables and peers."""
