"""Intervals, regions and bands."""
