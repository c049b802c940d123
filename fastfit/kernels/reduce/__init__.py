"""From points to sums: blocks, weights and passes."""
