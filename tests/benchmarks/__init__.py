"""Benchmarks. Run each as `uv run python -m tests.benchmarks.NAME`."""
