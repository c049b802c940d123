"""A joint fit: several models, each on its own data, with parameters in common."""
