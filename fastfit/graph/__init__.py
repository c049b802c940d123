"""Tracing a NumPy function into a graph, differentiating it, and reading its structure."""
