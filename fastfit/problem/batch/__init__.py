"""Many fits of one model, each to a row of an array."""
