"""Benchmarks of `c2l serve`."""
