"""Levenberg-Marquardt as one step, and what other losses and methods add to it."""
