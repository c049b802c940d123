"""The verbs. Each reads its arguments, solves, and wraps the answer."""
