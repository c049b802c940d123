"""What follows from a fit: its statistics, curves, intervals, bands and validation."""
