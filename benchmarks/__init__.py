"""Timings and peak memory. Run `python -m benchmarks --help` in a clone, on an idle Linux machine."""
