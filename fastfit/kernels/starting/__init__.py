"""The search for a start, and the judgement of a given one. One row is searched on one thread."""
