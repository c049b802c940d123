"""Polynomials whose plain powers cancel: a better basis, and bounds and penalties in it."""
