"""A global fit, in which some parameters are common to all the rows."""
