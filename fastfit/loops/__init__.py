"""A fit prepared once and repeated, in Python or inside compiled code."""
