"""Timings beside the peers. ``python -m benchmarks [SUITE]...`` rewrites docs/benchmarks.md."""
