"""Layouts and statuses that all the layers share. Nothing here imports Numba."""
