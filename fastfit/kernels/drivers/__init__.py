"""The compiled loops that serve the solver: a fit, a batch, or RANSAC's trials."""
