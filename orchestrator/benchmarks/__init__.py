"""Benchmark loaders."""
