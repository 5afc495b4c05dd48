"""Benchmarks. One list of rows feeds both asv and ``python -m perf``."""
