"""How residuals become a cost. Each kind owns its checks, its variance, its likelihood and its simulated data."""
