"""RANSAC: the fit that the most points agree with."""
