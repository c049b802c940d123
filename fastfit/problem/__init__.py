"""Data, parameters and options, checked once."""
