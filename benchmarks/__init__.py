"""Measurements of the product. docs/benchmarks.md says how to run them."""
